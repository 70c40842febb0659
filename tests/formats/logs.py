"""Two logs whose time with_time takes, for the checkpoint in the folder 2-logs. It never changes.

To keep a new format's: python tests/formats/logs.py tests/formats/N-logs
"""

import sys

import numpy as np

from rainband.actors import simulate
from rainband.topology import Counted, Spout, Topology, Tumbling, agg

LOGS = {"new": range(100, 130), "old": range(30)}
FIRST_RUN = 15


class Logs(Spout):
    outputs = ["at", "key"]

    def __init__(self, stop=None):
        self.stop, self.read = stop, dict.fromkeys(LOGS, 0)

    def positions(self):
        return dict(self.read)

    def seek(self, positions):
        self.read = positions

    def next_tuple(self):
        log = min(self.read, key=self.read.get)
        if self.read[log] == len(LOGS[log]):
            self.end()
        elif self.read[log] != self.stop:
            self.emit([LOGS[log][self.read[log]], np.datetime64("NaT")], partition=log)
            self.read[log] += 1


def build(location=None, stop=None):
    """No window closes before the end of input, so the last run emits every result."""
    topology = Topology("logs", checkpoints=location)
    keyed = topology.spout("logs", Logs(stop)).with_time("at", name="timed").by("key")
    return topology, [
        keyed.window(window).aggregate(name=type(window).__name__, sum=agg.sum("at"))
        for window in (Tumbling(50), Counted(40, 2))
    ]


if __name__ == "__main__":
    try:
        simulate(build(sys.argv[1], FIRST_RUN)[0], timeout=2.5)
    except TimeoutError:
        print("saved")
