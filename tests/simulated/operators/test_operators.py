"""The fluent steps: planning, errors, time, and the memory that they hold."""

import contextlib
import logging
import time
from datetime import UTC, datetime, timedelta

import pytest
from parts import Staged, numbers, values
from stepping import Stepped

from rainband.actors import Faults, Simulation, simulate
from rainband.topology import (
    Counted,
    EmitError,
    ListSpout,
    Session,
    Sliding,
    Spout,
    Topology,
    TopologyError,
    TopologyFailed,
    Tumbling,
    agg,
)


def test_stateless_steps_share_a_task_and_keep_their_names():
    topology, source = numbers(100)
    odd = source.filter(lambda t: t.n % 2, name="odd", tasks=2)
    digits = odd.map(lambda t: {"text": str(t.n)}, outputs=["text"]).flat_map(
        lambda t: list(t.text), outputs="digit", name="digits"
    )
    totals = digits.by("digit").aggregate(n=agg.count(), name="totals")
    assert topology.describe().splitlines() == [
        "test: 5 task(s), checkpoints",
        "numbers [1 task(s)]",
        "odd > map > digits > totals/partial [2 task(s)]",
        "    from numbers.shuffle()",
        "totals [2 task(s), state]",
        "    from totals/partial.by(digit)",
        "    keeps without bound: the aggregates of each key",
    ]
    result = simulate(topology, collect=[totals])
    assert dict(result[totals])["1"] == 15 and dict(result[totals])["2"] == 5
    flows = {name: (c.executed, c.emitted) for name, c in result.counts.items()}
    assert [flows[name] for name in ("odd", "map", "digits")] == [(100, 50), (50, 50), (50, 95)]
    assert flows["totals"][0] == flows["totals/partial"][1] <= 18


def test_a_numeric_aggregate_begins_in_the_spout_and_others_still_get_the_tuples():
    topology, source = numbers(1000)
    total = source.aggregate(total=agg.sum("n"), name="total")
    assert "numbers [1 task(s), a partial aggregate]" in topology.describe()
    result = simulate(topology, collect=[total, source])
    assert result[total] == [(499_500,)] and values(result, source) == list(range(1000))
    assert result.counts["numbers"].emitted == 1000 and result.counts["total"].executed < 5


class Reusing(ListSpout):
    """It changes what it has emitted, and carries on after some exceptions."""

    def emit(self, values, **options):
        box = {"n": values[0]}
        with contextlib.suppress(self.lenient):
            super().emit([box, values[1]], **options)
        assert box == {"n": values[0]}
        box.clear()


def in_a_spout(function, tasks=None, lenient=EmitError, more=()):
    topology = Topology("test", checkpoint_interval=0.005, max_restarts=50)
    rows = [*more, *([n, n * 100] for n in range(1000)), [1, 0], [1, 0]]
    spout = Reusing(rows, fields=["box", "at"])
    spout.lenient = lenient
    source = topology.spout("in", spout, tasks=2, event_time="at", time_unit="ms")
    odd = source.filter(lambda t: t.box["n"] % 2, name="odd", tasks=tasks)
    windows = odd.map(function, outputs="n", name="map").window(Tumbling(50))
    return topology, windows.aggregate(total=agg.sum("n"), all=agg.collect("n"))


@pytest.mark.parametrize("tasks", [None, 2])
@pytest.mark.parametrize("seed", range(4))
def test_steps_run_in_a_spout_of_several_tasks_unless_given_their_own(tasks, seed):
    topology, out = in_a_spout(lambda t: t.box.pop("n"), tasks)
    assert ("in > odd > map [2 task(s)" in topology.describe()) == (tasks is None)
    faults = Faults(crashes=seed, spacing=10)
    result = simulate(topology, collect=[out, out["late"]], seed=seed, faults=faults)
    rows = [(row.total, sorted(row.all)) for row in sorted(result[out])]
    assert rows == [(sum(ns), list(ns)) for ns in (range(1, 500, 2), range(501, 1000, 2))]
    assert result[out["late"]] == [(1,), (1,)] and any(result.restarts.values()) == bool(seed)
    flows = [(result.counts[name].executed, result.counts[name].emitted) for name in ("odd", "map")]
    assert seed or flows == [(1002, 502), (502, 502)]


