"""ChainSpout, in the simulator."""

import random
from collections import Counter

import pytest
from faulted import simulate_faults
from parts import Count, Do, Staged, values
from seeds import SEED_COUNT
from stepping import Stepped

from rainband.actors import Faults, Simulation, simulate
from rainband.actors.control import requests
from rainband.actors.control.events import Ask
from rainband.topology import (
    ChainSpout,
    ListSpout,
    Spout,
    Topology,
    TopologyError,
    TopologyFailed,
    Tumbling,
    agg,
    connectors,
)
from rainband.topology.connectors import CsvSpout, JsonLinesSpout

SEEDS = SEED_COUNT


class Shards(Spout):
    """Reads lists of times. Shards of the same number have the same name in every such spout."""

    outputs = ["at"]

    def __init__(self, *shards, marks=True, pace=0.004):
        self.shards, self.marks, self.pace = shards, marks, pace

    def open(self):
        self.seek({})

    def seek(self, positions):
        mine = range(self.task.index, len(self.shards), self.task.count)
        self.next = {shard: positions.get(shard, 0) for shard in mine}

    def positions(self):
        return self.next

    def next_tuple(self):
        unread = [shard for shard, at in self.next.items() if at < len(self.shards[shard])]
        for shard in self.next if self.marks else ():
            self.mark_partition(shard, "behind" if shard in unread else "ended")
        if not unread:
            return None if self.marks and self.idles_once() else self.end()
        self.sleep(self.pace)
        self.emit([self.shards[unread[-1]][self.next[unread[-1]]]], partition=unread[-1])
        self.next[unread[-1]] += 1
        return None

    def idles_once(self):
        """Lets some time pass with all its partitions ended, before it says that it has."""
        self.ending = getattr(self, "ending", self.now() + 0.05)
        return self.now() < self.ending


class Log(Spout):
    """A server's log, which the test adds to. The spout starts at its end."""

    outputs = ["at"]
    rows, calls = [], []

    def __init__(self):
        self.rows.clear()
        self.calls.clear()

    def open(self):
        self.at = len(self.rows)
        self.calls.append("open")

    def close(self):
        self.calls.append("close")

    def positions(self):
        return {"log": self.at} if self.task.index == 0 else {}

    def seek(self, positions):
        self.at = positions.get("log", self.at)

    def next_tuple(self):
        if self.task.index:
            self.mark_partition(None, "ended")
        elif self.at < len(self.rows):
            self.calls.append("emit")
            self.emit([self.rows[self.at]])
            self.at += 1


def listed(numbers):
    return ListSpout([[n] for n in numbers], fields=["at"])


def crash(world, step, index=0):
    world.crash(world.process(step, index).life)


def random_spout(rng, folder, start):
    """Returns a spout with times from `start` up to 100 later, and those times."""
    shards = [
        sorted(rng.choices(range(start, start + 100), k=rng.choice([0, 3, 20, 60])))
        for _ in range(rng.randint(1, 4))
    ]
    times, kind = sorted(time for shard in shards for time in shard), rng.randrange(5)
    if kind == 0:
        return listed(times), times
    if kind == 1:
        for number, shard in enumerate(shards):
            (folder / f"{start}-{number}.csv").write_text("\n".join(map(str, ["at", *shard])))
        return CsvSpout(folder / f"{start}-*.csv", fields={"at": int}), times
    return Shards(*shards, marks=kind > 2), times


def windows(chain, seed, tasks, location=None):
    """Counts the tuples in each window, and how often each window was emitted."""
    topology = Topology("test", checkpoints=location, checkpoint_interval=0.03, max_restarts=50)
    source = topology.spout("in", chain, tasks=tasks, event_time="at" if seed % 3 else None)
    timed = source if seed % 3 else source.with_time("at", name="timed")
    counts = timed.window(Tumbling(10)).aggregate(n=agg.count(), name="count")
    by_start = counts.map(lambda w: (w.window_start.timestamp(), w.n), outputs=["start", "n"])
    return topology, by_start.by("start").aggregate(n=agg.sum("n"), times=agg.count(), name="all")


