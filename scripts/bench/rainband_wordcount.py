"""Rainband's side: a Python call per line and per word, and no combiner.

"trees" acks every tuple, and counts in a plain attribute. "state" is the README's program, with a
checkpoint on disk every second. "unsaved" is that with none until the end, to show what they cost.
"""

import json
import sys
import tempfile
import time

from rainband.actors import run
from rainband.topology import Bolt, StatefulBolt, Topology
from rainband.topology.connectors import TextSpout

MODE = sys.argv[2]


class Lines(TextSpout):
    outputs = {"default": ["line"], "began": ["at"]}

    def activate(self):
        self.emit([time.time()], stream="began")


class Split(Bolt):
    outputs = ["word"]

    def process(self, tup):
        for word in tup.line.lower().split():
            self.emit([word])


class Count(Bolt if MODE == "trees" else StatefulBolt):
    outputs = {"default": ["word", "count"], "ended": ["at"]}

    def open(self):
        if MODE == "trees":
            self.state = {}

    def process(self, tup):
        self.state[tup.word] = self.state.get(tup.word, 0) + 1

    def finish(self):
        self.emit([time.time()], stream="ended")
        for word, count in self.state.items():
            self.emit([word, count])


folder = tempfile.TemporaryDirectory()
interval = {"state": 1, "unsaved": 1e6}.get(MODE)
topology = Topology("wordcount", checkpoints=interval and folder.name, checkpoint_interval=interval)
lines = topology.spout("lines", Lines(sys.argv[1]))
words = topology.bolt("split", Split(), inputs=lines.shuffle(), tasks=2)
counts = topology.bolt("count", Count(), inputs=words.by("word"), tasks=2)

result = run(topology, collect=[counts, lines["began"], counts["ended"]])
began, ended = min(result[lines["began"]]).at, max(result[counts["ended"]]).at
assert MODE != "state" or result.checkpoints.completed >= int(ended - began)
json.dump({"began": began, "ended": ended, "counts": dict(result[counts])}, sys.stdout)