@pytest.mark.parametrize("lenient", [Exception, BaseException])
def test_a_spout_cannot_swallow_the_error_of_a_step_that_runs_in_it(lenient):
    topology, out = in_a_spout(lambda t: 1 // (t.box["n"] - 7), lenient=lenient)
    with pytest.raises(TopologyFailed, match="ZeroDivisionError") as caught:
        simulate(topology, collect=[out])
    assert caught.value.component == "map" and "'n': 7" in caught.value.tuple
    assert "1 // (" in caught.value.traceback


class Unsendable:
    """It can be shipped to a task, but not emitted there."""

    def __reduce__(self):
        if vars(self):
            raise TypeError("no")
        return Unsendable, (), {"shipped": True}


def test_a_refused_emit_moves_no_watermark_for_the_steps_in_a_spout():
    topology, out = in_a_spout(lambda t: 1, more=[[Unsendable(), 10**9]] * 2)
    result = simulate(topology, collect=[out])
    assert [row.total for row in result[out]] == [250, 250] and result.counts["in"].emitted == 1002


def test_steps_in_a_spout_cannot_hide_a_mix_of_direct_and_other_subscribers():
    topology = Topology("test")
    source = topology.spout("in", ListSpout([], fields=["n"]), tasks=2)
    source.filter(bool).aggregate(n=agg.count())
    topology.bolt("direct", Staged(), inputs=source.direct())
    with pytest.raises(TopologyError, match="both direct and other"):
        simulate(topology)


def test_steps_in_a_spout_that_is_fed_cannot_be_resized():
    topology, out = in_a_spout(lambda t: 1)
    with Simulation(topology, collect=[out], feed=["in"]) as sim:
        with pytest.raises(TopologyError, match="is fed"):
            sim.rebalance({"map": 3})
        sim.send("in", [[{"n": 1}, 0]])
        assert [row.total for row in sim.finish()[out]] == [1]


@pytest.mark.parametrize("where", ["spout", "with_time"])
@pytest.mark.parametrize(
    ("unit", "value", "seconds"),
    [
        ("ms", 1_767_225_600_123, 1_767_225_600.123),
        ("ms", -1500, -1.5),
        ("ms", 1500.5, 1.5005),
        ("us", 1_767_225_600_000_001, 1_767_225_600.000001),
        ("ns", 1_767_225_600_000_001_999, 1_767_225_600.000001),
        ("ns", datetime(1970, 1, 2), 86_400),
    ],
)
def test_times_in_other_units(where, unit, value, seconds):
    topology, timing = Topology("test"), {"event_time": "at", "time_unit": unit}
    spout = ListSpout([[value]], fields=["at"])
    stream = topology.spout("in", spout, **timing if where == "spout" else {})
    stream = stream if where == "spout" else stream.with_time("at", time_unit=unit)
    assert [tup._time for tup in simulate(topology, collect=[stream])[stream]] == [seconds]


def test_milliseconds_that_are_taken_for_seconds_name_the_cure():
    topology = Topology("test")
    topology.spout("in", ListSpout([[1_767_225_600_123]], fields=["at"]), event_time="at")
    with pytest.raises(TopologyFailed, match=r"1767225600123 is too far .*time_unit='s'.*'ms'"):
        simulate(topology)


def test_what_others_read_is_not_fused_away():
    topology, source = numbers(6)
    halves = source.map(lambda t: t.n // 2, outputs="n")
    inverses = halves.map(lambda t: 2 // t.n, outputs="n", name="inverse")
    both = inverses.union(source, halves).filter(lambda t: t.n == 2)
    both.into(Staged())
    result = simulate(topology, collect=[inverses.errors])
    assert [(t.component, t.record) for t in result[inverses.errors]] == [("inverse", {"n": 0})] * 2
    assert len(Staged.visible) == 5 and "union > filter" in topology.describe()


def test_a_fused_step_is_rebalanced_and_crashed_by_its_own_name():
    topology, source = numbers(0)
    out = source.map(tuple, outputs=["n"], name="first").by("n").aggregate(total=agg.sum("n"))
    sim = Simulation(topology, collect=[out], feed=[source])
    sim.send(source, [[2]] * 5)
    with pytest.raises(TopologyError, match="share their tasks"):
        sim.rebalance({"first": 3, "aggregate/partial": 2})
    sim.rebalance({"first": 3, "aggregate": 2})
    sim.send(source, [[2]] * 5)
    sim.crash("first", 2)
    result = sim.finish()
    assert result[out] == [(2, 20)] and result.restarts["first"] == 1


@pytest.mark.parametrize(
    ("build", "culprit", "cause"),
    [
        (lambda s: s.map(lambda t: 1 / (t.n - 3), outputs="n", name="x").filter(bool), "x", "n=3"),
        (lambda s: s.map(lambda t: t.n, outputs=["n"], name="x").filter(bool), "x", "not a int"),
        (lambda s: s.filter(bool).flat_map(lambda t: "ab", outputs="n", name="x"), "x", "use map"),
        (
            lambda s: (
                s.flat_map(lambda t: [[]], outputs="k").by("k").aggregate(n=agg.count(), name="x")
            ),
            "x",
            "unhashable",
        ),
        (
            lambda s: s.map(lambda t: "7", outputs="n").aggregate(n=agg.sum("n"), name="x"),
            "x",
            "add up a str",
        ),
        (lambda s: s.map(lambda t: None, outputs="n").with_time("n", name="x"), "x", "a time is"),
        (
            lambda s: s.window(Counted(2)).apply(lambda w: 1 / 0, outputs="n", name="x"),
            "x",
            "window_start=",
        ),
    ],
)
def test_an_error_names_the_users_own_step(build, culprit, cause):
    topology, source = numbers(5)
    build(source.map(lambda t: t.n, outputs="n"))
    with pytest.raises(TopologyFailed, match=cause) as failed:
        simulate(topology)
    assert failed.value.component == culprit


def test_a_value_that_an_aggregate_cannot_take_changes_nothing():
    topology = Topology("test")
    rows = [[1, 1, 0], ["x", 2, 1], [3, [], 2], [4, 4, 3]]
    source = topology.spout("s", ListSpout(rows, fields=["a", "b", "at"]), event_time="at")
    some = {"all": agg.collect("a"), "kinds": agg.count_distinct("b"), "total": agg.sum("a")}
    windows = [Tumbling(9), Sliding(9, 9), Session(9), Counted(9)]
    outs = [source.aggregate(**some), *(source.window(w).aggregate(**some) for w in windows)]
    result = simulate(topology, collect=[*outs, *(out.errors for out in outs)])
    for out in outs:
        assert [tup[-3:] for tup in result[out]] == [([1, 4], 2, 5)]
        assert [tup.record["at"] for tup in result[out.errors]] == [1, 2]


class Spread(agg.Aggregate):
    def add(self, acc, value):
        return max(acc or 0, value[0] - value[1])


async def fetch(tup):
    pass


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda s: s.aggregate(x=agg.sum("m")), "reads 'm', which the stream lacks"),
        (lambda s: s.aggregate(), "at least one"),
        (lambda s: s.aggregate(x=sum), "must be an aggregate"),
        (lambda s: s.by("n").aggregate(n=agg.count()), "two fields 'n'"),
        (lambda s: s.shuffle().aggregate(x=agg.count()), r"Use by\("),
        (lambda s: s.aggregate(x=agg.count(), tasks=2), "has one task"),
        (lambda s: s.aggregate(x=agg.count(), every=0), "more than zero"),
        (lambda s: s.window(60), "takes Tumbling"),
        (lambda s: s.window(Session(1)).aggregate(x=Spread("n", "n")), "to have a merge"),
        (lambda s: Tumbling(0), "more than zero"),
        (lambda s: Tumbling(1e-9), "from a microsecond"),
        (lambda s: Sliding(5, -1), "more than zero"),
        (lambda s: Sliding(1e6, 1), "over 100,000 windows"),
        (lambda s: Session(timedelta(0)), "more than zero"),
        (lambda s: Counted(0), "1 or more"),
        (lambda s: s.join(s, on="m", within=1), "left side of the join has no field 'm'"),
        (lambda s: s.join(s, on="n", within=(1, -1)), "low first"),
        (lambda s: s.join(s, on="n", within=-1), "zero or more"),
        (lambda s: s.join(s, on="n", within=1, how="full"), "how must be"),
        (lambda s: s.join(s.with_time("n"), on="n", within=1), "Only the right side"),
        (lambda s: s.union(s.map(tuple, outputs="m")), "the same fields"),
        (lambda s: s.with_time("m"), "no field 'm'"),
        (lambda s: s.map(fetch, outputs="n"), "Extend AsyncBolt"),
        (lambda s: s.map(lambda t: (yield), outputs="n"), "Use flat_map"),
        (lambda s: s.filter("n"), "takes a function"),
    ],
)
def test_mistakes_are_refused_with_their_cure(build, cause):
    with pytest.raises(TopologyError, match=cause):
        build(numbers(1)[1])


