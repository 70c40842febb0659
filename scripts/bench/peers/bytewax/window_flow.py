"""Bytewax's side of the window benchmark: `fold_window` by event time, without sorting."""

import sys
import time

import bytewax.operators as op
from bytewax.dataflow import Dataflow
from bytewax.inputs import DynamicSource, StatelessSourcePartition
from bytewax.operators.windowing import EventClock, TumblingWindower, fold_window
from bytewax.testing import TestingSink
from processes import report
from workloads import events

BATCH_SIZE = int(sys.argv[3]) if sys.argv[3:] else 100_000
ROWS = events.make(int(sys.argv[1]))
times = {}


class Batches(StatelessSourcePartition):
    """One worker reads them all: a key's events must come in order, or some would be late."""

    def __init__(self, index):
        self.next = len(ROWS) if index else 0

    def next_batch(self):
        times.setdefault("began", time.time())
        if self.next >= len(ROWS):
            raise StopIteration
        start, self.next = self.next, self.next + BATCH_SIZE
        return [(row[0], row) for row in ROWS[start : start + BATCH_SIZE]]


class Events(DynamicSource):
    def build(self, step_id, worker_index, worker_count):
        return Batches(worker_index)


def fold(acc, row):
    return acc[0] + 1, acc[1] + row[2], max(acc[2], row[3])


def merge(one, other):
    return one[0] + other[0], one[1] + other[1], max(one[2], other[2])


def note_end(batch):
    times["ended"] = time.time()
    return batch


flow = Dataflow("window")
# With its system clock stopped, no event is late for being replayed slowly.
clock = EventClock(lambda row: row[4], events.LAG, lambda: events.START, lambda at: None)
windower = TumblingWindower(events.WINDOW, align_to=events.START)
keyed = op.input("events", flow, Events())
windows = fold_window("fold", keyed, clock, windower, lambda: (0, 0, 0), fold, merge, ordered=False)
rows = []
op.output("out", op.flat_map_batch("ended", windows.down, note_end), TestingSink(rows))
report(
    flow, times, lambda: {f"{user} {minute}": acc for user, (minute, acc) in rows}, int(sys.argv[2])
)
