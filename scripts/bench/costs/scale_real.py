"""An endless word count on Ray with more and more tasks: CPU per word, and memory per task.

As a program, TEXT TASKS measures one of the shapes once, and prints its figures as JSON.
"""

import itertools
import json
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

from usage import actors, cpu

from rainband.actors import LocalCluster, start
from rainband.topology import Bolt, Spout, StatefulBolt, Topology

SHAPES = [(1, 1, 2), (1, 4, 5), (2, 9, 9), (4, 18, 18)]  # spouts, splitters, counters
ROUNDS, SETTLE, SECONDS = 3, 4, 8


class Lines(Spout):
    outputs = {"default": ["line"], "sent": ["lines"]}

    def __init__(self, lines):
        self.lines = lines

    def open(self):
        self.endless, self.sent = itertools.cycle(self.lines), 0

    def next_tuple(self):
        for line in itertools.islice(self.endless, 100):
            self.emit([line])
        self.sent += 100

    def deactivate(self):
        """A pause ends the input, since a drain would not call the counters' `finish`."""
        self.emit([self.sent], stream="sent")
        self.end()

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
    outputs = ["counts"]

    def process(self, tup):
        self.state[tup.word] = self.state.get(tup.word, 0) + 1

    def finish(self):
        self.emit([dict(self.state)])


def expected(lines, sent):
    """The count of each word, once a spout has sent so many lines."""
    laps, rest = divmod(sent, len(lines))
    lap, part = (Counter(" ".join(some).lower().split()) for some in (lines, lines[:rest]))
    return part + Counter({word: laps * n for word, n in lap.items()})


def measure(lines, shape):
    topology = Topology("scale")
    source = topology.spout("lines", Lines(lines), tasks=shape[0])
    words = topology.bolt("split", Split(), inputs=source, tasks=shape[1])
    counts = topology.bolt("count", Count(), inputs=words.by("word"), tasks=shape[2])
    with start(topology, collect=[source["sent"], counts]) as handle:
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
        handle.deactivate()
        result = handle.wait(timeout=60)
    found = sum((Counter(row.counts) for row in result[counts]), Counter())
    wanted = sum((expected(lines, row.lines) for row in result[source["sent"]]), Counter())
    if not found or found != wanted:
        sys.exit(f"Wrong counts with {sum(shape)} tasks")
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


if __name__ == "__main__":
    text = Path(sys.argv[1]).read_text(encoding="utf-8")
    shapes = {sum(shape): shape for shape in SHAPES}
    with LocalCluster():
        rate, cost, *_ = measure(text.splitlines(), shapes[int(sys.argv[2])])
    json.dump({"rate": rate, "CPU ns": cost}, sys.stdout)
