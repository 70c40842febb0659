"""A spout's partitions reach with_time, a wrong time is kept out, and a held watermark is named."""

import time
from datetime import datetime

import pytest
from faulted import simulate_faults
from stepping import Stepped

from rainband.actors import Faults, Simulation, simulate
from rainband.actors.console.render import tables, views
from rainband.topology import (
    Bolt,
    ListSpout,
    Spout,
    Topology,
    TopologyError,
    TopologyFailed,
    Tumbling,
    agg,
)
from rainband.topology.connectors import TextSpout

NOW = 1_704_067_200  # where the simulator's clock starts


class Parses(Bolt):
    outputs = ["at"]

    def process(self, tup):
        time.sleep(0.0005)
        self.emit([int(tup.line)])


def mapped(topology, lines, tasks=None):
    return lines.map(lambda tup: time.sleep(0.0005) or int(tup.line), outputs="at", tasks=tasks)


PARSERS = [
    mapped,
    lambda topology, lines: mapped(topology, lines, tasks=3).filter(bool, tasks=4),
    lambda topology, lines: topology.bolt("parse", Parses(), inputs=lines, tasks=2),
]


def log_job(folder, parse, files, spouts=1, timers=1, location=None):
    """File i has the 100 seconds from 100 * (files - i), so the names run against time."""
    for file in range(files):
        start = 100 * (files - file)
        (folder / f"{file:02}.log").write_text(
            "".join(f"{at}\n" for at in range(start, start + 100))
        )
    topology = Topology("logs", checkpoints=location, checkpoint_interval=0.05)
    lines = topology.spout("lines", TextSpout(folder / "*.log"), tasks=spouts)
    timed = parse(topology, lines).with_time("at", tasks=timers)
    return topology, timed.window(Tumbling(50)).aggregate(n=agg.count(), name="windows")


@pytest.mark.parametrize("parse", PARSERS)
@pytest.mark.parametrize(("spouts", "timers"), [(1, 1), (2, 1), (2, 2), (1, 2)])
def test_each_file_keeps_its_own_watermark_through_faults(parse, spouts, timers, tmp_path):
    topology, out = log_job(tmp_path, parse, 6, spouts, timers)
    faults = Faults(crashes=2, drops=1, spacing=25)
    result = simulate_faults(topology, collect=[out], faults=faults, seed=spouts + timers)
    assert [row.n for row in result[out]] == [50] * 12


@pytest.mark.parametrize("parse", PARSERS)
def test_windows_close_while_many_files_are_read(parse, tmp_path, monkeypatch):
    monkeypatch.setattr("rainband.actors.wire.credit.TASK_BUDGET", 0)
    monkeypatch.setattr("rainband.actors.wire.credit.MIN_LINK_BUDGET", 2000)
    topology, _ = log_job(tmp_path, parse, 40)
    with Stepped(topology) as world:

        def counts():
            return world.coordinator.status(world.timeline.now).counts

        while counts()["lines"].emitted < 3000:
            world.advance(0.02)
        assert counts()["windows"].emitted > 10


def followed(folder, maps, timers, **timing):
    topology = Topology("followed")
    lines = topology.spout("lines", TextSpout(folder / "a.log", follow=True))
    rows = mapped(topology, lines, maps).with_time("at", tasks=timers, **timing)
    out = rows.window(Tumbling(60)).aggregate(n=agg.count())
    return Simulation(topology, collect=[out]), out


@pytest.mark.parametrize(
    ("maps", "timers", "timing"),
    [(2, 1, {}), (None, 2, {}), (3, 2, {}), (2, 1, {"idle_after": 3}), (4, 1, {"idle_after": 3})],
)
def test_a_file_that_is_shuffled_closes_each_window_at_once_and_whole(
    maps, timers, timing, tmp_path
):
    (tmp_path / "a.log").touch()
    sim, out = followed(tmp_path, maps, timers, **timing)
    with sim, (tmp_path / "a.log").open("a") as log:
        for burst in range(4):
            print(
                *range(120 * burst + bool(burst), 120 * burst + 121), sep="\n", file=log, flush=True
            )
            sim.advance(2)
            assert [row.n for row in sim.take(out)] == [60, 60]
            sim.advance(5)


def fed(through, **timing):
    topology = Topology("fed")
    spout = ListSpout([], fields=["at"])
    if through:
        rows = topology.spout("rows", spout).filter(bool).with_time("at", name="timed", **timing)
    else:
        rows = topology.spout("rows", spout, event_time="at", **timing)
    out = rows.window(Tumbling(10)).aggregate(n=agg.count(), name="windows")
    return Simulation(topology, feed=["rows"], collect=[out]), out, rows.component


