"""`submit`, `attach` and `watch`."""

import itertools
import re
import time

import numpy as np
import pytest
from operated import Sum, Ticker, exact_count, summing
from parts import Do, until

from rainband.actors import attach, start, submit
from rainband.actors.cluster.base import directory
from rainband.topology import BatchBolt, Topology, TopologyError, TopologyFailed, agg
from rainband.topology.connectors import TextSink

pytestmark = pytest.mark.ray


@pytest.fixture(autouse=True)
def no_actor_is_left(cluster):
    yield
    until(lambda: not directory.actor_names())


class CannotOpen(Sum):
    def open(self):
        raise OSError("no model")


class CannotLoad(Sum):
    def __reduce__(self):
        return __import__, ("absent_library",)


class FailsAt(Sum):
    def process(self, tup):
        assert tup.n < 1500, "a bug"
        super().process(tup)


@pytest.mark.long
def test_a_replacement_is_checked_first_and_carries_the_state_on(cluster):
    with submit(summing("a/b")) as first:
        until(lambda: exact_count(first) > 20)
        slots = first.assignment()
    with attach("a/b") as handle:
        with pytest.raises(TopologyError, match=r"in use.*replace=True"):
            submit(summing("a/b"))
        greedy = summing("a/b")
        greedy.spout("more", Ticker(), gpus=8)
        for refused, cause in [
            (summing("a/b", step="renamed"), "holds state for the step 'sum'"),
            (summing("a/b", CannotLoad()), "absent_library"),
            (greedy, "needs 8 GPU"),
        ]:
            with pytest.raises(TopologyError, match=f"{cause}.*untouched"):
                submit(refused, replace=True)
        assert handle.assignment() == slots and handle.status().state == "running"

        before = exact_count(handle)
        with pytest.raises(TopologyFailed, match="no model") as failed:
            submit(summing("a/b", CannotOpen()), replace=True)
        assert "running again" in failed.value.__notes__[0]
        assert exact_count(handle) >= before

        with submit(summing("a/b", tasks=3), replace=True) as new:
            assert exact_count(new) >= before and new.status().checkpoints.resumed
            until(lambda: exact_count(new) > before + 20)
            assert handle.status().is_over
            assert new.kill().state == "drained"
    with pytest.raises(TopologyError, match="has no topology 'a/b'"):
        attach("a/b")


@pytest.mark.parametrize("heirs", ["same", "other"])
@pytest.mark.long
def test_a_failed_replacement_leaves_the_checkpoints_as_they_were(tmp_path, heirs):
    with submit(summing("kept", checkpoints=tmp_path / "same")) as handle:
        until(lambda: exact_count(handle) > 10)
        handle.deactivate()
        drop = {"step": "renamed", "drop_state": ["sum"]} if heirs == "same" else {}
        with pytest.raises(TopologyFailed, match="no model"):
            submit(
                summing("kept", CannotOpen(), checkpoints=tmp_path / heirs, **drop), replace=True
            )
        assert handle.status().state == "paused"
        before = exact_count(handle)
        handle.activate()
        reached = until(lambda: (count := exact_count(handle)) > before + 60 and count)
    with submit(summing("kept", checkpoints=tmp_path / heirs), replace=True) as handle:
        assert before > 10 and exact_count(handle) >= reached
        handle.kill()


@pytest.mark.long
def test_one_that_failed_says_why_and_is_mended_without_loss():
    with (
        submit(summing("buggy", FailsAt())) as handle,
        pytest.raises(TopologyFailed, match="a bug"),
    ):
        handle.wait(60)
    with attach("buggy") as handle:
        assert "a bug" in handle.status().failure
        assert any(re.match("Failed: .*a bug", line.text) for line in handle._lines(0))
    with submit(summing("buggy"), replace=True) as handle:
        assert handle.status().checkpoints.resumed
        until(lambda: exact_count(handle) > 160)
        handle.kill()