def random_chain(rng, folder):
    parts = [random_spout(rng, folder, start) for start in range(0, rng.choice([200, 300]), 100)]
    (a, *rest), times = [spout for spout, _ in parts], [t for _, own in parts for t in own]
    if len(rest) == 1:
        chain = ChainSpout(a, *rest)
    elif rng.random() < 0.5:
        chain = ChainSpout(a, ChainSpout(*rest))
    else:
        chain = ChainSpout(ChainSpout(a, rest[0]), rest[1])
    return chain, sorted((start, n, 1) for start, n in Counter(t - t % 10 for t in times).items())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_windows_are_right_through_crashes_rebalances_and_resumes(tmp_path, seed):
    rng = random.Random(seed)
    (chain, expected), sink = random_chain(rng, tmp_path), Staged()
    for run in range(3):
        topology, totals = windows(chain, seed, rng.randint(1, 3), tmp_path / "saved")
        totals.into(sink, name="out")
        with Stepped(topology) as world:
            for number in range(3):
                status = world.advance(rng.uniform(0.03, 0.2))
                if status.state != "running":
                    continue
                if rng.random() < 0.5:
                    crash(world, "in")
                else:
                    world.handle(Ask(number, requests.rebalance({"in": rng.randint(1, 3)})))
            status = world.advance(60 if run == 2 else 0.1)
            while status.state in ("stopping", "draining"):
                status = world.advance(1)
            assert not any(counts.late for counts in status.counts.values())
            if status.is_over:
                break
    assert status.state == "finished", status.failure
    assert sorted(Staged.visible) == expected


