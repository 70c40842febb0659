"""The state of tables and of the operators that hold tuples, for the folders N-tables.

To keep a new format's: python tests/formats/tables.py tests/formats/N-tables
"""

import sys
from decimal import Decimal

from rainband.actors import simulate
from rainband.topology import Calendar, ListSpout, Session, Sliding, Topology, agg

FIRST_RUN = 1100  # enough for a quantile to become a sketch
ROWS = [[n % 24, n % 3, n - n % 5 * 4, n % 7 / 2, n % 11 == 0, n] for n in range(FIRST_RUN + 12)]


class Interrupted(ListSpout):
    def next_tuple(self):
        if self.positions()[0][0] < FIRST_RUN:
            super().next_tuple()


def is_new(row):
    """Whether the last run emits a row: it comes from a later tuple, or has all of them."""
    return getattr(row, "n", FIRST_RUN) >= FIRST_RUN


def build(spout, tasks, location=None):
    topology = Topology("tables", checkpoints=location)
    fields = ["id", "group", "at", "v", "gone", "n"]
    rows = topology.spout("rows", spout(ROWS, fields=fields), event_time="at", lag=10)
    rows = rows.assign(money=lambda row: Decimal(row.n) / 100)
    table = rows.to_table("id", deleted="gone", name="table", tasks=tasks)
    names = ["count", "sum", "mean", "min", "last", "top", "count_distinct", "stddev"]
    every = {name: getattr(agg, name)("v") for name in names}
    every |= {"q": agg.quantile("v", 0.5), "money": agg.sum("money").where(lambda row: row.n % 2)}
    latest = {"n": agg.max("n"), "count": agg.count(), "tasks": tasks}
    keyed, framed = rows.by("group"), {f"_{name}_": one for name, one in every.items()}
    totals = table.by("group").aggregate(**every, name="totals", tasks=tasks)
    return topology, [
        totals,
        table.by("group").top(2, by="n", name="top", tasks=tasks),
        keyed.top(2, by="n", name="best", tasks=tasks),
        table.join(totals, on="group", name="join", tasks=tasks),
        rows.join_asof(table, on="id", name="asof", tasks=tasks).select("n", "n_right"),
        rows.lookup(rows.select("id", last="n"), on="id", name="lookup", tasks=tasks),
        rows.distinct("id", within=30, name="distinct", tasks=tasks),
        keyed.in_order(name="ordered", tasks=tasks),
        keyed.rolling(within=9).aggregate(**framed, name="rolling", tasks=tasks),
        keyed.window(Sliding(8, 4), 5).aggregate(**latest, name="sliding"),
        keyed.window(Session(9), 5).aggregate(**latest, name="sessions"),
        keyed.window(Calendar("day", tz="Asia/Tokyo"), 0).aggregate(**latest, name="days"),
        keyed.aggregate(n=agg.max("n"), all=agg.count_distinct("at"), name="integers"),
        rows.aggregate(q=agg.quantile("v", 0.5), ids=agg.approx_distinct("id"), name="sketches"),
    ]


if __name__ == "__main__":
    try:
        simulate(build(Interrupted, 2, sys.argv[1])[0], timeout=2.5)
    except TimeoutError:
        print("saved")
