"""Every kind of fluent state, for the checkpoints in the folders N-fluent. They never change.

To keep a new format's: python tests/formats/fluent.py tests/formats/N-fluent
"""

import math
import sys

from rainband.actors import simulate
from rainband.topology import Counted, ListSpout, Session, Sliding, Topology, Tumbling, agg

ROWS = [[key, at, at * 7 % 5] for at, key in enumerate(["a", None, math.nan, 4] * 3)]
FIRST_RUN = 8


class Interrupted(ListSpout):
    def next_tuple(self):
        if self.positions()[0][0] < FIRST_RUN:
            super().next_tuple()


def build(spout, tasks, location=None):
    """No window closes before the end of input, so the last run emits every result."""
    topology = Topology("fluent", checkpoints=location)
    rows = topology.spout("rows", spout(ROWS, fields=["key", "at", "n"]), event_time="at", lag=99)
    names = ["count", "sum", "mean", "min", "max", "first", "last", "collect", "count_distinct"]
    every = {name: getattr(agg, name)("n") for name in names} | {"top": agg.top("at", 2, by="n")}
    keyed = rows.by("key")
    steps = [keyed.aggregate(name="totals", tasks=tasks, **every)]
    for window in Tumbling(5), Sliding(6, 2), Session(5), Counted(3):
        name = type(window).__name__
        steps.append(keyed.window(window).aggregate(name=name, tasks=tasks, **every))
    listed = keyed.window(Tumbling(99))
    steps.append(listed.apply(lambda w: [t.at for t in w], outputs="at", name="apply", tasks=tasks))
    other = rows.filter(lambda tup: tup.at >= FIRST_RUN)
    steps.append(rows.join(other, on="n", within=5, how="outer", name="join", tasks=tasks))
    return topology, steps


if __name__ == "__main__":
    try:
        simulate(build(Interrupted, 2, sys.argv[1])[0], timeout=2.5)
    except TimeoutError:
        print("saved")
