"""How much a stateless query adds to a row's way from a spout to a bolt, at a low rate."""

import statistics
import time

from rainband.actors import LocalCluster, run
from rainband.topology import Bolt, Spout, Topology

RATE, SECONDS, ROUNDS = 1000, 5, 3
MOST_ADDED = 2.0  # ms
QUERY = "SELECT sent, n * 2 + 1 AS n, upper(word) AS word FROM rows WHERE n % 10 <> 0"


class Paced(Spout):
    outputs = ["sent", "n", "word"]

    def output_types(self):
        return {"sent": float, "n": int, "word": str}

    def open(self):
        self.n, self.began = 0, None

    def next_tuple(self):
        self.began = self.began or time.monotonic()
        time.sleep(max(self.began + self.n / RATE - time.monotonic(), 0))
        self.emit([time.monotonic(), self.n, "rain"])
        self.n += 1
        if self.n == RATE * SECONDS:
            self.end()

    def positions(self):
        return {"n": self.n}

    def seek(self, positions):
        self.n = positions.get("n", 0)


class Clocked(Bolt):
    outputs = ["rows", "median"]

    def open(self):
        self.delays = []

    def process(self, tup):
        self.delays.append(time.monotonic() - tup.sent)

    def finish(self):
        self.emit([len(self.delays), statistics.median(self.delays[RATE:])])


def median_delay(with_query):
    topology = Topology("delay", guarantee="exactly_once")
    rows = topology.spout("rows", Paced())
    clocked = (topology.sql(QUERY, rows=rows) if with_query else rows).into(Clocked())
    ((count, median),) = run(topology, collect=[clocked])[clocked]
    if count != RATE * SECONDS * (9 if with_query else 10) // 10:
        raise SystemExit(f"{count} rows came through")
    return median * 1000


def race(options):
    """At 1,000 rows a second: the median ms from an emit to the next bolt"""
    with LocalCluster():
        rounds = [(median_delay(False), median_delay(True)) for _ in range(ROUNDS)]
    bare, queried = map(statistics.median, zip(*rounds, strict=True))
    print(f"  with no query {bare:.2f}, with one {queried:.2f}; it adds {queried - bare:.2f}")
    return [f"under {MOST_ADDED:g} ms added"] * (queried - bare >= MOST_ADDED)