def test_lasting_state_needs_a_name_and_the_same_shape(tmp_path):
    def build(**arguments):
        topology = Topology("test", checkpoints=tmp_path)
        topology.spout("ticks", Ticks(10**6, 0.1)).aggregate(**arguments)
        return topology

    with pytest.raises(TopologyError, match="Give it a name="):
        simulate(build(n=agg.count()))
    with Stepped(build(n=agg.count(), name="totals")) as world:
        world.advance(2)
    with pytest.raises(TopologyFailed, match=r"n= was agg.count\(\), and is now agg.sum\('at'\)"):
        simulate(build(n=agg.sum("at"), name="totals"))


def test_an_aggregate_of_ones_own_and_first_and_last_by_time():
    topology = Topology("test")
    rows = [["b", 5, 2], ["a", 1, 1], [None, 9, 0], ["c", None, 3]]
    source = topology.spout("s", ListSpout(rows, fields=["x", "y", "at"]), event_time="at", lag=9)
    out = source.window(Tumbling(10)).aggregate(
        spread=Spread("y", "at"), a=agg.first("x"), z=agg.last("x"), top=agg.top("x", 1, by="y")
    )
    assert simulate(topology, collect=[out])[out][0][2:] == (9, "a", "c", [("b", 5)])


def events(*names, **timing):
    topology = Topology("test")
    spout = ListSpout([], fields=["k", "at"])
    return topology, *(topology.spout(name, spout, **timing) for name in names)


