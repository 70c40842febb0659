"""Storm's ThroughputVsLatency on Rainband: RATE SECONDS. With a rate of 0, as fast as it can.

Latency runs from when a sentence was due until its ack, so falling behind shows.
"""

import json
import sys
import time
from array import array

from costs import usage
from workloads import pacing

from rainband.actors import run
from rainband.topology import Bolt, Spout, Topology

SENTENCES = [
    "the cow jumped over the moon",
    "an apple a day keeps the doctor away",
    "four score and seven years ago",
    "snow white and the seven dwarfs",
    "i am at two with nature",
]
BURST = 100
FRAMES = 4  # for a sentence that travels alone: itself, its words, and an ack from each bolt


class Sentences(Spout):
    outputs = {"default": ["sentence"], "report": ["figures"]}

    def __init__(self, rate, seconds):
        self.rate, self.seconds = rate, seconds

    def activate(self):
        self.processes, self.cpu_before = usage.fellow_tasks(), None
        assert len(self.processes) == 3
        self.began = time.monotonic()
        self.timed_from = self.began + pacing.WARM_UP
        self.until = self.timed_from + self.seconds
        self.sent = self.acked = 0
        self.latencies = array("d")

    def next_tuple(self):
        now = time.monotonic()
        for _ in range(BURST):
            due = self.began + self.sent / self.rate if self.rate else now
            if due >= self.until:
                return self.report()
            if due > now:
                if self.acked < self.sent:
                    return None
                time.sleep(due - now)
            self.emit([SENTENCES[self.sent % 5]], id=due)
            self.sent += 1
        return None

    def ack(self, due):
        self.acked += 1
        if due >= self.timed_from:
            self.latencies.append(time.monotonic() - due)
            if self.cpu_before is None:
                self.cpu_before = usage.cpu(self.processes)

    def report(self):
        if self.acked == self.sent:
            cpu = usage.cpu(self.processes) - self.cpu_before
            figures = pacing.figures(self.latencies, self.rate, self.seconds, cpu, FRAMES)
            self.emit([figures], stream="report")
            self.end()


class Split(Bolt):
    outputs = ["word"]

    def process(self, tup):
        for word in tup.sentence.split():
            self.emit([word])


class Count(Bolt):
    def open(self):
        self.counts = {}

    def process(self, tup):
        self.counts[tup.word] = self.counts.get(tup.word, 0) + 1


topology = Topology("latency")
sentences = topology.spout("sentences", Sentences(float(sys.argv[1]), float(sys.argv[2])))
words = topology.bolt("split", Split(), inputs=sentences.shuffle())
topology.bolt("count", Count(), inputs=words.by("word"))
result = run(topology, collect=[sentences["report"]])
json.dump(result[sentences["report"]][0].figures, sys.stdout)