@pytest.mark.parametrize("seed", range(SEEDS // 10))
def test_windows_are_right_through_faults(seed):
    first = Shards(range(5), range(0, 100, 2), range(50), marks=seed % 2)
    then = Shards(range(150, 200), range(100, 200, 3), range(100, 110), marks=seed % 2)
    topology, totals = windows(ChainSpout(first, then), seed, 2 + seed % 2)
    faults = Faults(crashes=4, drops=1, store_failures=1, spacing=25)
    result = simulate_faults(topology, collect=[totals], seed=seed, faults=faults)
    counts = Counter(t - t % 10 for shard in (*first.shards, *then.shards) for t in shard)
    assert sorted(result[totals]) == sorted((start, n, 1) for start, n in counts.items())


@pytest.mark.parametrize("seed", range(SEEDS // 20))
def test_nothing_is_lost_under_tuple_trees(seed):
    topology = Topology("test", max_restarts=50)
    chain = ChainSpout(Shards(range(10), range(10, 100)), Shards(range(100, 150), range(150, 200)))
    source = topology.spout("in", chain, tasks=2)
    faults = Faults(crashes=4, spacing=40)
    result = simulate_faults(topology, collect=[source], seed=seed, faults=faults)
    assert set(values(result, source)) == set(range(200))


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize("first", [listed(range(30)), Shards(range(30), range(5), marks=False)])
def test_the_watermark_moves_on_with_the_last_spout_and_with_idleness(first, later):
    topology, timing = Topology("test"), {"idle_after": 5, "advance_when_idle": True}
    own = {} if later else {"event_time": "at", **timing}
    source = topology.spout("in", ChainSpout(first, Log()), tasks=2, **own)
    timed = source.with_time("at", **timing) if later else source
    counts = timed.window(Tumbling(100)).aggregate(n=agg.count())
    with Simulation(topology, collect=[counts]) as sim:
        sim.advance(1)
        sim.crash("in", 1)
        Log.rows.append(99)
        sim.advance(1)
        assert sim.take(counts) == []
        Log.rows.append(195)
        sim.advance(1)
        assert [window.n for window in sim.take(counts)] == [36 if type(first) is Shards else 31]
        sim.advance(8)
        assert [window.n for window in sim.take(counts)] == [1]


def test_windows_close_during_the_backfill():
    topology = Topology("test", checkpoint_interval=0.05)
    chain = ChainSpout(Shards(range(1000), marks=False), Shards(range(1000, 1010), marks=False))
    source = topology.spout("in", chain, event_time="at")
    counts = source.window(Tumbling(10)).aggregate(n=agg.count())
    with Stepped(topology, counts) as world:
        assert world.advance(1).counts["in"].emitted < 500
        assert len(world.collect.committed()[counts]) > 10


@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_the_latest_is_fixed_at_the_start_and_nothing_stays_open_meanwhile(tmp_path, guarantee):
    def build(tasks):
        topology = Topology("test", guarantee=guarantee, checkpoints=tmp_path)
        return topology, topology.spout("in", chain, tasks=tasks)

    chain, seen = ChainSpout(Shards(range(100), pace=0.05), Log()), []
    Log.rows.append(-1)
    topology, source = build(1)
    with Stepped(topology, source) as world:
        world.advance(0.5)
        assert Log.calls == ["open", "close"]
        Log.rows.append(100)
        crash(world, "in")
        assert world.advance(2).restarts["in"]
        assert Log.calls == ["open", "close"] * 2
        seen += world.collect.committed()[source]
    Log.rows.append(101)
    topology, source = build(2)
    with Stepped(topology, source) as world:
        world.advance(10)
        seen += world.collect.committed()[source]
    assert [at for (at,) in seen if not 0 <= at < 100] == [100, 101]


def test_the_last_spout_can_resume_alone_once_the_backfill_is_over(tmp_path):
    def run(spout, seconds):
        topology = Topology("test", guarantee="exactly_once", checkpoints=tmp_path / "saved")
        source = topology.spout("in", spout, tasks=2)
        with Stepped(topology, source) as world:
            status = world.advance(seconds)
            return status.failure or sorted(at for (at,) in world.collect.committed()[source])

    live = JsonLinesSpout(path := tmp_path / "live.jsonl", fields=["at"], follow=True)
    path.write_text('{"at": 100}\n')
    chain = ChainSpout(Shards(range(50), range(50, 100), pace=0.05), live)
    assert 0 < len(before := run(chain, 1.5)) < 100
    assert "a ChainSpout that has yet to reach its last spout" in run(live, 1)
    assert "chain of 2, and it is now a chain of 3" in run(ChainSpout(listed([]), chain), 1)
    assert sorted(before + run(chain, 5)) == list(range(101))
    with path.open("a") as file:
        file.write('{"at": 101}\n')
    assert run(live, 3) == [101]
    assert "are from a single spout" in run(chain, 1)


def test_a_chain_that_cannot_rewind_stays_open_through_a_rollback():
    class Asking(Spout):
        outputs = ["at"]

        def next_tuple(self):
            self.sleep(0.1)
            self.emit([len(self.task.tasks_of("count"))])

    topology = Topology("test")
    source = topology.spout("in", ChainSpout(listed([0] * 5), Asking()))
    topology.bolt("count", Count(), inputs=source.by("at"))
    with Stepped(topology, source) as world:
        world.advance(1)
        crash(world, "count")
        world.advance(2)
        world.handle(Ask(0, requests.rebalance({"count": 2})))
        assert world.advance(5).restarts["count"]
        seen = Counter(at for (at,) in world.collect.committed()[source])
    assert seen[0] == 5 and seen[1] and seen[2]


@pytest.mark.parametrize("tasks", [1, 3])
def test_a_lookup_waits_for_the_whole_chain_and_a_join_does_not_stall(tasks):
    topology = Topology("test", max_pending=8)
    chain = ChainSpout(Shards(range(0, 100, 2)), Shards(range(100, 150, 2), range(150, 200, 2)))
    even = topology.spout("even", chain, tasks=tasks, event_time="at").assign(
        half=lambda t: t.at / 2
    )
    every = topology.spout("every", listed(range(200)), event_time="at")
    looked_up = every.lookup(even.to_table("at"), on="at", how="inner")
    result = simulate(topology, collect=[looked_up], timeout=100)
    assert values(result, looked_up) == list(range(0, 200, 2))
    topology.remove(looked_up)
    joined = every.join_asof(even, on="at", how="inner")
    result = simulate(topology, collect=[joined], timeout=100)
    assert values(result, joined) == list(range(0, 200, 2))


class Noting(Spout):
    """Emits two tuples with ids, and notes its callbacks. It queues a failed tuple again."""

    outputs = ["at"]
    notes = []

    def __init__(self, name):
        self.name, self.notes[:] = name, []

    def note(self, *what):
        self.notes.append((self.name, *what))

    def open(self):
        self.due, self.done = [0, 1], False

    def next_tuple(self):
        if not self.due:
            self.done = True
            return self.end()
        self.set_problem(f"{self.name} is slow")
        self.sleep(0.5)
        return self.emit([f"{self.name}{self.due[0]}"], id=self.due.pop(0))

    def ack(self, id):
        self.note("ack", id)

    def fail(self, id):
        self.note("fail", id)
        self.due.append(id)

    def activate(self):
        self.note("activate")

    def backlog(self):
        return 7 if self.name == "a" else 9

    def close(self):
        self.note("close")


def test_each_spout_hears_of_its_own_tuples():
    def fail_once(bolt, tup):
        bolt.sleep(0.7)
        bolt.seen.append(tup.at)
        (bolt.fail if tup.at[1] == "1" and bolt.seen.count(tup.at) == 1 else bolt.ack)(tup)

    topology = Topology("test")
    source = topology.spout("in", ChainSpout(Noting("a"), Noting("b")))
    topology.bolt("out", Do(fail_once, auto_ack=False), inputs=source)
    with Stepped(topology, source) as world:
        seen = [world.advance(0.25) for _ in range(40)]
    assert seen[-1].state == "finished"
    assert {"a is slow", "b is slow"} <= {status.problems.get("in") for status in seen}
    assert {7, 9} <= {status.steps["in"].backlog for status in seen}
    for name in "ab":
        own = [note[1:] for note in Noting.notes if note[0] == name]
        assert own == [("activate",), ("ack", 0), ("fail", 1), ("ack", 1), ("close",)]


def test_the_engine_replays_for_a_spout_with_no_fail():
    class Numbered(ListSpout):
        def emit(self, values):
            super().emit(values, id=1)

    topology = Topology("test")
    source = topology.spout("in", ChainSpout(Noting("a"), Numbered([["b"]], fields=["at"])))

    def fail_once(bolt, tup):
        bolt.seen.append(tup.at)
        (bolt.fail if bolt.seen.count("b") == 1 and tup.at == "b" else bolt.ack)(tup)

    topology.bolt("out", Do(fail_once, auto_ack=False), inputs=source)
    assert values(simulate(topology, collect=[source]), source) == ["a0", "a1", "b", "b"]


class Committing(Shards):
    heard = []

    def committed(self, positions):
        self.heard.append((self.shards[0][0], positions[0]))

    def close(self):
        self.heard.append((self.shards[0][0], "closed"))


@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_a_spout_hears_its_own_commits_and_is_closed_after_its_last(guarantee):
    Committing.heard.clear()
    topology = Topology("test", guarantee=guarantee, checkpoint_interval=0.05)
    topology.spout("in", ChainSpout(Committing(range(50)), Committing(range(100, 200))))
    simulate(topology)
    located, *heard = Committing.heard
    turn = heard.index((0, "closed"))
    assert located == (100, "closed") and heard[turn - 1] == (0, 50)
    assert {spout for spout, _ in heard[:turn]} == {0} and len(heard) > turn + 3
    assert heard[-2:] == [(100, 100), (100, "closed")]


def test_fields_go_by_name_and_bad_records_are_dead_letters(tmp_path, execute):
    (tmp_path / "a.csv").write_text("x,y\n1,a\nbad,b\n")
    (tmp_path / "b.jsonl").write_text('{"x": 2, "y": "c"}\n{"x": "worse"}\n')
    files = ChainSpout(
        CsvSpout(tmp_path / "a.csv", fields={"x": int, "y": str}),
        JsonLinesSpout(tmp_path / "b.jsonl", fields={"y": str, "x": int}),
    )
    rows = ListSpout([["d", 3], {"x": 4, "y": "e"}], fields=["y", "x"])
    topology = Topology("test")
    source = topology.spout("in", chain := ChainSpout(files, ChainSpout(rows, rows)))
    result = execute(topology, source, source.errors)
    assert result[source] == [(1, "a"), (2, "c"), *[(3, "d"), (4, "e")] * 2]
    assert [error.record for error in result[source.errors]] == ["bad,b", '{"x": "worse"}']
    assert chain.on_driver_node and not ChainSpout(rows, rows).on_driver_node
    assert connectors.ChainSpout is ChainSpout


def test_the_last_spout_emits_straight_into_the_collector():
    class Telling(ListSpout):
        def next_tuple(self):
            self._rows = [[type(self.emit.__self__).__name__]] * 2
            super().next_tuple()

    topology = Topology("test")
    source = topology.spout("in", ChainSpout(listed([]), Telling([[0]] * 2, fields=["at"])))
    assert simulate(topology, collect=[source])[source][-1] == ("SpoutCollector",)


def test_each_spout_agrees_on_values_of_its_own():
    class Agreeing(Spout):
        outputs = ["at"]

        def __init__(self, value):
            self.value = value

        def next_tuple(self):
            self.emit([self.agree({-1: self.value, 2**64 - 1: self.value})])
            self.end()

    topology = Topology("test")
    source = topology.spout("in", ChainSpout(Agreeing(1), Agreeing(2)))
    agreed = [at for (at,) in simulate(topology, collect=[source])[source]]
    assert agreed == [{-1: n, 2**64 - 1: n} for n in (1, 2)]


def test_what_cannot_be_chained_is_refused():
    class Acked(ListSpout):
        def ack(self, id):
            pass

    for first, then, message in [
        (listed([]), ListSpout([], fields=["n"]), r"\['at'\] and the next has \['n'\]. Give both"),
        (listed([]), ListSpout([], fields={"odd": ["at"]}), "must have the same streams"),
        (listed([]), Log, r"'then' needs an instance"),
        ("a.csv", listed([]), "'first' must be a Spout, not str"),
        (Noting("a"), Acked([], fields=["at"]), r"Give Acked a fail\(\) too"),
    ]:
        with pytest.raises(TopologyError, match=message):
            ChainSpout(first, then)
    topology = Topology("test", guarantee="exactly_once")
    topology.spout("in", ChainSpout(listed([]), Noting("a")))
    with pytest.raises(TopologyError, match="'in' cannot rewind"):
        simulate(topology)


def test_a_later_spout_that_cannot_open_fails_the_run_at_its_start():
    class Unreachable(Log):
        def open(self):
            raise ConnectionError("no such host")

    topology = Topology("test")
    topology.spout("in", ChainSpout(Shards(range(10), pace=1000), Unreachable()))
    with pytest.raises(TopologyFailed, match="no such host"):
        simulate(topology, timeout=10)