@pytest.mark.parametrize("window", [Tumbling(60), Sliding(60, 60), Session(50)])
@pytest.mark.parametrize("in_spout", [True, False])
def test_one_event_closes_its_window_on_a_quiet_stream(window, in_spout):
    timing = {"lag": 2, "advance_when_idle": True}
    topology, source = events("s", **({"event_time": "at"} | timing if in_spout else {}))
    timed = source.filter(bool) if in_spout else source.with_time("at", **timing)
    out = timed.by("k").window(window).aggregate(n=agg.count())
    sim = Simulation(topology, collect=[out], feed=[source])
    sim.send(source, [["a", 10]])
    sim.advance(51)
    assert sim.take(out) == []
    sim.advance(2)
    assert [(t.k, t.window_end.timestamp(), t.n) for t in sim.take(out)] == [("a", 60, 1)]
    assert sim.state(out) == {}


class OneEmpty(Spout):
    outputs = ["k", "at"]
    at = 0

    def next_tuple(self):
        time.sleep(0.1)
        self.mark_partition("empty", "caught_up")
        self.at += 1
        self.emit(["a", self.at], partition="busy")


def test_an_empty_partition_does_not_hold_the_others_back():
    topology = Topology("test")
    source = topology.spout("s", OneEmpty(), event_time="at", idle_after=1)
    out = source.window(Tumbling(10)).aggregate(n=agg.count())
    with Stepped(topology, out) as world:
        world.advance(5)
        assert [tup.n for tup in world.collect.rows[out]] == [9, 10, 10, 10]


@pytest.mark.parametrize("subscribed", [True, False])
def test_late_tuples_are_counted_and_reach_late_or_a_warning(subscribed, caplog):
    topology, source = events("s", event_time="at", lag=5)
    out = source.filter(bool).window(Tumbling(10)).aggregate(n=agg.count(), name="w")
    sim = Simulation(topology, collect=[out, *[out["late"]] * subscribed], feed=[source])
    sim.send(source, [["a", 1], ["b", 19], ["c", 14], ["late", 13], ["late", 2]])
    result = sim.finish()
    assert [tup.n for tup in result[out]] == [1, 2] and result.counts["w"].late == 2
    assert not subscribed or result[out["late"]] == [("late", 13), ("late", 2)]
    assert [record.levelno for record in caplog.records] == [logging.WARNING] * (not subscribed)


