"""State under `state_memory` behaves as a dict does, and a checkpoint costs what has changed."""

import copy
import random
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import pytest
from faulted import simulate_faults
from keeping_keys import TINY
from seeds import SEED_COUNT
from squeezing import squeeze

from rainband.actors import Faults, Simulation, simulate
from rainband.actors.task.state.large import keeper
from rainband.topology import (
    ListSpout,
    LongList,
    StatefulBolt,
    Topology,
    TopologyError,
    TopologyFailed,
    Tumbling,
    agg,
)

SEEDS = SEED_COUNT // 4


@dataclass
class Box:
    items: list


def some_key(rng):
    n = rng.randrange(60)
    return rng.choice([n, float(n), n == 1, Decimal(n), str(n), (n, "a"), (float(n), "a"), None])


def items_of(value):
    return value.items if isinstance(value, Box) else value


def shown(value):
    return list(items_of(value)) if isinstance(value, Box | list | LongList) else value


def operate(state, seed, long_list):
    """Does one random thing to a mapping, and returns what that showed."""
    rng = random.Random(seed)
    key, other, kind = some_key(rng), some_key(rng), rng.randrange(100)
    items = range(seed, seed + rng.randrange(9))
    new = rng.choice([seed, "é" * (seed % 90), None, [*items], Box([*items]), long_list(items)])
    if kind < 25:
        state[key] = new
    elif kind < 35:
        return shown(state.setdefault(key, new))
    elif kind < 45:
        return shown(state.pop(key, "absent"))
    elif kind < 50 and key in state:
        state[other] = state.pop(key)
    elif kind < 80 and isinstance(found := items_of(state.get(key)), list | LongList):
        for _ in range(rng.choice([0, 60])):  # enough to pass the limit while `found` is held
            state.get(some_key(rng))
        found.insert(rng.randrange(-3, 9), seed)
        found.extend(items)
        del found[rng.randrange(4) : rng.randrange(6)]
    elif kind == 80:
        for value in map(items_of, state.values()):
            if isinstance(value, list | LongList):
                value.append(seed)
    elif kind == 81:
        return len(set(state)), sorted(repr(shown(value)) for _, value in state.items())
    elif kind == 82 and rng.random() < 0.1:
        state.clear()
    return key in state, len(state), shown(state.get(key, "absent"))


