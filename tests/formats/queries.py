"""The state of SQL queries, for the folders N-sql.

To keep a new format's: python tests/formats/queries.py tests/formats/N-sql
"""

import sys

from rainband.actors import simulate
from rainband.topology import ListSpout, Topology

FIRST_RUN = 40
ROWS = [[n, n % 3, n % 7, 3 * n] for n in range(FIRST_RUN + 20)]
TEN, MINUTE = "INTERVAL '10 seconds'", "INTERVAL '1 minute'"
# Each one's first column is the greatest n that a row of its result comes from.
QUERIES = [
    "SELECT max(n), k, avg(v), count(DISTINCT v), sum(v * 2) FILTER (WHERE v > 2) FROM t GROUP BY k",
    f"SELECT max(n), k, sum(v) FROM hop(t, at, {TEN}, {MINUTE}) GROUP BY k, window_start",
    f"SELECT max(n), count(*) FROM session(t, at, {TEN}) GROUP BY k, window_start",
    "SELECT b.n, a.n FROM t a JOIN t b ON a.v = b.v AND b.at BETWEEN a.at AND a.at + 50",
    "SELECT greatest(a.n, b.n), a.n FROM t a JOIN t b ON a.v = b.k",
    "SELECT a.n, b.n FROM t a LEFT JOIN t b ON a.n = b.n + 30 WHERE b.n > 0",
    "SELECT n, lag(v, 2) OVER w, sum(v) OVER w FROM t WINDOW w AS (PARTITION BY k ORDER BY at)",
    "SELECT n, k, row_number() OVER (PARTITION BY k ORDER BY v, n DESC) AS r FROM t QUALIFY r < 4",
    "SELECT max(n) AS m, v FROM t GROUP BY v ORDER BY v, m DESC LIMIT 3",
    "SELECT DISTINCT n / 15 * 15 FROM t",
]


class Interrupted(ListSpout):
    def next_tuple(self):
        if self.positions()[0][0] < FIRST_RUN:
            super().next_tuple()


def build(spout, tasks, location=None):
    topology = Topology("queries", checkpoints=location)
    rows = topology.spout("rows", spout(ROWS, fields=["n", "k", "v", "at"]), event_time="at")
    made = [topology.sql(text, name=f"q{n}", tasks=tasks, t=rows) for n, text in enumerate(QUERIES)]
    return topology, made


if __name__ == "__main__":
    try:
        simulate(build(Interrupted, 2, sys.argv[1])[0], timeout=2.5)
    except TimeoutError:
        print("saved")
