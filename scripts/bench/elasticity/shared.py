"""What the measurements share: a paced source, a count, and ways into the coordinator."""

import time

import ray

from rainband.actors.cluster.base import directory
from rainband.topology import Spout, StatefulBolt


class Keys(Spout):
    """Every key at once, and then 1,000 a second."""

    outputs = ["key"]

    def __init__(self, keys):
        self.keys, self.n = keys, 0

    def next_tuple(self):
        count = 1000 if self.n < self.keys else 1
        self.emit_many([f"key {n % self.keys}"] for n in range(self.n, self.n + count))
        self.n += count
        if count == 1:
            time.sleep(0.001)

    def positions(self):
        return {0: self.n}

    def seek(self, positions):
        self.n = positions[0]


class Count(StatefulBolt):
    outputs = ["count"]

    def process(self, tup):
        self.state[tup.key] = count = self.state.get(tup.key, 0) + 1
        if count > 1:
            self.emit([count])


def in_coordinator(function):
    (entry,) = directory.entries()
    return ray.get(entry.actor().__ray_call__.remote(lambda _: function()))


def until(condition):
    while not (found := condition()):
        time.sleep(0.01)
    return found
