"""How fast state on disk is: beside a dict when its hot keys fit, and beside Flink when none do."""

import json
import statistics
import subprocess
import tempfile

from peers import flink
from state_costs import job
from state_costs.job import BATCH, MEMORY, Counts, Draws

from rainband.actors import LocalCluster, run
from rainband.topology import Topology

ROUNDS = 3
HOT = 20_000
LEAST_SHARE = 0.8


def _rate(keys, batches, among, state_memory, tasks):
    with tempfile.TemporaryDirectory() as folder:
        topology = Topology("speed", checkpoints=folder, state_memory=state_memory)
        draws = topology.spout("draws", Draws(keys, batches, among))
        counts = topology.bolt("counts", Counts(), inputs=draws.by("key"), tasks=tasks)
        rows = run(topology, collect=[counts])[counts]
    job.check(rows, job.expected(keys, batches, among))
    return batches * BATCH / (max(row.ended for row in rows) - min(row.began for row in rows))


def _flink_rate(keys, batches):
    command = flink.keyed_counts(keys, batches * BATCH, MEMORY)
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    if report["counts"] != {"keys": keys, "count": keys + batches * BATCH}:
        raise SystemExit(f"Wrong totals from Flink: {report['counts']}")
    return batches * BATCH / (report["ended"] - report["began"])


def _race(runners):
    rates = {name: [] for name in runners}
    for _ in range(ROUNDS):
        for name, runner in runners.items():
            rates[name].append(runner())
    for name, own in rates.items():
        spread = f"{min(own):,.0f} to {max(own):,.0f}"
        print(f"  {name:22}{statistics.median(own):>12,.0f} updates/s ({spread})")
    ours, theirs = map(statistics.median, rates.values())
    print(f"  ratio {ours / theirs:.2f}", flush=True)
    return ours / theirs


def hot_keys(scale):
    """Updates of 20,000 hot keys in one task, which are all that it has"""
    job_of = HOT, int(8000 * scale), HOT
    with LocalCluster():
        runners = {"state_memory": lambda: _rate(*job_of, MEMORY, 1)}
        share = _race(runners | {"a dict": lambda: _rate(*job_of, None, 1)})
    return ["80% of the dict's speed"] * (share < LEAST_SHARE)


def random_keys(scale):
    """Updates of keys drawn evenly from 10 million, in two tasks with 256 MiB each"""
    keys, batches = int(10_000_000 * scale), int(3000 * scale)
    with LocalCluster():
        runners = {"Rainband": lambda: _rate(keys, batches, None, MEMORY, 2)}
        _race(runners | {"Flink on RocksDB": lambda: _flink_rate(keys, batches)})
    return []
