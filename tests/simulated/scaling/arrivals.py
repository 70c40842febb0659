"""A queue that fills by the simulator's clock, and bolts that take time."""

import bisect
import itertools
import time

from rainband.actors.simulation.clock import EPOCH
from rainband.topology import Auto, Bolt, Spout, StatefulBolt, Topology


class Queue(Spout):
    """`rates` has the arrivals a second, for each `step` seconds. The last goes on for ever."""

    outputs = ["key", "n"]

    def __init__(self, rates, step=60, pause=0.0, key=lambda n: n % 1000, tells=True):
        self.rates, self.step, self.pause, self.key, self.tells = rates, step, pause, key, tells
        self.totals = [0, *itertools.accumulate(rate * step for rate in rates)]

    def open(self):
        self.next = {lane: lane for lane in range(self.task.index, 8, self.task.count)}

    def arrived(self):
        elapsed = self.now() - EPOCH
        at = bisect.bisect(range(len(self.rates)), elapsed / self.step) - 1
        return int(self.totals[at] + self.rates[at] * (elapsed - at * self.step))

    def next_tuple(self):
        lane = min(self.next, key=self.next.get)
        if (n := self.next[lane]) < self.arrived():
            if self.pause:
                time.sleep(self.pause)
            self.emit([self.key(n), n])
            self.next[lane] += 8

    def backlog(self):
        unread = sum(max(self.arrived() - n + 7, 0) // 8 for n in self.next.values())
        return unread if self.tells else None

    def positions(self):
        return dict(self.next)

    def seek(self, positions):
        self.next = {lane: positions[lane] for lane in self.next}


class Work(Bolt):
    outputs = ["key", "n"]

    def __init__(self, seconds):
        self.seconds = seconds

    def process(self, tup):
        time.sleep(self.seconds)
        self.emit(tup)


class Tally(Work, StatefulBolt):
    def process(self, tup):
        self.state[tup.key] = self.state.get(tup.key, 0) + 1
        super().process(tup)


def working(queue, *, seconds=0.1, tasks=None, readers=1, needs=None, **settings):
    """One task of the step "work" keeps up with 10 tuples a second."""
    topology = Topology("test", checkpoint_interval=10, **settings)
    source = topology.spout("queue", queue, tasks=readers)
    options = {"tasks": tasks or Auto(1, 16), **(needs or {})}
    return topology, topology.bolt("work", Tally(seconds), inputs=source.by("key"), **options)


def counts(status):
    return {name: len(step.tasks) for name, step in status.steps.items()}
