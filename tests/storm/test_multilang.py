import datetime
import logging
import math
import os
import signal
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest
from parts import Count, Do, numbers, until, values

from rainband.actors import Simulation, simulate, start
from rainband.topology import ListSpout, Topology, TopologyError, TopologyFailed
from rainband.topology.storm import ShellBolt, ShellSpout
from rainband.topology.storm.multilang.messages import Parser

CHILDREN = Path(__file__).parent / "children"
STORM_JS = Path(sys.prefix) / "servers" / "multilang" / "storm.js"


def pystorm(name):
    return [sys.executable, CHILDREN / "with_pystorm.py", name]


@pytest.fixture
def node(require):
    require("node")
    if not STORM_JS.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs scripts/servers/multilang")
    return lambda name: ["node", CHILDREN / "with_storm.js", STORM_JS, name]


def through(bolt, count=20, *, tick=None, **settings):
    topology, source = numbers(count, **settings)
    return topology, topology.bolt("shell", bolt, inputs=source, tick=tick)


def mishap(kind, folder, *, always=False, **options):
    conf = {"mishap": kind, "folder": str(folder), "always": always}
    return ShellBolt(pystorm("Mishap"), outputs=["n"], config=conf, **options)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def families(folder):
    """For each hung child: its task's pid, its own, and that of the process that it started."""
    return {tuple(map(int, path.stem.split("-"))) for path in folder.glob("*.pids")}


def test_a_pystorm_bolt_gets_the_whole_protocol(caplog):
    outputs = {"default": ["n"], "direct": ["n"], "facts": ["n", "tasks", "conf", "context"]}
    probe = ShellBolt(pystorm("Probe"), outputs=outputs, config={"a": [1]}, env={"COLOUR": "red"})
    topology, shell = through(probe)
    where = Do(lambda bolt, tup: bolt.emit([tup.n, bolt.task.id]), ["n", "task"])
    shuffled = topology.bolt("shuffled", where, inputs=shell, tasks=2)
    picked = topology.bolt("picked", where, inputs=shell["direct"].direct(), tasks=2)
    with caplog.at_level(logging.WARNING):
        result = simulate(topology, collect=[shell["facts"], shuffled, picked])

    facts = result[shell["facts"]]
    assert {f.n: f.tasks for f in facts} == {n: [task] for n, task in result[shuffled]}
    assert sorted(map(tuple, result[picked])) == [(n, 5) for n in range(20)]
    assert facts[0].conf == {"topology.name": "test", "topology.message.timeout.secs": 30, "a": [1]}
    context = facts[0].context
    assert (context["taskid"], context["componentid"]) == (1, "shell")
    assert context["stream->outputfields"] == outputs
    assert context["source->stream->grouping"] == {"numbers": {"default": {"type": "SHUFFLE"}}}
    assert context["stream->target->grouping"]["direct"] == {"picked": {"type": "DIRECT"}}
    assert ("rainband.shell.0", logging.WARNING, "saw 19 in red") in caplog.record_tuples


class Watched(ShellBolt):
    def close(self):
        super().close()
        Watched.kept = self.metrics._snapshot()


def test_metrics_and_errors_reach_the_tasks_metrics():
    simulate(through(Watched(pystorm("Measures"), outputs=[]), 5)[0])
    kept = Watched.kept
    assert kept["rows_seen", ()].sum == 10
    assert kept["by_colour", (("key", "red"),)].sum == 15
    assert kept["shell_errors", ()].value == kept["shell_metrics_dropped", ()].value == 5


@pytest.mark.parametrize("guarantee", ["at_most_once", "at_least_once", "exactly_once"])
def test_a_child_that_acks_on_ticks_is_waited_for(guarantee):
    bolt = ShellBolt(pystorm("Batches"), outputs=["n"])
    topology, shell = through(bolt, 300, tick=0.05, guarantee=guarantee)
    assert values(simulate(topology, collect=[shell]), shell) == list(range(300))


@pytest.mark.seam
def test_storms_javascript_client_counts_words(execute, node):
    topology = Topology("test")
    lines = topology.spout("lines", ShellSpout(node("Sentences"), outputs=["line"], finite=True))
    words = topology.bolt("split", ShellBolt(node("Split"), outputs=["word"]), inputs=lines)
    expected = ["the", "cow", "jumped", "over", "the", "moon", "naïve", "🐄"]
    assert values(execute(topology, words), words) == sorted(expected)


