"""The topology that the fault scripts attack: numbers, by way of a relay, into files.

The sink writes each number before it is acked, and notes each process the first time that a tuple
gets through it. check.py reads the numbers.
"""

import os
import struct
import subprocess
import sys
import time
from pathlib import Path

from rainband.topology import Bolt, Spout, Topology

BURST = 50


class Numbers(Spout):
    outputs = ["n", "way"]

    def __init__(self, count, rate):
        self.count, self.rate = count, rate

    def open(self):
        self.next = self.task.index
        self.way = f"{self.task.id}:{os.getpid()}"

    def next_tuple(self):
        for _ in range(BURST):
            if self.next >= self.count:
                return self.end()
            self.emit([self.next, self.way])
            self.next += self.task.count
        time.sleep(BURST * self.task.count / self.rate)

    def positions(self):
        return {self.task.index: self.next}

    def seek(self, positions):
        self.next = positions.get(self.task.index, self.next)


class Relay(Bolt):
    outputs = ["n", "way"]

    def process(self, tup):
        self.emit([tup.n, f"{tup.way} {self.task.id}:{os.getpid()}"])


class Record(Bolt):
    def __init__(self, folder, pause):
        self.folder, self.pause = Path(folder), pause

    def open(self):
        self.file = (self.folder / f"{os.getpid()}.numbers").open("ab", buffering=0)
        self.ways = set()

    def process(self, tup):
        self.file.write(struct.pack("<q", tup.n))
        if tup.way not in self.ways:
            self.ways.add(tup.way)
            with (self.folder / "ways").open("a") as log:
                log.write(f"{time.time()} {tup.way} {self.task.id}:{os.getpid()}\n")
        if self.pause:
            time.sleep(self.pause)

    def close(self):
        self.file.close()


def build(folder, count, rate, *, pause=0, tasks=2, **settings):
    topology = Topology("numbered", **settings)
    numbers = topology.spout("numbers", Numbers(count, rate), tasks=tasks)
    relayed = topology.bolt("relay", Relay(), inputs=numbers, tasks=tasks)
    topology.bolt("record", Record(folder, pause), inputs=relayed.by("n"), tasks=tasks)
    return topology


def processes(folder):
    """Task id -> its newest process that a tuple has got through, and when one first did."""
    log, seen, newest = Path(folder, "ways"), set(), {}
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    for when, *way in sorted(line.split() for line in lines):
        for task, pid in (map(int, hop.split(":")) for hop in way):
            if (task, pid) not in seen:
                seen.add((task, pid))
                newest[task] = pid, float(when)
    return newest


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.05)
    return found


def kill(folder, task):
    """Kills a task with SIGKILL. Returns the seconds until a tuple gets through its successor."""
    pid, _ = until(lambda: processes(folder).get(task))
    killed = time.time()
    os.kill(pid, 9)
    until(lambda: processes(folder)[task][0] != pid)
    return processes(folder)[task][1] - killed


def check(folder, count):
    """Runs the checker, which shares no code with the engine. Returns whether all is there."""
    checker = Path(__file__).with_name("check.py")
    return subprocess.run([sys.executable, checker, folder, str(count)]).returncode == 0