@pytest.mark.parametrize("through", [False, True])
def test_the_status_names_the_quiet_partition_and_the_cure(through):
    sim, out, step = fed(through)
    with sim:
        sim.send("rows", [[5]], partition="quiet")
        sim.send("rows", [[5], [500]], partition="busy")
        for _ in range(14):
            sim.advance(5)
        status = sim.status()
        held = status.steps[step].watermark_held
        assert held.partition == "partition 'quiet'" and 60 <= held.seconds <= 71
        assert status.problems == {step: held.summary} and f"{step!r} idle_after=" in held.summary
        assert held.summary in views.dumps(views.whole(status, {}))
        assert any(held.summary in text for text, _ in tables._notes(status))
        assert sim.take(out) == []
        sim.send("rows", [[500]], partition="quiet")
        sim.advance(1)
        assert [row.n for row in sim.take(out)] == [2] and sim.status().problems == {}


@pytest.mark.parametrize("through", [False, True])
def test_a_quiet_input_is_named_but_is_no_problem(through):
    sim, _, step = fed(through)
    with sim:
        sim.send("rows", [[5]])
        for _ in range(14):
            sim.advance(5)
        assert "advance_when_idle=True" in sim.status().steps[step].watermark_held.summary
        assert sim.status().problems == {}


def test_idle_after_frees_the_watermark_of_one_quiet_partition_behind_with_time():
    sim, out, _ = fed(through=True, idle_after=3)
    with sim:
        sim.send("rows", [[5]], partition="quiet")
        sim.send("rows", [[5], [500]], partition="busy")
        assert sim.take(out) == []
        sim.advance(5)
        assert [row.n for row in sim.take(out)] == [2]


@pytest.mark.parametrize("through", [False, True])
@pytest.mark.parametrize(("odd", "max_ahead"), [(NOW + 4000, 3600), (datetime.max, None)])
def test_a_time_too_far_ahead_is_an_error_and_moves_no_watermark(through, odd, max_ahead):
    topology, spout = Topology("ahead"), ListSpout([[NOW], [odd], [NOW + 1]], fields=["at"])
    if through:
        rows = topology.spout("rows", spout).with_time("at", max_ahead=max_ahead)
    else:
        rows = topology.spout("rows", spout, event_time="at", max_ahead=max_ahead)
    out = rows.window(Tumbling(10)).aggregate(n=agg.count())
    result = simulate(topology, collect=[out, rows.errors])
    assert [row.n for row in result[out]] == [2]
    assert [letter.record for letter in result[rows.errors]] == [{"at": odd}]
    with pytest.raises(TopologyFailed, match=r"max_ahead is 3,600 s|past the year"):
        simulate(topology)


@pytest.mark.parametrize("through", [False, True])
def test_a_watermark_far_ahead_is_a_problem_that_reset_watermarks_cures(through, tmp_path):
    log, step = tmp_path / "a.log", "timed" if through else "rows"

    class Times(Spout):
        outputs = ["at"]

        def open(self):
            self.read, self.times = 0, list(map(int, log.read_text().split()))

        def positions(self):
            return {"a.log": self.read}

        def seek(self, positions):
            self.read = positions["a.log"]

        def next_tuple(self):
            if self.read < len(self.times):
                self.emit([self.times[self.read]], partition="a.log")
                self.read += 1

    def run(*times, **settings):
        with log.open("a") as file:
            print(*times, file=file)
        topology = Topology("ahead", checkpoints=tmp_path / "saved", **settings)
        rows = topology.spout("rows", Times(), event_time=None if through else "at")
        rows = rows.with_time("at", name="timed") if through else rows
        out = rows.window(Tumbling(10)).aggregate(n=agg.count(), name="windows")
        with Stepped(topology, out) as world:
            world.advance(0.5)
            world.crash(world.process("windows", 0).life)
            status = world.advance(5)
            assert status.restarts["windows"]
            return status.problems, [row.n for row in world.collect.committed()[out]]

    problems, _ = run(NOW + 10**6)
    assert (
        "partition 'a.log'" in problems[step] and f"reset_watermarks=[{step!r}]" in problems[step]
    )
    assert run(NOW, NOW + 10)[1] == []
    assert run(NOW + 20, NOW + 21, NOW + 30, reset_watermarks=[step]) == ({}, [2])
    with pytest.raises(TopologyError, match="Did you mean 'rows'"):
        run(reset_watermarks=["row"])


class Counts(Spout):
    outputs = ["k", "at"]

    def __init__(self, quiet_until):
        self.n, self.quiet_until = 0, quiet_until

    def positions(self):
        return {0: self.n}

    def seek(self, positions):
        self.n = positions[0]

    def next_tuple(self):
        if self.now() >= NOW + self.quiet_until:
            self.emit([self.n % 10, self.n])
            self.n += 1
            time.sleep(0.005)


@pytest.mark.parametrize("tasks", [1, 2])
def test_a_join_behind_with_time_waits_for_its_silent_side_and_then_goes_on(tasks):
    topology = Topology("silent", max_pending=100)
    left, right = (
        topology.spout(name, Counts(quiet)).with_time("at", tasks=tasks)
        for name, quiet in [("left", 0), ("right", 9)]
    )
    left.join(right, on="k", within=1, name="join")
    with Simulation(topology) as sim:
        emitted = []
        for _ in range(3):
            sim.advance(4)
            emitted.append(sim.status().counts["left"].emitted)
        assert emitted[0] == emitted[1] < 500 < emitted[2]
