"""Checks that a slow bolt holds back an endless spout, and that an idle topology is idle."""

import sys
import time

import psutil
from usage import actors, cpu

from rainband.actors import LocalCluster, start
from rainband.topology import Bolt, Spout, Topology

SECONDS = 40  # longer than the default message_timeout
PAUSE = 0.01


class Source(Spout):
    outputs = ["text"]

    def __init__(self, endless):
        self.endless = endless

    def next_tuple(self):
        if self.endless:
            self.emit(["x" * 100])


class Step(Bolt):
    outputs = ["text"]

    def __init__(self, pause):
        self.pause = pause

    def process(self, tup):
        if self.pause:
            time.sleep(self.pause)
        self.emit(tup)


def backpressure(guarantee):
    topology = Topology("paced", guarantee=guarantee)
    quick = topology.bolt("quick", Step(0), inputs=topology.spout("source", Source(endless=True)))
    topology.bolt("slow", Step(PAUSE), inputs=quick)
    with start(topology) as handle:
        tasks = actors("TaskActor")
        before, growth = [task.memory_info().rss for task in tasks], 0
        for _ in range(SECONDS):
            time.sleep(1)
            growth = max(
                growth, *(t.memory_info().rss - b for t, b in zip(tasks, before, strict=True))
            )
        result = handle.kill()
    source = result.counts["source"]
    rate, drain = source.emitted / SECONDS, result.seconds - SECONDS
    print(
        f"{guarantee}: the spout emitted {rate:.1f} tuples/s; the most that a task grew is "
        f"{growth / 2**20:.1f} MiB; {source.failed} failed; the drain took {drain:.1f} s"
    )
    return 0.8 < rate * PAUSE < 1.1 and growth < 64 << 20 and not source.failed


def idle():
    topology = Topology("idle")
    source = topology.spout("source", Source(endless=False))
    first = topology.bolt("first", Step(0), inputs=source, tasks=2)
    topology.bolt("second", Step(0), inputs=first.by("text"), tasks=2)
    with start(topology):
        groups = [actors("TaskActor"), actors("CoordinatorActor"), [psutil.Process()]]
        time.sleep(3)
        before = [cpu(group) for group in groups]
        time.sleep(SECONDS)
        shares = [(cpu(g) - b) / SECONDS for g, b in zip(groups, before, strict=True)]
    print(
        "idle: {:.1%} of a core in all: five tasks {:.1%}, the coordinator {:.1%}, "
        "the driver {:.1%}".format(sum(shares), *shares)
    )
    return sum(shares) < 0.05


if __name__ == "__main__":
    with LocalCluster():
        sys.exit(not all([idle(), backpressure("at_least_once"), backpressure("at_most_once")]))
