"""The job of the measurements: each tuple adds one to a count in its key's value of 100 bytes."""

import random
import time

import numpy as np

from rainband.topology import Spout, StatefulBolt

VALUE = 100
BATCH = 1000
MEMORY = 256 << 20
_NOISE = random.Random(0).randbytes(1 << 16)  # so that no store can compress the values


def drawn(batch, keys):
    return np.random.default_rng(batch).choice(keys, BATCH, replace=False)


def expected(keys, batches, among=None):
    """Returns the number of keys, the sum of their counts, and that of each key times its count."""
    weighted = sum(int(drawn(batch, among or keys).sum()) for batch in range(batches))
    return keys, keys + batches * BATCH, keys * (keys - 1) // 2 + weighted


class Draws(Spout):
    """Every key once, and then batches of random ones from `among` the first. It ends when told to.

    With `paced`, it emits one such batch for each checkpoint.
    """

    outputs = ["key"]

    def __init__(self, keys, batches, among=None, paced=False, may_end=lambda: True):
        self.keys, self.batches, self.among = keys, batches, among or keys
        self.paced, self.may_end, self.next, self.is_due = paced, may_end, 0, True

    def next_tuple(self):
        batch = self.next - self.keys // BATCH
        if batch < 0:
            keys = range(self.next * BATCH, (self.next + 1) * BATCH)
        elif batch < self.batches and self.is_due:
            keys, self.is_due = drawn(batch, self.among).tolist(), not self.paced
        else:
            return self.end() if batch == self.batches and self.may_end() else None
        self.emit_many([key] for key in keys)
        self.next += 1
        return None

    def positions(self):
        self.is_due = True
        return {0: self.next}

    def seek(self, positions):
        self.next = positions[0]


class Counts(StatefulBolt):
    """At the end it emits its totals, with when its first update came and when its input ended."""

    outputs = ["keys", "count", "weighted", "began", "ended"]
    began = None

    def process(self, tup):
        key = tup.key
        old = self.state.get(key)
        if old is None:
            at = key % 65_000
            self.state[key] = b"\x01\0\0\0" + _NOISE[at : at + VALUE - 4]
        else:
            self.began = self.began or time.time()
            self.state[key] = (int.from_bytes(old[:4], "little") + 1).to_bytes(4, "little") + old[
                4:
            ]

    def finish(self):
        ended, count, weighted = time.time(), 0, 0
        for key, value in self.state.items():
            count += (own := int.from_bytes(value[:4], "little"))
            weighted += key * own
        self.emit([len(self.state), count, weighted, self.began, ended])


def check(rows, wanted):
    if (found := tuple(sum(row[index] for row in rows) for index in range(3))) != wanted:
        raise SystemExit(f"Wrong totals: {found}, for {wanted}")