def test_half_a_surrogate_pair_is_kept_in_values_and_ids(execute, node):
    topology = Topology("test")
    spout = ShellSpout(node("Halves"), outputs=["text"], finite=True, config={"a": "\udce9"})
    texts = topology.spout("texts", spout)
    result = execute(topology, texts)
    assert values(result, texts) == ["cow \ud83d"] and not any(result.restarts.values())


def test_half_a_surrogate_pair_is_spelled_out_in_reports(node, caplog):
    topology = Topology("test", max_restarts=0)
    topology.spout("texts", ShellSpout(node("Halves"), outputs=["text"]))  # its exit is a fault
    with (
        caplog.at_level(logging.INFO),
        pytest.raises(TopologyFailed, match=r"reported:\ncow \\ud83d"),
    ):
        simulate(topology)
    assert caplog.messages.count("cow \\ud83d") == 2


def test_bytes_that_are_not_utf8_are_a_fault_only_in_data():
    parser = Parser(100)
    log, metrics = parser.feed(
        b'{"command": "log", "msg": "cow \xf0\x9f"}\nend\n'
        b'{"command": "metrics", "name": "rate", "params": NaN}\nend\n'
        b'{"command": "emit", "tuple": ["cow \xf0\x9f"]}\nend\n'
    )
    assert log.msg == "cow \ufffd" and math.isnan(metrics.params)
    assert "'utf-8' codec can't decode" in str(parser.fault)


def test_a_stepped_simulation_waits_for_the_child(node):
    topology = Topology("test")
    lines = topology.spout("lines", ListSpout([], fields=["line"]))
    words = topology.bolt("split", ShellBolt(node("Split"), outputs=["word"]), inputs=lines)
    with Simulation(topology, collect=[words], feed=[lines]) as simulation:
        simulation.send(lines, [["a b"]])
        assert [tup.word for tup in simulation.take(words)] == ["a", "b"]


@pytest.mark.parametrize("pipeline", [1, 16])
def test_a_spout_hears_activate_ack_and_fail(tmp_path, pipeline):
    def fail_once(bolt, tup):
        bolt.seen.append(tup.n)
        bolt.fail(tup) if bolt.seen.count(7) == 1 and tup.n == 7 else bolt.emit(tup)

    options = {"config": {"folder": str(tmp_path)}, "finite": True, "pipeline": pipeline}
    topology = Topology("test")
    source = topology.spout("numbers", ShellSpout(pystorm("Numbers"), outputs=["n"], **options))
    out = topology.bolt("picky", Do(fail_once), inputs=source)
    assert values(simulate(topology, collect=[out]), out) == list(range(50))
    assert (tmp_path / "heard").read_text() == "activate,fail 7"


def test_the_tuples_of_a_dead_spout_are_replayed_without_it(tmp_path):
    def fail_once(bolt, tup):
        bolt.emit(tup) if tup.n in bolt.seen else bolt.fail(tup)
        bolt.seen.append(tup.n)

    spout = ShellSpout(
        pystorm("Mortal"), outputs=["n"], config={"folder": str(tmp_path)}, finite=True
    )
    topology = Topology("test")
    out = topology.bolt("picky", Do(fail_once), inputs=topology.spout("numbers", spout))
    result = simulate(topology, collect=[out])
    assert set(values(result, out)) == set(range(20))
    assert result.restarts["numbers"] == 1


def test_killing_a_child_loses_no_tuple(execute, tmp_path):
    topology, shell = through(mishap("killed", tmp_path), 500)
    result = execute(topology, shell)
    assert set(values(result, shell)) == set(range(500))
    assert result.restarts["shell"] == 1


@pytest.mark.parametrize("kind", ["killed", "raises"])
def test_under_checkpoints_a_childs_fault_counts_nothing_twice(tmp_path, kind):
    topology, shell = through(mishap(kind, tmp_path), 100)
    counts = topology.bolt("count", Count(), inputs=shell.by("n"))
    result = simulate(topology, collect=[counts])
    assert sorted(map(tuple, result[counts])) == [(n, 1) for n in range(100)]
    assert result.restarts["shell"] == 1


@pytest.mark.parametrize(
    ("kind", "options", "story"),
    [
        ("killed", {}, "was killed by signal 9"),
        ("hangs", {"timeout": 2}, "did not answer a heartbeat in its timeout of 2 s"),
        ("babbles", {}, "wrote 'debugging here.*no multilang message"),
        ("raises", {}, "exited with status 1.*KeyError: 'no such customer'"),
        ("floods", {"max_message": 10_000}, "over 10,000 bytes"),
    ],
)
def test_a_child_that_keeps_failing_ends_the_run_with_its_story(tmp_path, kind, options, story):
    bolt = mishap(kind, tmp_path, always=True, **options)
    topology, _ = through(bolt, max_restarts=int(kind == "killed"))
    with pytest.raises(TopologyFailed, match=f"(?s)max_restarts.*{story}.*stderr:\nlast words"):
        simulate(topology)


