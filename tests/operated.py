"""Endless topologies for the tests of operators' tools."""

import time

from parts import Count

from rainband.topology import Spout, Topology


class Ticker(Spout):
    outputs = ["n", "key"]

    def __init__(self, pause=0.002, key=lambda n: n % 10):
        self.pause, self.key, self.n = pause, key, 0

    def next_tuple(self):
        if self.pause:
            time.sleep(self.pause)
        self.emit([self.n, self.key(self.n)])
        self.n += 1

    def positions(self):
        return {0: self.n}

    def seek(self, positions):
        self.n = positions[0]


class Sum(Count):
    """Its state shows a loss or a repeat: for each key, the count and the sum of n."""

    def process(self, tup):
        count, total = self.state.get(tup.key, (0, 0))
        self.state[tup.key] = count + 1, total + tup.n
        self.metrics.counter("summed").inc()
        self.metrics.histogram("n", kind='a "b"\n').observe(tup.n)
        if tup.n == 0:
            print("first \x1b[31mtuple")


def summing(name, bolt=None, step="sum", tasks=2, **settings):
    topology = Topology(name, **settings)
    source = topology.spout("ticker", Ticker())
    topology.bolt(step, bolt or Sum(), inputs=source.by("key"), tasks=tasks)
    return topology


def exact_count(handle):
    count, total = handle.query("sum", 0, (0, 0))
    assert total == sum(range(0, 10 * count, 10))
    return count
