"""A word count in plain streamparse, which reads a text round and round for some seconds."""

import gzip
import itertools
import time
from collections import Counter

from streamparse import Bolt, Grouping, Spout, Stream, Topology

LINES_PER_CALL = 100  # through multilang, each call is a round trip


def read_lines(path):
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8") as file:
        return [line for line in file.read().splitlines() if line.strip()]


class Lines(Spout):
    outputs = ["line", Stream(["lines", "seconds"], name="done")]

    def initialize(self, conf, context):
        self.lines = itertools.cycle(read_lines(conf["bench.text"]))
        self.seconds = conf["bench.seconds"]
        self.sent = self.acked = 0
        self.began = self.ended = None

    def next_tuple(self):
        now = time.monotonic()
        self.began = self.began or now
        if now - self.began < self.seconds:
            for line in itertools.islice(self.lines, LINES_PER_CALL):
                self.sent += 1
                self.emit([line], tup_id=self.sent)
        elif self.acked == self.sent and not self.ended:
            self.ended = now
            self.emit([self.sent, now - self.began], stream="done")

    def ack(self, tup_id):
        self.acked += 1


class Split(Bolt):
    outputs = ["word"]

    def process(self, tup):
        for word in tup.values.line.lower().split():
            self.emit([word])


class Count(Bolt):
    outputs = ["counts", "lines", "seconds"]

    def initialize(self, conf, context):
        self.counts = Counter()

    def process(self, tup):
        if tup.stream == "done":
            self.emit([dict(self.counts), *tup.values])
        else:
            self.counts[tup.values.word] += 1


class WordCount(Topology):
    lines = Lines.spec()
    split = Split.spec(inputs=[lines], par=2)
    count = Count.spec(inputs={split: Grouping.fields("word"), lines["done"]: Grouping.ALL}, par=2)
