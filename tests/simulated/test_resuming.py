"""One run after another on the same location, and what can be wrong with that location."""

import contextlib
import errno
import os
import shutil
import sys
import time
import types

import pytest
from parts import Count, Staged, forward
from stepping import Stepped

from rainband.actors import simulate
from rainband.actors.control.events import Ask, Savepoint
from rainband.actors.protocol.messages import Drain
from rainband.actors.store import folders
from rainband.topology import ListSpout, StatefulBolt, Topology, TopologyError, TopologyFailed
from rainband.topology.connectors import TextSpout

EXPECTED = dict.fromkeys(range(50), 20)


class Paced(ListSpout):
    def next_tuple(self):
        time.sleep(0.005)
        super().next_tuple()


def counting(location, *, tasks=2, name="count", bolt=None, rows=1000, **settings):
    topology = Topology("test", checkpoints=location, **settings)
    source = topology.spout("source", Paced([[n % 50] for n in range(rows)], fields=["n"]))
    return topology, topology.bolt(name, bolt or Count(), inputs=source.by("n"), tasks=tasks)


def interrupt(topology, *_, drain=False):
    with Stepped(topology) as world:
        status = world.advance(2.5)
        if drain:
            world.handle(Drain())
            assert world.advance(1).state == "drained"
    assert status.checkpoints.completed >= 2


def finish(topology, counts, spout="source"):
    result = simulate(topology, collect=[counts])
    assert result.checkpoints.resumed and result.counts[spout].emitted < 700
    return dict(result[counts])


@pytest.mark.parametrize("drain", [False, True])
@pytest.mark.parametrize("scheme", ["", "file://", "memory://"])
def test_the_next_run_goes_on_with_other_tasks_and_a_finished_one_says_so(tmp_path, drain, scheme):
    location = f"{scheme}{tmp_path}/new [1]/folder"
    interrupt(*counting(location), drain=drain)
    assert finish(*counting(location, tasks=5)) == EXPECTED
    with pytest.raises(TopologyError, match=r"has already finished.* delete that folder"):
        simulate(counting(location)[0])


