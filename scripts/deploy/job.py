"""The topology of rayjob.yaml: made-up readings, a costly step that sizes itself, and totals."""

import hashlib
import os

from rainband.topology import Auto, Spout, Topology, agg
from rainband.topology.connectors import PrintSink

RATE = 100  # readings a second


class Readings(Spout):
    outputs = ["sensor", "value"]

    def open(self):
        self.next = int(self.now() * RATE)

    def backlog(self):
        return int(self.now() * RATE) - self.next

    def next_tuple(self):
        if self.backlog() > 0:
            self.emit([self.next % 10, self.next])
            self.next += 1

    def positions(self):
        return {0: self.next}

    def seek(self, positions):
        self.next = positions[0]


def score(tup):
    return hashlib.pbkdf2_hmac("sha256", str(tup.value).encode(), b"", 50_000)[0]


topology = Topology("readings", checkpoints=os.environ["CHECKPOINTS"])
scored = topology.spout("readings", Readings()).assign(score=score, tasks=Auto(1, 8), cpus=1)
totals = scored.by("sensor").aggregate(total=agg.sum("score"), every=10, name="totals")
totals.into(PrintSink())
