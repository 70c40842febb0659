"""Tables of changes for the tests of sinks. A change is (op, *values)."""

import random

from databases import Paced

from rainband.topology import Bolt, ListSpout, TableFields, Topology

PUT, DELETE = "put", "delete"


class Apply(Bolt):
    """Passes on each change as it is, so a sink also meets deletes of rows that are not there."""

    def __init__(self, fields, key):
        self.outputs = TableFields(fields, key)

    def process(self, tup):
        (self.emit_delete if tup[0] == DELETE else self.emit)(tup[1:])


def table_of(changes, fields, key, *, spout=ListSpout, **settings):
    """A topology, and its table."""
    topology = Topology("test", **{"guarantee": "exactly_once"} | settings)
    source = topology.spout("source", spout(changes, fields=["op", *fields]))
    return topology, topology.bolt("table", Apply(fields, key), inputs=source)


def busy_table(seed, key, **settings):
    """A table of (a, b, n) with many changes to few keys, and the rows that it must end with."""
    rng, changes, rows = random.Random(seed), [], {}
    for n in range(300):
        # Keys go out of use, so a change that is lost or repeated early still shows at the end.
        row = {"a": rng.choice([None, n // 20, n // 20 + 1]), "b": rng.choice([None, "", "null"])}
        row["n"] = n
        found = tuple(row[name] for name in key)
        if rng.random() < 0.35 and n < 299:
            changes.append([DELETE, *(row[name] if name in key else None for name in row)])
            rows.pop(found, None)
        else:
            changes.append([PUT, *row.values()])
            rows[found] = tuple(row.values())
    settings = {"checkpoint_interval": 0.03, "max_restarts": 20} | settings
    topology, table = table_of(changes, ["a", "b", "n"], key, spout=Paced, **settings)
    return topology, table, sorted(rows.values(), key=lambda row: row[2])
