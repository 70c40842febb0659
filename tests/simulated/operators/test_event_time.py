"""Watermarks, lateness and idleness."""

import math
import time
from datetime import UTC, datetime

import pytest
from faulted import simulate_faults
from parts import Count, Do, forward
from stepping import Stepped

from rainband.actors import Faults, Simulation, simulate
from rainband.topology import Bolt, ListSpout, Spout, Topology, TopologyError, TopologyFailed


class Marks(Bolt):
    outputs = ["at"]

    def process(self, tup):
        pass

    def on_watermark(self, time):
        self.emit([time])


def watched(*names, **timing):
    topology = Topology("test")
    spout = ListSpout([], fields=["at"])
    sources = [topology.spout(name, spout, event_time="at", **timing) for name in names]
    relay = topology.bolt("relay", forward(), inputs=sources, tasks=2)
    marks = topology.bolt("marks", Marks(), inputs=relay)
    sim = Simulation(topology, collect=[marks, relay], feed=names)
    return sim, lambda: [tup.at for tup in sim.take(marks)][-1:], relay


def test_the_watermark_is_the_least_of_the_partitions_and_lateness_is_each_ones_own():
    sim, moved, relay = watched("a", lag=2)
    sim.send("a", [[10]], partition="x")
    sim.send("a", [[100]], partition="y")
    assert moved() == [8]
    sim.send("a", [[98], [97.5]], partition="y")
    sim.send("a", [[8], [50]], partition="x")
    assert moved() == [48]
    assert [tup._time for tup in sim.take(relay) if tup._late] == [97.5]
    assert sim.finish().counts["a"].late == 1 and moved() == [math.inf]


def test_a_silent_input_holds_the_watermark_until_it_is_idle():
    for idle_after, expected in [(None, []), (30, [10])]:
        sim, moved, _ = watched("a", "b", idle_after=idle_after)
        sim.advance(29)
        sim.send("a", [[10]])
        assert moved() == []
        sim.advance(2)
        assert moved() == expected


def test_time_follows_the_clock_only_when_asked():
    for advance, expected in [(False, []), (True, [pytest.approx(159, abs=0.2)])]:
        sim, moved, _ = watched("a", lag=1, idle_after=5, advance_when_idle=advance)
        sim.send("a", [[100]])
        sim.advance(4)
        assert moved() == [99]
        sim.advance(56)
        assert moved() == expected


class Shards(Spout):
    outputs = ["at"]

    def __init__(self, other):
        self.other, self.at = other, 0

    def next_tuple(self):
        time.sleep(0.1)
        self.mark_partition("other", self.other)
        self.at += 1
        self.emit([self.at], partition="busy")


