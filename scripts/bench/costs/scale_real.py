"""An endless word count on Ray with more and more tasks: CPU per word, and memory per task."""

import itertools
import statistics
import time

from usage import actors, cpu

from rainband.actors import LocalCluster, start
from rainband.topology import Bolt, Spout, StatefulBolt, Topology

SHAPES = [(1, 1, 2), (1, 4, 5), (2, 9, 9), (4, 18, 18)]  # spouts, splitters, counters
ROUNDS, SETTLE, SECONDS = 3, 4, 8


class Lines(Spout):
    outputs = ["line"]

    def __init__(self, lines):
        self.lines = lines

    def open(self):
        self.endless = itertools.cycle(self.lines)

    def next_tuple(self):
        for line in itertools.islice(self.endless, 100):
            self.emit([line])

    def positions(self):
        return {self.task.index: 0}

    def seek(self, positions):
        """With these two it is taken to rewind, so the engine keeps no log, as for a file."""


class Split(Bolt):
    outputs = ["word"]

    def process(self, tup):
        for word in tup.line.lower().split():
            self.emit([word])


class Count(StatefulBolt):
    def process(self, tup):
        self.state[tup.word] = self.state.get(tup.word, 0) + 1


def measure(lines, shape):
    topology = Topology("scale")
    source = topology.spout("lines", Lines(lines), tasks=shape[0])
    words = topology.bolt("split", Split(), inputs=source, tasks=shape[1])
    topology.bolt("count", Count(), inputs=words.by("word"), tasks=shape[2])
    with start(topology) as handle:
        time.sleep(SETTLE)
        tasks, coordinator = actors("TaskActor"), actors("CoordinatorActor")
        assert len(tasks) == sum(shape)

        def reading():
            reports = handle.status().tasks.values()
            counted = sum(t.counts.executed for t in reports if t.component == "count")
            return time.monotonic(), counted, cpu(tasks), cpu(coordinator)

        first = reading()
        time.sleep(SECONDS)
        seconds, counted, working, coordinating = (
            b - a for a, b in zip(first, reading(), strict=True)
        )
        memory = statistics.mean(task.memory_full_info().uss for task in tasks) / 2**20
        handle.kill(drain=False)
    return counted / seconds, working / counted * 1e9, memory, coordinating / seconds


def report(lines):
    runs = {shape: [] for shape in SHAPES}
    with LocalCluster():
        for _, shape in itertools.product(range(ROUNDS), SHAPES):
            runs[shape].append(measure(lines, shape))
    print(f"Real tasks, with a checkpoint every second; medians of {ROUNDS} rounds")
    print("tasks  links     words/s  CPU per word  own memory per task  coordinator")
    for (a, b, c), found in runs.items():
        rate, cost, memory, share = map(statistics.median, zip(*found, strict=True))
        print(
            f"{a + b + c:5}{a * b + b * c:7}{rate:12,.0f}{cost:11,.0f} ns{memory:17.1f} MiB"
            f"{share:13.1%}"
        )
