"""Rainband's side: a Python call per line and per word, no combiner, tuple trees on."""

import json
import sys
import time

from rainband.actors import run
from rainband.topology import Bolt, Topology
from rainband.topology.connectors import TextSpout


class Lines(TextSpout):
    outputs = {"default": ["line"], "began": ["at"]}

    def activate(self):
        self.emit([time.time()], stream="began")


class Split(Bolt):
    outputs = ["word"]

    def process(self, tup):
        for word in tup.line.lower().split():
            self.emit([word])


class Count(Bolt):
    outputs = {"default": ["word", "count"], "ended": ["at"]}

    def open(self):
        self.counts = {}

    def process(self, tup):
        self.counts[tup.word] = self.counts.get(tup.word, 0) + 1

    def finish(self):
        self.emit([time.time()], stream="ended")
        for word, count in self.counts.items():
            self.emit([word, count])


topology = Topology("wordcount", guarantee="at_least_once")
lines = topology.spout("lines", Lines(sys.argv[1]))
words = topology.bolt("split", Split(), inputs=lines.shuffle(), tasks=2)
counts = topology.bolt("count", Count(), inputs=words.by("word"), tasks=2)

result = run(topology, collect=[counts, lines["began"], counts["ended"]])
began, ended = min(result[lines["began"]]).at, max(result[counts["ended"]]).at
json.dump({"began": began, "ended": ended, "counts": dict(result[counts])}, sys.stdout)