def test_without_event_time_the_clock_serves():
    topology, left, right = events("left", "right")
    windows = left.window(Tumbling(timedelta(minutes=1))).aggregate(n=agg.count())
    visits = left.by("k").window(Session(20)).aggregate(n=agg.count())
    pairs = left.join(right, on="k", within=(0, 10), how="left")
    sim = Simulation(topology, collect=[windows, visits, pairs], feed=[left, right])
    sim.send(left, [["a", 1], ["b", 2]])
    sim.advance(9)
    sim.send(right, [["a", 3]])
    sim.send(left, [["a", 4]])
    assert sim.take(pairs) == [("a", 1, 3)]
    sim.advance(15)
    assert sim.take(pairs) == [("b", 2, None), ("a", 4, None)]
    assert [(tup.k, tup.n) for tup in sim.take(visits)] == [("b", 1)]
    sim.advance(40)
    start = datetime(2024, 1, 1, tzinfo=UTC)
    assert sim.take(windows) == [(start, start + timedelta(minutes=1), 3)]
    sim.send(left, [["c", 5]])
    result = sim.finish()
    assert [len(result[stream]) for stream in (windows, visits, pairs)] == [2, 3, 4]


@pytest.mark.parametrize("fused", [False, True])
def test_every_gives_the_keys_that_changed(fused):
    topology, source = events("s")
    out = (source.filter(bool) if fused else source).by("k").aggregate(n=agg.count(), every=10)
    sim = Simulation(topology, collect=[out], feed=[source])
    for keys, expected in [("aab", [("a", 2), ("b", 1)]), ("", []), ("b", [("b", 2)])]:
        sim.send(source, [[key, 0] for key in keys])
        sim.advance(10)
        assert sim.take(out) == expected
        sim.crash(out)
    sim.send(source, [["a", 0]])
    assert sim.finish()[out][3:] == [("a", 3)]


def test_windows_of_windows_lose_nothing():
    topology, source = numbers(600, tasks=2)
    seconds = source.with_time("n").map(lambda t: t.n % 5, outputs="k").by("k")
    small = seconds.window(Tumbling(10)).aggregate(n=agg.count(), tasks=3)
    large = small.window(Tumbling(100)).aggregate(n=agg.sum("n"))
    result = simulate(topology, collect=[large])
    assert [tup.n for tup in result[large]] == [100] * 6 and values(result, large)[0].year == 1970


class Ticks(Spout):
    """Every tuple has a key of its own, a second after the last."""

    outputs = ["k", "at"]

    def __init__(self, count, pause):
        self.count, self.pause, self.at = count, pause, 0

    def next_tuple(self):
        if self.at >= self.count:
            return self.end()
        if self.at % 10 == 0:
            time.sleep(10 * self.pause)
        self.emit([self.at, self.at])
        self.at += 1

    def positions(self):
        return {0: self.at}

    def seek(self, positions):
        self.at = positions[0]


def windowed(window):
    def build(source):
        return source("a", 0.001).by("k").window(window).aggregate(n=agg.count())

    return build


def joined(source):
    return source("fast", 0).join(source("slow", 0.001), on="k", within=5, how="outer")


@pytest.mark.parametrize("in_spout", [True, False])
@pytest.mark.parametrize(
    "build", [*map(windowed, [Tumbling(10), Sliding(20, 10), Session(9)]), joined]
)
@pytest.mark.slow
def test_memory_is_flat_over_ten_times_the_run(build, in_spout):
    def most_keys(count):
        def source(name, pause):
            if in_spout:
                return topology.spout(name, Ticks(count, pause), event_time="at")
            return topology.spout(name, Ticks(count, pause)).with_time("at")

        def look():
            state = out.component and world.coordinator.recovery.stable and executor().state
            sizes.append(len(state.entries) + len(state.timers) if state else 0)

        def executor():
            return world.process(out.component, 0).runner.executor

        topology, sizes = Topology("test", max_pending=100), [0]
        out = build(source)
        with Stepped(topology) as world:
            assert world.run(until=look).status.state == "finished"
        return max(sizes)

    usual = 1500 if build is joined else 300
    assert most_keys(10 * usual) <= 1.5 * most_keys(usual)


