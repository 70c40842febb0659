"""A spout's task that wakes behind the next step's watermark, with tuples that are not `_late`."""

import random
from itertools import pairwise

import pytest
from faulted import simulate_faults
from seeds import SEED_COUNT

from rainband.actors import Faults
from rainband.topology import Session, Spout, Table, Topology, Tumbling, agg

pytestmark = pytest.mark.slow

PARTITIONS, ROWS = 4, 120
SEEDS = range(max(SEED_COUNT // 20, 1))


def bursts(rng):
    """Yields a partition's rows, each with the pause after it."""
    at = 0
    for _ in range(ROWS):
        at += rng.choice([0, 1, 1, 2, 9])
        yield [rng.choice("abc"), at - rng.choice([0, 0, 1, 3])], rng.choice([0.001] * 15 + [2])


class Bursts(Spout):
    outputs = ["key", "at"]

    def __init__(self, rng):
        self.rows = [list(bursts(rng)) for _ in range(PARTITIONS)]

    def open(self):
        self.read = dict.fromkeys(range(self.task.index, PARTITIONS, self.task.count), 0)
        self.quiet_until = dict.fromkeys(self.read, 0)

    def next_tuple(self):
        left = [partition for partition, count in self.read.items() if count < ROWS]
        for partition in left:
            if self.now() >= self.quiet_until[partition]:
                row, pause = self.rows[partition][self.read[partition]]
                self.emit(row, partition=partition)
                self.read[partition] += 1
                self.quiet_until[partition] = self.now() + pause
        if not left:
            self.end()

    def positions(self):
        return self.read

    def seek(self, positions):
        self.read = {partition: positions.get(partition, 0) for partition in self.read}


def run(seed, add_step):
    """Returns each key's results in order, and how many tuples the step took."""
    rng = random.Random(seed)
    topology = Topology("test", guarantee="exactly_once", checkpoint_interval=0.5)
    timing = {"event_time": "at", "lag": 1, "idle_after": 0.5}
    source = topology.spout("source", Bursts(rng), tasks=rng.randint(2, PARTITIONS), **timing)
    step = add_step(source.by("key"))
    faults = Faults(crashes=2, spacing=200)
    result = simulate_faults(topology, collect=[step, step["late"]], seed=seed, faults=faults)
    assert not all(tup._late for tup in result[step["late"]]), "no task woke behind the watermark"
    rows = result.table(step) if isinstance(step, Table) else result[step]
    by_key = [[row for row in rows if row.key == key] for key in "abc"]
    return by_key, PARTITIONS * ROWS - len(result[step["late"]])


@pytest.mark.parametrize("lateness", [None, 0, 5])
@pytest.mark.parametrize("window", [Tumbling(10), Session(3)], ids=["tumbling", "session"])
def test_no_window_opens_again_and_each_tuple_counts_or_is_late(window, lateness):
    for seed in SEEDS:
        by_key, taken = run(seed, lambda by: by.window(window, lateness).aggregate(n=agg.count()))
        assert sum(row.n for rows in by_key for row in rows) == taken
        for rows in by_key:
            bounds = sorted((row.window_start, row.window_end) for row in rows)
            assert all(earlier[1] <= later[0] for earlier, later in pairwise(bounds))


@pytest.mark.parametrize(
    "add_step",
    [lambda by: by.in_order(), lambda by: by.rolling(rows=3).aggregate(n=agg.count())],
    ids=["in_order", "rolling"],
)
def test_tuples_stay_in_order_or_are_late(add_step):
    for seed in SEEDS:
        by_key, taken = run(seed, add_step)
        assert sum(map(len, by_key)) == taken
        assert all(one.at <= after.at for rows in by_key for one, after in pairwise(rows))
