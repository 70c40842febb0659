"""Rainband's side: a Python call per line and per word, and no combiner.

"trees" acks every tuple, and counts in a plain attribute. "state" counts in `self.state`, with a
checkpoint on disk every second. "paired" takes one every other second, and compares the seconds
that have one with those between. A third argument, "many", has the splitter emit each line's
words in one call.
"""

import bisect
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


class SplitMany(Split):
    def process(self, tup):
        self.emit_many([(word,) for word in tup.line.lower().split()])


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


class Watched(Count):
    outputs = Count.outputs | {"progress": ["at", "words"], "barriers": ["at"]}

    def on_tick(self):
        self.emit([time.time(), sum(self.state.values())], stream="progress")

    def flush(self):
        self.emit([time.time()], stream="barriers")


def words_by(at, progress):
    """How many had been counted at a moment, between the ticks of each task."""
    total = 0
    for task in {tup._task for tup in progress}:
        ticks = [tup for tup in progress if tup._task == task]
        after = bisect.bisect(ticks, at, key=lambda tup: tup.at)
        (t0, n0), (t1, n1) = ticks[after - 1 : after + 1]
        total += n0 + (n1 - n0) * (at - t0) / (t1 - t0)
    return total


def paired(progress, barriers, ended):
    """Words in the second around each barrier, and the mean of the seconds before and after."""
    first = min(tup._task for tup in barriers)
    pairs = []
    for at in (
        t.at for t in barriers if t._task == first and progress[0].at + 2 < t.at < ended - 2
    ):
        a, b, c, d = (words_by(at + shift, progress) for shift in (-1.5, -0.5, 0.5, 1.5))
        pairs.append([c - b, (b - a + d - c) / 2])
    return pairs


folder = tempfile.TemporaryDirectory()
interval = {"state": 1, "paired": 2}.get(MODE)
topology = Topology("wordcount", checkpoints=interval and folder.name, checkpoint_interval=interval)
lines = topology.spout("lines", Lines(sys.argv[1]))
splitter = SplitMany() if sys.argv[3:] == ["many"] else Split()
words = topology.bolt("split", splitter, inputs=lines.shuffle(), tasks=2)
bolt, tick = (Watched(), 0.1) if MODE == "paired" else (Count(), None)
counts = topology.bolt("count", bolt, inputs=words.by("word"), tasks=2, tick=tick)
watched = [counts["progress"], counts["barriers"]] if tick else []

result = run(topology, collect=[counts, lines["began"], counts["ended"], *watched])
began, ended = min(result[lines["began"]]).at, max(result[counts["ended"]]).at
assert MODE != "state" or result.checkpoints.completed >= int(ended - began)
report = {"began": began, "ended": ended, "counts": dict(result[counts])}
if watched:
    report["pairs"] = paired(*(result[stream] for stream in watched), ended)
json.dump(report, sys.stdout)