def test_old_checkpoints_are_pruned_and_other_files_are_left(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    result = simulate(counting(tmp_path, checkpoint_interval=0.05)[0])
    assert result.checkpoints.completed > 50
    assert len(os.listdir(tmp_path)) <= 7 and (tmp_path / "notes.txt").exists()


def test_without_state_the_positions_last(tmp_path):
    def build():
        topology = Topology("test", checkpoints=tmp_path)
        source = topology.spout("source", Paced([[n] for n in range(1000)], fields=["n"]))
        topology.bolt("sink", Staged(), inputs=source)
        return topology

    interrupt(build())
    first = set(Staged.visible)
    assert simulate(build()).counts["source"].emitted < 700
    assert len(first | set(Staged.visible)) == 1000


PROGRAM = """
from dataclasses import dataclass
from rainband.topology import StatefulBolt

@dataclass
class {name}:
    n: int = 0
    def show(self):
        return ({version}, self.n)

class Counter(StatefulBolt):
    outputs = ["key", "count"]
    def process(self, tup):
        self.state.setdefault(tup.n, {name}()).n += 1
    def finish(self):
        for key, tally in self.state.items():
            self.emit([key, tally.show()])
"""


def script(version, module="__main__", name="Tally"):
    made = types.ModuleType(module)
    exec(PROGRAM.format(version=version, name=name), vars(made))
    return made


@pytest.mark.parametrize("modules", [("__main__",) * 2, ("__main__", "job"), ("job", "__main__")])
def test_instances_come_back_as_the_new_codes_classes(tmp_path, monkeypatch, modules):
    def program(version):
        module = modules[version - 1]
        monkeypatch.delitem(sys.modules, "job", raising=False)
        monkeypatch.setitem(sys.modules, module, sys.modules["__main__"])
        made = script(version, module)
        if module == "job":
            sys.modules["job"] = made
        return counting(tmp_path, bolt=made.Counter())

    interrupt(*program(1))
    assert finish(*program(2)) == dict.fromkeys(range(50), (2, 20))


def test_a_class_that_is_gone_is_named(tmp_path):
    interrupt(*counting(tmp_path, bolt=script(1).Counter()))
    with pytest.raises(TopologyFailed, match="needs Tally of __main__"):
        simulate(counting(tmp_path, bolt=script(2, name="Renamed").Counter())[0])
    assert finish(*counting(tmp_path, bolt=script(3).Counter()))[0] == (3, 20)


class Unkeyed(StatefulBolt):
    def process(self, tup):
        self.state["total"] = 1


def test_a_run_that_would_lose_state_is_refused_and_changes_nothing(tmp_path):
    interrupt(*counting(tmp_path, bolt=Unkeyed()))
    before = sorted(os.listdir(tmp_path))
    for changes, cause in [
        ({"name": "renamed"}, r"state for the step 'count', which is gone.*drop_state=\['count'\]"),
        ({"bolt": forward()}, "no longer has a use"),
        ({"tasks": 3}, "cannot go from 2 to 3.*'total'"),
    ]:
        with pytest.raises(TopologyError, match=cause):
            simulate(counting(tmp_path, **changes)[0])
    other = Topology("other", checkpoints=tmp_path)
    other.spout("source", ListSpout([], fields=["n"]))
    with pytest.raises(TopologyError, match="of 'test', not of 'other'"):
        simulate(other)
    assert sorted(os.listdir(tmp_path)) == before
    assert sum(finish(*counting(tmp_path, name="new", drop_state=["count"])).values()) < 700


def flip(data):
    return data[:-2] + bytes([data[-2] ^ 1]) + data[-1:]


@pytest.mark.parametrize("pattern", ["manifest-*", "part-*"])
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (flip, "checksum is wrong"),
        (lambda data: data[: len(data) - 9], "checksum is wrong"),
        (lambda data: b"", "does not begin"),
        (lambda data: data.replace(b"checkpoint 2 ", b"checkpoint 3 ", 1), "format 3.*Upgrade"),
        (None, "missing"),
    ],
)
def test_damage_names_the_file_and_is_never_an_empty_start(tmp_path, pattern, damage, cause):
    interrupt(*counting(tmp_path))
    files = sorted(tmp_path.glob(pattern))
    for file in files:
        file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    for _ in range(2):
        with pytest.raises(TopologyError, match=cause) as refused:
            simulate(counting(tmp_path)[0])
        assert any(str(file) in str(refused.value) for file in files or ()) or not damage


@pytest.mark.parametrize("pause", [0, 3])
def test_of_two_runs_the_older_stops(tmp_path, pause):
    topology, counts = counting(tmp_path, checkpoint_interval=0.2)
    with Stepped(topology) as older:
        older.advance(1)
        with Stepped(topology, counts) as newer:
            newer.advance(0.1 + pause)  # long enough, the second time, to prune the older's number
            assert older.advance(1).state == "failed"
            assert "A newer run has taken over" in str(older.coordinator.outcome.error)
            newer.crash(newer.process("count", 0).life)
            assert newer.advance(10).state == "finished"
            assert dict(newer.collect.rows[counts]) == EXPECTED


def no_space(descriptor):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_fails_that_checkpoint_and_keeps_the_last(tmp_path, monkeypatch):
    topology, counts = counting(tmp_path)
    with Stepped(topology, counts) as world:
        world.advance(1.5)
        good = sorted(os.listdir(tmp_path))
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", no_space)
            status = world.advance(2)
            assert status.state == "running" and "No space left" in status.checkpoints.error
            assert status.checkpoints.failed and sorted(os.listdir(tmp_path)) == good
            world.crash(world.process("count", 0).life)
            assert world.advance(30).state == "running"  # it cannot end without a last one
        status = world.advance(5)
        assert status.state == "finished" and status.checkpoints.error is None
        assert dict(world.collect.rows[counts]) == EXPECTED


def test_a_store_that_stays_away_fails_the_run_in_the_end(tmp_path, monkeypatch):
    with Stepped(counting(tmp_path)[0]) as world:
        world.advance(1.5)
        monkeypatch.setattr(os, "fsync", no_space)
        assert world.advance(200).state == "failed"
        assert "No space left" in str(world.coordinator.outcome.error)