@pytest.mark.long
def test_under_tuple_trees_a_replacement_goes_on_from_the_positions(tmp_path):
    def copying():
        topology = Topology("copy")
        topology.spout("ticker", Ticker()).into(TextSink(tmp_path / "out"))
        return topology

    for replace in (False, True):
        with submit(copying(), replace=replace) as handle:
            until(lambda: handle.status().counts["ticker"].acked > 50)
    attach("copy").kill()
    numbers = [int(line.split()[0]) for line in (tmp_path / "out").read_text().splitlines()]
    assert numbers == list(range(len(numbers)))


@pytest.mark.slow
def test_one_that_a_driver_runs_can_be_attached_to():
    with start(summing("driven")) as owner, attach("driven") as handle:
        with pytest.raises(TopologyError, match="A driver is running 'driven'"):
            submit(summing("driven"), replace=True)
        with pytest.raises(TimeoutError):
            handle.wait(0)
        assert handle.kill().state == owner.wait().state == "drained"


class Doubles(BatchBolt):
    outputs = ["n"]

    def process_batch(self, batch):
        self.emit_batch([np.asarray(batch["n"]) * 2])


@pytest.mark.long
def test_any_stream_can_be_watched_through_a_restart(cluster):
    topology = Topology("watched", encrypt=True)
    source = topology.spout("ticker", Ticker())
    words = source.flat_map(lambda tup: ["a", "b"], outputs="word", name="words")
    words.by("word").aggregate(n=agg.count())
    doubles = topology.bolt("doubles", Doubles(), inputs=source)
    topology.bolt("again", Doubles(), inputs=doubles)
    with start(topology) as handle:
        with handle.watch(source) as live:
            # A task whose copying is held up, as on a busy machine, skips tuples for a while.
            seen = list(itertools.islice(live, 50))
            while seen[-1].n - seen[-50].n > 49:
                seen.append(next(live))
        assert [tup.n - seen[-50].n for tup in seen[-50:]] == [*range(50)]
        assert all(earlier.n < later.n for earlier, later in itertools.pairwise(seen))
        assert (seen[0]._component, seen[0]._fields) == ("ticker", ("n", "key"))
        assert {tup.word for tup in itertools.islice(handle.watch("words"), 9)} == {"a", "b"}
        with pytest.raises(TopologyError, match="Did you mean 'doubles'"):
            handle.watch("double")

        live = handle.watch("doubles.default")
        assert next(live).n % 2 == 0
        assert cluster.kill_task(handle, *handle.status().steps["doubles"].tasks)
        until(lambda: handle.status().restarts["doubles"] and handle.status().state == "running")
        reached = 2 * next(handle.watch(source)).n
        assert any(tup.n > reached for tup in live)
    assert all(tup.n % 2 == 0 for tup in live)  # and it ends with the topology


@pytest.mark.long
def test_a_watcher_that_reads_nothing_holds_nothing_up():
    topology = Topology("flood")
    source = topology.spout("ticker", Ticker(pause=0, key=lambda n: "x" * 1000))
    topology.bolt("drop", Do(lambda bolt, tup: None), inputs=source)
    with start(topology) as handle, handle.watch(source, rate=1e9) as live:
        until(lambda: handle.status().counts["drop"].executed > 500_000)
        assert 0 < len(live._inbox.rows) <= 10_000


@pytest.mark.parametrize("cause", ["slow", pytest.param("hot_key", marks=pytest.mark.long)])
@pytest.mark.long
def test_the_status_names_the_cause_in_a_chain_of_four(cause):
    def step(seconds):
        return Do(lambda bolt, tup: (time.sleep(seconds), bolt.emit(tup)), ["n", "key"])

    topology = Topology("chain")
    key = (lambda n: n) if cause == "slow" else (lambda n: "hot" if n % 3 else n)
    stream = topology.spout("ticker", Ticker(pause=0, key=key))
    for name in "abcd":
        bolt, tasks = (step(0.01), 2) if name == "c" else (step(0), 1)
        stream = topology.bolt(name, bolt, inputs=stream.by("key"), tasks=tasks)
    with start(topology) as handle:
        until(lambda: all(task._recent.seconds > 2 for task in handle.status().tasks.values()))
        found = handle.status().bottleneck
        handle.kill(drain=False)
    assert (found.step, found.cause) == ("c", cause)