def two_files(topology, name, tasks):
    """Each task is in order, but one is far ahead of the other."""
    rows = [[n // 2 + 5000 * (n % 2) * (tasks - 1)] for n in range(2000)]
    return topology.spout(name, ListSpout(rows, fields=["n"]), tasks=tasks)


@pytest.mark.parametrize("tasks", [1, None, 3])
@pytest.mark.parametrize("unite", [False, True])
def test_with_time_sees_each_source_task_in_its_own_order(tasks, unite):
    topology = Topology("test")
    source = two_files(topology, "a", 2)
    source = source.union(two_files(topology, "b", 1)) if unite else source
    parsed = source.map(lambda t: t.n, outputs="at", tasks=None if unite else tasks)
    out = parsed.with_time("at").window(Tumbling(100)).aggregate(n=agg.count())
    assert sum(tup.n for tup in simulate(topology, collect=[out])[out]) == 2000 * (1 + unite)
    if unite or tasks == 1:
        with pytest.raises(TopologyError, match="mixes the tuples of several tasks"):
            simulate(topology, collect=[parsed.errors])


def test_a_slow_step_before_with_time_is_not_idle():
    topology, source = numbers(20)
    slow = source.map(lambda t: time.sleep(30 * (t.n == 5)) or t.n, outputs="at")
    timed = slow.with_time("at", advance_when_idle=True)
    out = timed.window(Tumbling(100)).aggregate(n=agg.count())
    assert simulate(topology, collect=[out, slow.errors])[out][0].n == 20


@pytest.mark.parametrize("keys", [["k"], ["k", "k2"]])
def test_nan_is_one_key_and_survives_a_crash(keys):
    topology = Topology("test")
    source = topology.spout("s", ListSpout([], fields=["k", "k2", "at"]), event_time="at")
    grouped = source.by(*keys)
    outs = [grouped.aggregate(n=agg.count(), tasks=2)]
    outs += [grouped.window(w).aggregate(n=agg.count()) for w in (Tumbling(9), Session(9))]
    sim = Simulation(topology, collect=outs, feed=[source])
    for at in range(3):
        sim.send(source, [[float("nan"), 1, at]] * 2)
        sim.take(outs[0])
        sim.crash(outs[1])
    sim.rebalance({"window": 2})
    result = sim.finish()
    assert [[(repr(t.k), t.n) for t in result[out]] for out in outs] == [[("nan", 6)]] * 3


def test_a_row_without_a_match_keeps_its_time_and_a_long_lag_stalls_nothing():
    topology = Topology("test", max_pending=10)
    spout = ListSpout([], fields=["k", "at"])
    left = topology.spout("left", spout, event_time="at")
    right = topology.spout("right", spout, event_time="at", lag=100)
    out = left.join(right, on="k", within=(0, 60), how="left").window(Tumbling(50))
    out = out.aggregate(n=agg.count())
    sim = Simulation(topology, collect=[out, left], feed=[left, right])
    for at in range(0, 300, 5):
        sim.send(right, [["other", at]])
        sim.send(left, [["k", at]])
    assert len(sim.take(left)) == 60
    assert [tup.n for tup in sim.finish()[out]] == [10] * 6


def test_a_fused_aggregate_keeps_values_as_they_were():
    def prefixes(tup):
        seen = []
        for letter in "abc":
            seen.append(letter)
            yield seen

    topology, source = numbers(1)
    out = source.flat_map(prefixes, outputs="x").aggregate(all=agg.collect("x"))
    assert simulate(topology, collect=[out])[out] == [([["a"], ["a", "b"], ["a", "b", "c"]],)]


def test_a_fused_step_may_keep_the_tuples_that_it_is_given():
    kept = []
    topology = Topology("test")
    source = topology.spout("in", ListSpout([[1], [2], [3]], fields=["n"]))
    doubled = source.map(lambda tup: 2 * tup.n, outputs="n")
    sums = doubled.map(lambda tup: kept.append(tup) or sum(t.n for t in kept), outputs="n")
    assert [tup.n for tup in simulate(topology, collect=[sums])[sums]] == [2, 6, 12]


def test_a_window_that_cannot_be_merged_is_a_dead_letter():
    topology = Topology("test")
    rows = ListSpout([[1, 0], ["n/a", 1], [2, 5]], fields=["v", "at"])
    out = topology.spout("s", rows, event_time="at").window(Sliding(2, 1)).aggregate(x=agg.max("v"))
    result = simulate(topology, collect=[out, out.errors])
    assert [tup.x for tup in result[out]] == [1, "n/a", 2, 2] and len(result[out.errors]) == 1


def test_a_partial_aggregate_keeps_no_value_that_its_spout_may_change():
    class Reusing(ListSpout):
        box = None

        def emit(self, values):
            self.box = self.box or [0]
            self.box[0] = values[0]
            super().emit([self.box])

    topology = Topology("reuse")
    source = topology.spout("source", Reusing([[2], [1], [3], [2]], fields=["n"]))
    both = source.aggregate(least=agg.min("n"), most=agg.max("n"))
    assert "a partial aggregate" in topology.describe()
    assert simulate(topology, collect=[both])[both] == [([1], [3])]
