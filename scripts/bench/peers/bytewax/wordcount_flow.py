"""Bytewax's side: a Python call per line and per word, with no combiner.

"step" is a keyed operator that Bytewax calls for each word, as Rainband calls `process`.
"batch" is its low-level operator: Bytewax sorts a whole batch by key, and calls once per key.
"count" is its built-in count, which does combine.
"""

import sys
import time

import bytewax.operators as op
from bytewax.connectors.files import FileSource
from bytewax.dataflow import Dataflow
from bytewax.testing import TestingSink
from processes import report

BATCH_SIZE = 10_000  # the fastest of 100, 1,000 (the default), 10,000 and 30,000
times = {}


def note_start(batch):
    times.setdefault("began", time.time())
    return batch


def note_end(batch):
    times.setdefault("ended", time.time())
    return batch


def split(line):
    return [(word, 1) for word in line.lower().split()]


def add(count, one):
    return count + one


class Count(op.StatefulBatchLogic):
    def __init__(self, state):
        self.count = state or 0

    def on_batch(self, values):
        for one in values:
            self.count = add(self.count, one)
        return (), self.RETAIN

    def on_eof(self):
        return [self.count], self.DISCARD

    def snapshot(self):
        return self.count


flow = Dataflow("wordcount")
lines = op.input("lines", flow, FileSource(sys.argv[1], batch_size=BATCH_SIZE))
lines = op.flat_map_batch("began", lines, note_start)
if sys.argv[2] == "step":
    totals = op.fold_final("count", op.flat_map("split", lines, split), int, add)
elif sys.argv[2] == "batch":
    totals = op.stateful_batch("count", op.flat_map("split", lines, split), Count)
else:
    words = op.flat_map("split", lines, lambda line: line.lower().split())
    totals = op.count_final("count", words, str)
counts = []
op.output("out", op.flat_map_batch("ended", totals, note_end), TestingSink(counts))
report(flow, times, lambda: dict(counts), int(sys.argv[3]) if sys.argv[3:] else 1)