@pytest.mark.parametrize(("state", "first"), [("behind", None), ("caught_up", 5), ("ended", 0)])
def test_only_a_partition_that_is_caught_up_becomes_idle(state, first):
    topology = Topology("test")
    source = topology.spout("shards", Shards(state), event_time="at", idle_after=5)
    marks = topology.bolt("marks", Marks(), inputs=source)
    with Stepped(topology, marks) as world:
        world.advance(20)
        seen = [tup.at // 10 for tup in world.collect.rows[marks]]
    assert seen[:1] == ([] if first is None else [first])


class Files(Spout):
    """Reads one partition after the other, each from early to late with some disorder."""

    outputs = ["at"]

    def open(self):
        self.read = dict.fromkeys("abcd"[self.task.index :: self.task.count], 0)

    def next_tuple(self):
        name = next((name for name, n in self.read.items() if n < 200), None)
        if name is None:
            return self.end()
        time.sleep(0.005)
        self.emit([self.read[name] - self.read[name] * 7 % 5], partition=name)
        self.read[name] += 1

    def positions(self):
        return self.read

    def seek(self, positions):
        self.read = {name: positions.get(name, 0) for name in self.read}


@pytest.mark.parametrize("seed", range(6))
def test_the_same_tuples_are_late_whatever_the_tasks_and_the_crashes(seed):
    def judge(bolt, tup):
        assert tup._late or tup._time >= bolt.current_watermark()
        bolt.emit([tup._late])

    topology = Topology("test", checkpoint_interval=0.2)
    source = topology.spout("files", Files(), tasks=seed % 3 + 1, event_time="at", lag=1)
    judged = topology.bolt("judge", Do(judge), inputs=source, tasks=2)
    counts = topology.bolt("count", Count(), inputs=judged.by("n"))
    faults = Faults(crashes=3, spacing=400)
    result = simulate_faults(topology, collect=[counts], seed=seed, faults=faults)
    times = [n - n * 7 % 5 for n in range(200)]
    late = 4 * sum(at < max(times[: n + 1]) - 1 for n, at in enumerate(times))
    assert dict(result[counts]) == {True: late, False: 800 - late} and late


@pytest.mark.parametrize("bad", [None, "2024-01-01", math.nan, 1.7e12, 10**30, True])
def test_a_time_that_cannot_be_read_is_an_error_of_that_tuple(bad):
    topology = Topology("test")
    rows = [[datetime(1969, 12, 31, 23, 59, 59)], [bad], [datetime.fromtimestamp(1.5, UTC)], [2]]
    source = topology.spout("source", ListSpout(rows, fields=["at"]), event_time="at")
    result = simulate(topology, collect=[source, source.errors])
    assert [tup._time for tup in result[source]] == [-1, 1.5, 2]
    assert ["'at' holds no time" in tup.message for tup in result[source.errors]] == [True]
    with pytest.raises(TopologyFailed, match="holds no time"):
        simulate(topology)


def test_bad_settings_are_refused():
    spout = ListSpout([], fields=["at"])
    for settings, cause in [
        ({"event_time": "ta"}, "no field 'ta'"),
        ({"lag": 5}, "need event time"),
        ({"event_time": "at", "lag": -1}, "zero or more"),
    ]:
        with pytest.raises(TopologyError, match=cause):
            Topology("test").spout("source", spout, **settings)


def test_the_clock_goes_on_from_where_it_was_after_a_crash():
    topology = Topology("test", guarantee="exactly_once")
    spout = ListSpout([], fields=["at"])
    source = topology.spout("source", spout, event_time="at", advance_when_idle=True)
    marks = topology.bolt("marks", Marks(), inputs=source)
    sim = Simulation(topology, collect=[marks], feed=[source])
    sim.send(source, [[0]])
    sim.advance(1000)
    sim.take(marks)
    sim.crash(source)
    sim.advance(10)
    assert sim.take(marks)[-1].at == pytest.approx(1010, abs=1)


def test_a_partition_that_has_ended_holds_nothing_back():
    class Marked(Files):
        def next_tuple(self):
            if self.read["a"] == 0:
                self.emit([0], partition="a")
                self.mark_partition("a", "ended")
                self.read = {"a": 200, "b": 0}
            super().next_tuple()

    topology = Topology("test")
    marks = topology.bolt("marks", Marks(), inputs=topology.spout("s", Marked(), event_time="at"))
    assert len(simulate(topology, collect=[marks])[marks]) > 10


TIMES = [[], []]  # what each task of `Tailing` has to read


class Tailing(Spout):
    """Its first task is never idle. The second has no more to read, and goes idle or `ends`."""

    outputs = ["at"]

    def __init__(self, ends):
        self.ends, self.read = ends, 0

    def next_tuple(self):
        if self.read < len(mine := TIMES[self.task.index]):
            self.emit([mine[self.read]])
            self.read += 1
        elif self.task.index == 0:
            self.mark_partition(None, "behind")
        elif self.ends:
            self.end()

    def positions(self):
        return {self.task.index: self.read}

    def seek(self, positions):
        self.read = positions[self.task.index]


@pytest.mark.parametrize("ends", [False, True])
def test_a_task_that_was_idle_or_finished_resumes_at_its_steps_watermark(ends, tmp_path):
    def run():
        topology = Topology("test", guarantee="exactly_once", checkpoints=tmp_path)
        timing = {"event_time": "at", "idle_after": None if ends else 2}
        source = topology.spout("source", Tailing(ends), tasks=2, **timing)
        with Stepped(topology, source) as world:
            world.advance(10)
            return {tup.at: tup._late_by for tup in world.collect.committed()[source]}

    TIMES[:] = [100], [10]
    assert run() == {100: 0, 10: 0}
    TIMES[1].extend([40, 100])
    assert run() == {40: 60, 100: 0}
