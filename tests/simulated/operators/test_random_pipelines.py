"""Random fluent pipelines give the rows, and each key's order, of one task with no fusion."""

import math
import random
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pytest
from seeds import SEED_COUNT

from rainband.actors import Faults, simulate
from rainband.topology import Counted, ListSpout, Sliding, StatefulBolt, Topology, agg
from rainband.topology.plan import routing

SEEDS = range(SEED_COUNT)
FIELDS = ["k", "at", "v"]
# Six keys, each with the spellings that are equal to it.
KEYS = [
    lambda: [None],
    lambda: [float("nan"), Decimal("NaN"), np.float32("nan")],
    lambda: [1, 1.0, True, np.int8(1)],
    lambda: [("a", float("nan")), ("a", Decimal("NaN"))],
    lambda: [np.datetime64("NaT"), np.datetime64("NaT", "s")],
    lambda: ["\ud83d"],
]
VALUES = [None, math.nan, np.uint8(200), np.int32(2**31 - 1), 2**70, -3, 0]


def spelled(value):
    """Gives equal values one spelling, without the engine's help."""
    if isinstance(value, tuple | list):
        return tuple(map(spelled, value))
    if isinstance(value, np.datetime64):
        return "NaT"
    if isinstance(value, float | Decimal | np.number | int):
        return "NaN" if value != value else int(value)
    return str(value)


class Numbered(StatefulBolt):
    """Gives each tuple a value that depends on the order of all its key's tuples before it."""

    outputs = FIELDS

    def process(self, tup):
        key = spelled(tup.k)
        self.state[key] = (self.state.get(key, 0) * 31 + tup.at) % 1009
        self.emit([tup.k, tup.at, self.state[key]])


def build(seed, *, plain):
    """Returns a topology, what to collect, and whether each key's order is promised."""
    rng, topology = random.Random(seed), Topology("random", checkpoint_interval=0.01)

    def tasks(*choices):
        chosen = rng.choice(choices)
        return 1 if plain else chosen

    # Row i has key i % 6, so one task of the spout reads all of a key.
    rows = [[rng.choice(KEYS[at % 6]()), at, rng.choice(VALUES)] for at in range(300)]
    stream = topology.spout("rows", ListSpout(rows, fields=FIELDS), tasks=tasks(1, 2, 3))
    streams, keyed, ordered = [], False, True
    for number in range(rng.randint(2, 6)):
        kind = rng.choice(["map", "filter", "flat_map", "bolt", "counted", "union"])
        sized = rng.random() < (0.5 if keyed else 0.15)
        count = tasks(2, 3, 4) if sized else None
        if kind in ("bolt", "counted") and ordered:
            keyed, count = True, tasks(1, 2, 3)
            if kind == "bolt":
                stream = topology.bolt(f"b{number}", Numbered(), inputs=stream.by("k"), tasks=count)
            else:
                window = stream.by("k").window(Counted(rng.choice([2, 12]), 1))
                stream = window.aggregate(at=agg.last("at"), v=agg.max("v"), tasks=count)
                streams.append(stream)
                stream = stream.map(lambda t: (t.k, t.at, t.v), outputs=FIELDS)
        elif kind == "union":
            odd, even = (
                stream.filter(lambda t: t.at // 6 % 2),
                stream.filter(lambda t: t.at // 6 % 2 == 0),
            )
            streams += [odd, even]
            stream, ordered = odd.union(even, tasks=count), False
        elif kind == "filter":
            stream = stream.filter(lambda t: t.at % 7, tasks=count)
        elif kind == "flat_map":
            stream = stream.flat_map(lambda t: [t] * (t.at % 5 % 3), outputs=FIELDS, tasks=count)
        else:
            stream = stream.map(lambda t: (t.k, t.at + 6, t.v), outputs=FIELDS, tasks=count)
        ordered &= keyed or not sized
        streams.append(stream)
    small = stream.filter(lambda t: t.v != 2**70)
    aggregates = {name: getattr(agg, name)("v") for name in ["sum", "min", "max", "count_distinct"]}
    keys = rng.choice([["k"], ["k", "v"]])
    totals = small.by(*keys).aggregate(**aggregates, top=agg.top("v", 3), tasks=tasks(1, 2, 3))
    # A step whose errors are read is neither fused nor split.
    errors = [one.errors for one in [*streams, small, totals]] if plain else []
    return topology, [rng.choice([stream, totals]), *errors], ordered


def by_key(seed, *, plain):
    topology, collect, ordered = build(seed, plain=plain)
    faults = Faults(crashes=1, delays=2, spacing=20) if not plain and seed % 2 else None
    result = simulate(topology, collect=collect, faults=faults, seed=seed)
    assert not any(result[errors] for errors in collect[1:])
    found = defaultdict(list)
    for row in result[collect[0]]:
        found[spelled(row.k)].append(repr([spelled(row[f]) for f in row._fields]))
    in_order = ordered and "sum" not in collect[0].fields
    return {key: rows if in_order else sorted(rows) for key, rows in found.items()}


@pytest.mark.slow
@pytest.mark.timeout(60 + 2 * len(SEEDS))
def test_tasks_and_fusion_change_no_row_and_no_keys_order():
    for seed in SEEDS:
        assert by_key(seed, plain=False) == by_key(seed, plain=True), f"seed {seed}"


def test_the_check_catches_steps_that_shuffle_unasked(monkeypatch):
    monkeypatch.setattr(routing, "route", lambda graph, code: graph)
    assert any(by_key(seed, plain=False) != by_key(seed, plain=True) for seed in range(40))


@pytest.mark.parametrize("window", [Counted(40, 3), Counted(20, 1), Sliding(40, 3), Sliding(64, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_windows_that_overlap_much_hold_the_tuples_that_they_cover(window, seed):
    rng, topology = random.Random(seed), Topology("overlap", checkpoint_interval=0.01)
    times = sorted(rng.sample(range(1000, 1400), 150) + rng.sample(range(2000, 3000), 10))
    if isinstance(window, Counted):
        starts = range(0, len(times), window.every)
        expected = [times[start : start + window.size] for start in starts]
    else:
        starts = range(0, 3000, window.every)
        expected = [[at for at in times if start <= at < start + window.size] for start in starts]
        times.sort(key=lambda at: at + rng.uniform(0, 50))
    spout = ListSpout([[at] for at in times], fields=["at"])
    rows = topology.spout("rows", spout, event_time="at", lag=50)
    out = rows.window(window).aggregate(
        all=agg.collect("at"), sum=agg.sum("at"), top=agg.top("at", 4)
    )
    found = simulate(topology, collect=[out], faults=Faults(crashes=2, spacing=10), seed=seed)[out]
    assert [(sorted(row.all), row.sum, row.top) for row in found] == [
        (covered, sum(covered), covered[::-1][:4]) for covered in expected if covered
    ]