@pytest.mark.parametrize("lands", ["at once", "after the rollback"])
def test_a_manifest_in_doubt_neither_loses_nor_repeats(tmp_path, monkeypatch, lands):
    def build():
        topology = Topology("test", guarantee="exactly_once", checkpoints=f"memory://{tmp_path}")
        source = topology.spout("source", Paced([[n] for n in range(1000)], fields=["n"]))
        topology.bolt("sink", sink, inputs=source)
        return topology

    def times_out(*arguments):
        monkeypatch.undo()
        late.append(arguments) if lands != "at once" else folders.Remote.create(*arguments)
        raise TimeoutError

    sink, late = Staged(), []
    with Stepped(build()) as world:
        world.advance(1.5)
        monkeypatch.setattr(folders.Remote, "create", times_out)
        assert world.advance(1).checkpoints.failed == 1
        world.crash(world.process("sink", 0).life)
        world.advance(0.2)
    for arguments in late:
        with contextlib.suppress(FileExistsError):
            folders.Remote.create(*arguments)
    simulate(build())
    assert Staged.visible == [(n,) for n in range(1000)]


def test_a_savepoint_outlasts_the_runs_that_start_from_it(tmp_path):
    saved = str(tmp_path / "saved")
    with Stepped(counting(None)[0]) as world:
        for number in range(2):
            world.advance(2)
            world.handle(Ask(number, Savepoint(saved)))
        world.advance(0.1)
        assert world.replies[0].error is None and "not empty" in str(world.replies[1].error)
    assert finish(*counting(saved)) == EXPECTED
    assert finish(*counting(None, restore_from=saved, tasks=1)) == EXPECTED
    interrupt(*counting(tmp_path / "next", restore_from=saved, tasks=3))
    shutil.rmtree(saved)
    assert finish(*counting(tmp_path / "next", restore_from=saved)) == EXPECTED
    with pytest.raises(TopologyError, match="no savepoint in"):
        simulate(counting(None, restore_from=saved)[0])


def test_a_position_that_is_gone_is_an_error(tmp_path):
    interrupt(*counting(tmp_path / "list"))
    with pytest.raises(TopologyFailed, match="the list has only 10 now"):
        simulate(counting(tmp_path / "list", rows=10)[0])

    def reading():
        topology = Topology("test", checkpoints=tmp_path / "text")
        lines = topology.spout("lines", TextSpout(tmp_path / "*.txt"))
        topology.bolt("slow", Slow(), inputs=lines)
        return topology

    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("line\n" * 1000)
    interrupt(reading())
    (tmp_path / "a.txt").write_text("line\n")
    with pytest.raises(TopologyFailed, match=r"a\.txt has shrunk"):
        simulate(reading())
    (tmp_path / "a.txt").unlink()
    with pytest.raises(TopologyFailed, match=r"a\.txt was read in part"):
        simulate(reading())


class Slow(Count):
    def process(self, tup):
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        (__file__, "NotADirectory"),
        ("nosuch://user:secret@x/y", "cannot open nosuch://x/y"),
        (3, "path"),
    ],
)
def test_a_bad_location_is_refused(location, cause):
    with pytest.raises(TopologyError, match=cause) as refused:
        simulate(counting(location)[0])
    assert "secret" not in str(refused.value)


def test_a_step_put_before_a_finished_one_does_not_finish_it_again(tmp_path):
    def build(relay, *more):
        topology = Topology("test", checkpoints=tmp_path)
        live = topology.spout("live", Paced([[n] for n in range(1000)], fields=["n"]))
        once = topology.spout("once", ListSpout([[1]], fields=["n"]))
        inputs = [topology.bolt(relay, forward(), inputs=once), *[live for _ in more]]
        return topology, topology.bolt("count", Count(), inputs=inputs)

    interrupt(*build("old"))
    with pytest.raises(TopologyError, match="'count' has reached the end of its input"):
        simulate(build("old", "and a live input")[0])
    assert finish(*build("new"), spout="live") == {}


def test_a_run_that_is_overtaken_in_a_recovery_opens_no_sink(tmp_path):
    topology, _ = counting(tmp_path)
    with Stepped(topology) as older:
        older.advance(1.5)
        older.crash(older.process("count", 0).life)
        older.run(until=lambda: older.coordinator.recovery.stored is not None)
        with Stepped(topology) as newer:
            newer.advance(0.1)
        assert older.advance(0.1).state == "failed" and older.coordinator.recovery.version == 1
