"""Checks that a word count stays exact through kills, rebalances, a restart and a lost node."""

import argparse
import contextlib
import gzip
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from numbered import until

from rainband.actors import LocalCluster, run, start
from rainband.topology import Bolt, StatefulBolt, Topology
from rainband.topology.connectors import TextSpout


class Lines(TextSpout):
    """Slow until a file appears, so that every fault falls in mid-stream."""

    def __init__(self, folder, seconds):
        super().__init__(folder / "text.txt")
        self.hurry = folder / "hurry"
        self.pause = seconds / (folder / "text.txt").read_bytes().count(b"\n")
        self.owed = 0

    def emit(self, values, **options):
        super().emit(values, **options)
        self.owed += self.pause
        if self.owed > 0.005:
            time.sleep(0 if self.hurry.exists() else self.owed)
            self.owed = 0


class Split(Bolt):
    outputs = ["word"]

    def process(self, tup):
        for word in tup.line.lower().split():
            self.emit([word])


class Count(StatefulBolt):
    outputs = ["word", "count"]

    def process(self, tup):
        self.state[tup.word] = self.state.get(tup.word, 0) + 1

    def finish(self):
        for word, count in self.state.items():
            self.emit([word, count])


def build(folder, seconds=60, **settings):
    (folder / "hurry").unlink(missing_ok=True)
    topology = Topology("exact", checkpoint_interval=0.3, max_restarts=100, **settings)
    lines = topology.spout("lines", Lines(folder, seconds))
    words = topology.bolt("split", Split(), inputs=lines, tasks=2)
    return topology, topology.bolt("count", Count(), inputs=words.by("word"), tasks=2)


def progress(handle):
    """Waits for two more checkpoints."""
    before = handle.status().checkpoints.completed
    until(lambda: handle.status().checkpoints.completed >= before + 2)


def finish(folder, handle, counts):
    assert handle.status().state in ("running", "recovering"), "the input ran out too soon"
    (folder / "hurry").touch()
    result = handle.wait()
    return result[counts], f"{result.restarts}, {result.checkpoints.completed} checkpoints"


def kills(folder, cluster, options):
    rng = random.Random(options.seed)
    topology, counts = build(folder, 3 * options.kills + 30)
    with start(topology, collect=[counts]) as handle:
        for _ in range(options.kills):
            time.sleep(2 * rng.random())  # some fall within the last one's recovery
            until(lambda: cluster.kill_task(handle, rng.randrange(5)))
        return finish(folder, handle, counts)


def rebalance(folder, cluster, options):
    topology, counts = build(folder)
    with start(topology, collect=[counts]) as handle:
        for tasks in (5, 1):
            progress(handle)
            handle.rebalance(tasks={"count": tasks})
            assert len(handle.assignment()) == 3 + tasks
        progress(handle)
        return finish(folder, handle, counts)


def node(folder, cluster, options):
    topology, counts = build(folder, 300)
    with start(topology, collect=[counts]) as handle:
        progress(handle)
        cluster.kill_node(cluster.nodes[1])
        return finish(folder, handle, counts)


def doomed(folder, ready):
    with start(build(folder, checkpoints=folder / "checkpoints")[0]) as handle:
        progress(handle)
        progress(handle)
        ready.set()
        handle.wait()


def restart(folder, cluster, options):
    context = multiprocessing.get_context("spawn")
    driver = context.Process(target=doomed, args=(folder, ready := context.Event()))
    driver.start()
    assert ready.wait(120)
    everyone = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
    for process in everyone:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    driver.join()
    topology, counts = build(folder, checkpoints=folder / "checkpoints")
    (folder / "hurry").touch()
    result = run(topology, collect=[counts])
    assert result.checkpoints.resumed
    lines = result.counts["lines"].emitted
    return result[counts], f"{len(everyone)} processes killed; the next run read {lines:,} lines"


def main():
    parser = argparse.ArgumentParser(prog="scripts/exact", description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 text file, or one gzipped")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    data = options.text.read_bytes()
    data = gzip.decompress(data) if options.text.suffix == ".gz" else data
    expected = Counter(data.decode().lower().split())
    print(f"seed {options.seed}; {expected.total():,} words")
    wrong = False
    with tempfile.TemporaryDirectory() as name, LocalCluster(2) as cluster:
        folder = Path(name)
        (folder / "text.txt").write_bytes(data)
        os.environ["RAY_TMPDIR"] = name  # the Ray that is killed cannot clean up
        for fault in (kills, rebalance, restart, node):
            rows, remark = fault(folder, cluster, options)
            exact = sorted(rows) == sorted(expected.items())
            print(f"{fault.__name__}: {'exact' if exact else 'WRONG'} ({remark})", flush=True)
            wrong |= not exact
    sys.exit(wrong)


if __name__ == "__main__":
    main()
