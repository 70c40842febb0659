"""Measures what checkpoints cost as state grows, and how long they take behind a slow bolt."""

import statistics
import tempfile
import time

from rainband.actors import LocalCluster, start
from rainband.topology import Bolt, Spout, StatefulBolt, Topology

SAMPLES = 7
SLACK = 1.5  # for noise, and for the CPU's caches
SLOW_LIMIT = 5


class Keys(Spout):
    """Every key once, as fast as it can, and then a few a second."""

    outputs = ["key"]

    def __init__(self, count):
        self.count, self.next = count, 0

    def next_tuple(self):
        self.emit([f"key-{self.next % self.count}"])
        self.next += 1
        if self.next > self.count:
            time.sleep(0.05)

    def positions(self):
        return {0: self.next}

    def seek(self, positions):
        self.next = positions[0]


class Count(StatefulBolt):
    def process(self, tup):
        self.state[tup.key] = self.state.get(tup.key, 0) + 1


class Lists(StatefulBolt):
    def process(self, tup):
        self.state.setdefault(tup.key, []).append(1)


class Relay(Bolt):
    outputs = ["key"]

    def process(self, tup):
        self.emit(tup)


class Slow(Count):
    def process(self, tup):
        time.sleep(0.02)
        super().process(tup)


def next_checkpoint(handle):
    before = handle.status().checkpoints.completed
    while (status := handle.status().checkpoints).completed == before:
        time.sleep(0.1)
    return status


def measure(bolt, keys):
    with tempfile.TemporaryDirectory() as folder:
        topology = Topology("state", checkpoints=folder, checkpoint_interval=1)
        topology.bolt("count", bolt, inputs=topology.spout("keys", Keys(keys)).by("key"))
        with start(topology) as handle:
            while handle.query("count", f"key-{keys - 1}") is None:
                time.sleep(0.2)
            next_checkpoint(handle)
            taken = [next_checkpoint(handle) for _ in range(SAMPLES)]
            restores = []
            for _ in range(SAMPLES):
                handle.rebalance({"count": 1})  # a restore that needs no new process
                restores.append(handle.status().checkpoints.restore_seconds)
    pause = statistics.median(status.pause for status in taken)
    whole = statistics.median(status.seconds for status in taken)
    return taken[-1].bytes, pause, whole, statistics.median(restores)


def behind_a_slow_bolt():
    topology = Topology("slow", checkpoint_interval=1)
    keys = topology.spout("keys", Keys(10**12))
    both = [topology.bolt(name, Relay(), inputs=keys, tasks=2).by("key") for name in "ab"]
    topology.bolt("slow", Slow(), inputs=both)
    with start(topology) as handle:
        return [next_checkpoint(handle).seconds for _ in range(15)]


def pauses(scale):
    """Checkpoints of one task that keeps a dict; medians of 7"""
    missed, sizes = [], (100_000, int(1_000_000 * scale))
    print(f"{'values':8}{'keys':>11}{'size':>10}{'pause':>10}{'commit':>10}{'restore':>10}")
    with LocalCluster():
        for name, bolt in (("int", Count()), ("list", Lists())):
            rows = {keys: measure(bolt, keys) for keys in sizes}
            for keys, (size, *times) in rows.items():
                shown = "".join(f"{1000 * seconds:>7.0f} ms" for seconds in times)
                print(f"{name:8}{keys:>11,}{size / 1e6:>7.1f} MB{shown}", flush=True)
            growth = [large / small for small, large in zip(*rows.values(), strict=True)]
            missed += [f"growth with {name} values"] * (max(growth[1:]) > SLACK * growth[0])
    return missed


def slow_bolt(scale):
    """Checkpoints behind a bolt that takes 20 ms for each tuple"""
    with LocalCluster():
        slow = behind_a_slow_bolt()
    print(f"Median {statistics.median(slow):.2f} s, at most {max(slow):.2f} s")
    return ["the slow bolt"] * (max(slow) > SLOW_LIMIT)