class Operate(StatefulBolt):
    outputs = ["seed", "seen"]

    def process(self, tup):
        self.emit([tup.seed, operate(self.state, tup.seed, LongList)])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_operations_show_what_a_dict_would(seed, monkeypatch):
    squeeze(monkeypatch)
    flushes, flush = [], keeper.Keeper._flush
    monkeypatch.setattr(
        keeper.Keeper, "_flush", lambda *args, **kw: flushes.append(kw) or flush(*args, **kw)
    )
    seeds, model = range(seed * 1000, seed * 1000 + 1000), {}
    expected = [(one, copy.deepcopy(operate(model, one, list))) for one in seeds]

    topology = Topology("test", state_memory=TINY // 2, checkpoint_interval=0.01, max_pending=50)
    source = topology.spout("source", ListSpout([[one] for one in seeds], fields=["seed"]))
    out = topology.bolt("operate", Operate(), inputs=source)
    result = simulate_faults(topology, collect=[out], seed=seed, faults=Faults(crashes=3))
    assert result[out] == expected
    assert any(options["spares_held"] for options in flushes)  # some were inside a callback


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_long_list_behaves_as_a_list(seed, monkeypatch):
    squeeze(monkeypatch)
    rng, paged, plain = random.Random(seed), LongList(), []
    for n in range(500):
        at, cut = rng.randint(-25, 25), slice(rng.randint(-25, 25), rng.choice([None, n % 9]))
        name, *args = rng.choice(
            [
                *[("append", n), ("extend", range(n % 7)), ("insert", at, n), ("pop", at)],
                *[("__setitem__", at, n), ("__getitem__", at), ("__getitem__", cut)],
                *[("__delitem__", at), ("__delitem__", cut), ("count", n % 7), ("reverse",)],
            ]
        )
        try:
            expected = getattr(plain, name)(*args)
        except IndexError:
            with pytest.raises(IndexError):
                getattr(paged, name)(*args)
        else:
            assert getattr(paged, name)(*args) == expected
        assert paged == plain and len(paged) == len(plain)


class Do(StatefulBolt):
    outputs = ["key"]

    def __init__(self, process, ttl=None):
        self.do, self.state_ttl = process, ttl

    def process(self, tup):
        self.do(self, tup)

    def on_timer(self, key, at, name):
        self.emit([(at, key, name)])


def fed(bolt, fields=("key",), memory=TINY, tasks=1, **timing):
    topology = Topology("test", state_memory=memory)
    source = topology.spout("source", ListSpout([], fields=fields), **timing)
    out = topology.bolt("bolt", bolt, inputs=source.by("key"), tasks=tasks)
    return Simulation(topology, collect=[out], feed=[source]), out


def written(sim, out, rows, spout="source"):
    """Returns the size of the files that are new in the checkpoint after these rows."""
    sim.take(out)
    before = sim._world.coordinator.checkpoints.manifest.sizes
    sim.send(spout, rows)
    sim.take(out)
    after = sim._world.coordinator.checkpoints.manifest.sizes
    return sum(size for name, size in after.items() if name not in before)


def test_timers_beyond_the_memory_run_in_order_through_a_crash_and_a_rescale():
    def process(bolt, tup):
        bolt.set_timer(tup.key, tup.due, name="a")
        bolt.set_timer(tup.key, 50_000, name="b")
        if tup.key % 3:
            bolt.cancel_timer(tup.key, name="b")

    sim, out = fed(Do(process), ["key", "at", "due"], tasks=2, event_time="at")
    dues = random.Random(0).sample(range(1, 10_000), 3000)
    with sim:
        sim.send("source", [[n % 2000, 0, due] for n, due in enumerate(dues)])  # some are moved
        sim.take(out)
        sim.crash("bolt")
        sim.watermark("source", 5000)
        early = [timer for (timer,) in sim.take(out)]
        sim.rebalance({"bolt": 1})
        late = [timer for (timer,) in sim.finish()[out]][-(2667 - len(early)) :]
    expected = [(due, n % 2000, "a") for n, due in enumerate(dues) if n >= 1000]
    assert sorted(early) == sorted(timer for timer in expected if timer[0] <= 5000)
    assert sorted(early + late) == sorted(expected + [(50_000, n, "b") for n in range(0, 2000, 3)])
    assert [at for at, *_ in late] == sorted(at for at, *_ in late)


def test_keys_on_the_disk_expire_from_their_last_use():
    sim, out = fed(Do(lambda bolt, tup: bolt.state.setdefault(tup.key, "x"), ttl=100))
    with sim:
        sim.send("source", [[n] for n in range(1000)])
        sim.advance(60)
        sim.send("source", [[n] for n in range(0, 1000, 2)])
        sim.take(out)
        sim.crash("bolt")
        sim.advance(60)
        assert sorted(sim.state("bolt")) == list(range(0, 1000, 2))
        sim.advance(60)
        assert not sim.state("bolt") and sim.status().checkpoints.bytes < 1000


def test_a_checkpoint_writes_the_keys_that_changed_whatever_the_size():
    def process(bolt, tup):
        found = bolt.state.setdefault(tup.key, [])
        found += ["x" * 50] * tup.more

    sizes = []
    for keys in (1000, 20_000):
        sim, out = fed(Do(process), ["key", "more"], memory=10**8)
        with sim:
            sim.send("source", [[n, 1] for n in range(keys)])
            assert written(sim, out, [[n, 0] for n in range(1000)]) < 500  # read, and unchanged
            sizes.append(written(sim, out, [[n, 1] for n in range(100)]))
            assert sim.status().checkpoints.bytes > 50 * keys
    assert 100 * 50 < sizes[0] < 100 * 150 and sizes[1] < 1.05 * sizes[0]


def test_a_fluent_step_saves_its_changes_unasked_once_it_is_large(monkeypatch):
    monkeypatch.setattr("rainband.actors.task.state.keyed.LARGE_BYTES", 100_000)
    topology = Topology("test")
    source = topology.spout("source", ListSpout([], fields=["key"]))
    out = source.by("key").aggregate(n=agg.count(), name="count")
    with Simulation(topology, collect=[out], feed=[source]) as sim:
        sim.send("source", [[f"key {n:020}"] for n in range(10_000)])
        written(sim, out, [["one"]])
        assert written(sim, out, [["one"]]) < 1000 and sim.status().checkpoints.bytes > 250_000
        sim.crash("count")
        assert sim.query("count", "one") == {"n": 2} and len(sim.finish()[out]) == 10_001


HOT = {
    "window": lambda rows, _: (
        rows.by("key").window(Tumbling(10**6)).apply(lambda *args: None, outputs=["n"])
    ),
    "collect": lambda rows, _: rows.by("key").aggregate(texts=agg.collect("text")),
    "join": lambda rows, other: rows.join(other, on="key", within=timedelta(days=9)),
    "endless join": lambda rows, other: rows.join(other, on="key"),
    "as-of join": lambda rows, other: other.join_asof(rows, on="key"),
}


@pytest.mark.parametrize("step", HOT)
def test_a_hot_key_s_long_value_is_not_written_whole_for_a_tuple(step):
    topology = Topology("test", state_memory=200_000)
    rows = topology.spout("source", ListSpout([], fields=["key", "at", "text"]), event_time="at")
    other = topology.spout("other", ListSpout([], fields=["key", "t"]), event_time="t")
    out = HOT[step](rows, other)
    with Simulation(topology, collect=[out], feed=[rows, other]) as sim:
        sim.send("source", [["hot", n / 1000, f"{n:050}"] for n in range(20_000)])
        assert written(sim, out, [["hot", 20, "one more"]]) < sim.status().checkpoints.bytes / 20
        assert sim.status().checkpoints.bytes > 20_000 * 50


def test_a_key_that_cannot_be_hashed_alike_everywhere_is_refused():
    topology = Topology("test", state_memory=TINY)
    source = topology.spout("source", ListSpout([[1]], fields=["key"]))
    topology.bolt("bolt", Do(lambda bolt, _: bolt.state.setdefault(object())), inputs=source)
    with pytest.raises(TopologyFailed, match="stored by its keys' hashes"):
        simulate(topology)


def test_a_value_that_cannot_be_pickled_is_named_and_no_tuple_is_blamed():
    topology = Topology("test", state_memory=TINY)
    source = topology.spout("source", ListSpout([[n] for n in range(999)], fields=["key"]))
    keep = Do(lambda bolt, tup: bolt.state.setdefault(tup.key, tup.key == 7 and (n for n in ())))
    topology.bolt("bolt", keep, inputs=source)
    with pytest.raises(TopologyFailed, match=r"self.state\[7\] cannot be pickled") as failed:
        simulate(topology)
    assert "The tuple" not in str(failed.value)


@pytest.mark.parametrize("memory", [0, -1, 1.5, "1 GB", True])
def test_state_memory_is_a_number_of_bytes(memory):
    with pytest.raises(TopologyError, match="state_memory"):
        Topology("test", state_memory=memory)
