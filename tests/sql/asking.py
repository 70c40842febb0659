"""Runs one query over a few rows."""

from datetime import UTC, datetime, timedelta

from rainband.actors import simulate
from rainband.topology import ListSpout, Table, Topology

NOON = datetime(2025, 3, 14, 12, tzinfo=UTC)


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def stream(topology, name, rows, **settings):
    """Adds a spout of dicts. A field `t` is its event time, unless `event_time` says otherwise."""
    settings.setdefault("event_time", "t" if "t" in rows[0] else None)
    return topology.spout(name, ListSpout(rows), **settings)


def built(query, functions=(), settings=None, **tables):
    topology = Topology("asking")
    streams = {
        name: stream(topology, name, rows, **settings or {}) for name, rows in tables.items()
    }
    return topology, topology.sql(query, functions=functions, **streams)


def rows_of(result, made):
    return list(map(tuple, result.table(made) if isinstance(made, Table) else result[made]))


def answer(query, functions=(), settings=None, **tables):
    topology, made = built(query, functions, settings, **tables)
    return rows_of(simulate(topology, collect=[made]), made)


def answer_and_letters(query, functions=(), **tables):
    topology, made = built(query, functions, **tables)
    result = simulate(topology, collect=[made, made.errors])
    return rows_of(result, made), result[made.errors]