def test_a_tuple_that_a_child_sits_on_is_replayed(tmp_path):
    bolt = ShellBolt(pystorm("Forgetful"), outputs=["n"], config={"folder": str(tmp_path)})
    topology, shell = through(bolt, message_timeout=0.2)
    result = simulate(topology, collect=[shell])
    assert values(result, shell) == list(range(20)) and result.counts["numbers"].replayed


def test_both_sides_may_write_more_than_the_pipes_hold():
    rows = [[f"{n}" * 200_000] for n in range(10)]
    topology = Topology("test")
    source = topology.spout("rows", ListSpout(rows, fields=["n"]))
    shell = topology.bolt("shell", ShellBolt(pystorm("Loud"), outputs=["n"]), inputs=source)
    assert Counter(values(simulate(topology, collect=[shell]), shell)) == {r[0]: 3 for r in rows}


def test_what_json_would_change_is_a_dead_letter():
    bad = [b"bytes", float("nan"), {1: 2}, [{3}], datetime.date(2024, 1, 1), "\ud800"]
    good = {"a": [1.5, None, True, 2**70]}
    topology = Topology("test")
    source = topology.spout("rows", ListSpout([[v] for v in [*bad, good]], fields=["n"]))
    shell = topology.bolt("shell", ShellBolt(pystorm("Mishap"), outputs=["n"]), inputs=source)
    result = simulate(topology, collect=[shell, shell.errors])
    assert [tup.n for tup in result[shell]] == [good]
    assert [e.message[:32] for e in result[shell.errors]] == [
        "the tuple cannot go to the child"
    ] * len(bad)


@pytest.mark.parametrize(
    ("command", "story"),
    [
        (["no-such-program"], "cannot start `no-such-program`"),
        (["sh", "-c", "echo no module >&2; exit 3"], "handshake.*status 3.*no module"),
        (pystorm("AnchorsLate"), "anchored a tuple to '1', which it does not hold"),
    ],
)
def test_a_mistake_fails_the_run_at_once(command, story):
    with pytest.raises(TopologyFailed, match=f"(?s){story}"):
        simulate(through(ShellBolt(command, outputs=["n"]))[0])


@pytest.mark.parametrize(
    ("command", "options", "story"),
    [
        ("node split.js", {}, "list of words"),
        (["node"], {"config": {"a": {1}}}, r"config\['a'\].*set"),
        (["node"], {"env": {"PORT": 80}}, "text to text"),
    ],
)
def test_wrong_arguments_are_refused(command, options, story):
    with pytest.raises(TopologyError, match=story):
        ShellBolt(command, outputs=["n"], **options)


def test_messages_may_be_cut_anywhere():
    data = b'\n{"command":\n"log", "msg": "end"}\nend\n{"command": "sync"}\nend\n'
    for size in range(1, len(data)):
        parser = Parser(100)
        pieces = [data[at : at + size] for at in range(0, len(data), size)]
        assert [m.command for piece in pieces for m in parser.feed(piece)] == ["log", "sync"]
        assert parser.fault is None


@pytest.mark.ray
@pytest.mark.long
def test_no_child_outlives_its_task_or_holds_up_a_rollback_or_a_stop(cluster, tmp_path):
    options = {"outputs": ["n"], "timeout": 600}
    folders = {name: tmp_path / name for name in ("bolt", "spout")}
    for folder in folders.values():
        folder.mkdir()
    bolt = ShellBolt(pystorm("Parent"), env={"FOLDER": str(folders["bolt"])}, **options)
    spout = ShellSpout(pystorm("Stuck"), env={"FOLDER": str(folders["spout"])}, **options)
    topology, shell = through(bolt, checkpoints=tmp_path / "checkpoints")
    stuck = topology.spout("stuck", spout)
    topology.bolt("count", Count(), inputs=[shell.by("n"), stuck.by("n")])
    with start(topology) as handle:
        until(lambda: families(folders["spout"]))
        ((task, *killed),) = until(lambda: families(folders["bolt"]))
        os.kill(task, signal.SIGKILL)
        until(lambda: all(map(is_gone, killed)))
        until(lambda: len(families(folders["bolt"])) == 2)
        assert killed and handle.status().restarts["shell"] == 1
        handle.kill(drain=False)
    everyone = [pid for f in folders.values() for _, *pids in families(f) for pid in pids]
    until(lambda: all(map(is_gone, everyone)))
