"""A spout whose outputs are a table."""

import random
from collections import Counter

import pytest
from faulted import simulate_faults

from rainband.actors import Faults, Simulation, simulate
from rainband.topology import (
    ListSpout,
    Spout,
    Table,
    TableFields,
    Topology,
    TopologyError,
    TopologyFailed,
    agg,
)
from rainband.topology.connectors import ChainSpout


class Log(Spout):
    """Its first task emits changes of (op, values, options)."""

    outputs = TableFields(["id", "group", "big"], "id")

    def __init__(self, changes):
        self.changes = changes

    def open(self):
        self.at = 0

    def next_tuple(self):
        if self.task.index or self.at == len(self.changes):
            return self.end()
        op, values, *options = self.changes[self.at]
        self.at += 1
        if op == "bad":
            self.reject(values, ValueError("it is torn"))
        else:
            self.emit_change(op, values, **dict(*options))
        self.sleep(0.002)

    def positions(self):
        return {} if self.task.index else {0: self.at}

    def seek(self, positions):
        self.at = positions.get(0, 0)


def table_of(changes, tasks=1, **settings):
    topology = Topology("test", **settings)
    return topology, topology.spout("log", Log(changes), tasks=tasks)


def changes_of(changes):
    topology, table = table_of(changes)
    return [(*tup, tup._deleted) for tup in simulate(topology, collect=[table])[table]]


@pytest.mark.parametrize(("seed", "tasks", "memory"), [(1, 1, None), (2, 3, None), (3, 2, 2000)])
def test_random_changes_fold_to_the_rows_through_faults(seed, tasks, memory):
    rng, changes, rows = random.Random(seed), [], {}
    for n in range(300):
        id, group, chance = rng.randrange(30), rng.randrange(3), rng.random()
        if n in (90, 200):
            changes.append(("truncate", [None] * 3))
            rows.clear()
        elif chance < 0.2:
            changes.append(("delete", [id, None, None]))
            rows.pop(id, None)
        elif chance < 0.6 and id in rows:
            changes.append(("upsert", [id, group, None], {"unchanged": ["big"]}))
            rows[id] = id, group, rows[id][2]
        else:
            changes.append(("upsert", [id, group, n]))
            rows[id] = id, group, n
    topology, table = table_of(changes, tasks, checkpoint_interval=0.05, state_memory=memory)
    counts = table.by("group").aggregate(n=agg.count())
    faults = Faults(crashes=3, spacing=100)
    result = simulate_faults(topology, faults=faults, collect=[table, counts], seed=seed)
    assert isinstance(table, Table) and table.key == ("id",)
    assert sorted(map(tuple, result.table(table))) == sorted(rows.values())
    assert dict(map(tuple, result.table(counts))) == Counter(row[1] for row in rows.values())


def test_a_truncate_with_a_version_is_ordered_by_that_and_not_by_arrival():
    versions = [("upsert", 1, 10), ("upsert", 2, 30), ("truncate", None, 20), ("upsert", 3, 15)]
    found = changes_of([(op, [id, 0, 0], {"version": version}) for op, id, version in versions])
    assert found == [(1, 0, 0, False), (2, 0, 0, False), (1, 0, 0, True)]


def test_a_row_that_moves_takes_its_unchanged_values_along():
    moved = ("upsert", [2, 0, None], {"unchanged": ["big"], "old_key": [1]})
    assert changes_of([("upsert", [1, 0, "long"]), moved])[1] == (2, 0, "long", False)


def test_only_an_upsert_that_changes_nothing_is_left_out():
    found = changes_of([("upsert", [1, 0, big]) for big in ({"a": 1}, {"a": 1}, {"a": True})])
    assert repr([row[2] for row in found]) == "[{'a': 1}, {'a': True}]"


def test_the_tables_errors_are_those_of_both_steps():
    changes = [("bad", "?"), ("upsert", [1, 0, None], {"unchanged": ["big"]})]
    topology, table = table_of(changes, 2)
    letters = simulate(topology, collect=[table.errors])[table.errors]
    found = sorted((letter.component, letter.error_type) for letter in letters)
    assert found == [("log", "ValueError"), ("log/table", "LookupError")]
    with pytest.raises(TopologyFailed, match=r"'log' \(task 0\): .*it is torn"):
        simulate(topology)


def test_a_test_can_feed_rows_and_query_them():
    topology, table = table_of([])
    with Simulation(topology, feed=["log"]) as sim:
        sim.send("log", [[1, 2, 3]])
        assert sim.query(table, 1)._asdict() == {"id": 1, "group": 2, "big": 3}


def test_a_chain_refuses_it():
    with pytest.raises(TopologyError, match="reads a table cannot be part of a chain"):
        ChainSpout(ListSpout([], fields=["id", "group", "big"]), Log([]))
