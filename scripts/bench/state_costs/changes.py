"""What a checkpoint costs when only 1,000 keys have changed since the last."""

import contextlib
import statistics
import tempfile
from unittest import mock

from state_costs import job
from state_costs.job import BATCH, MEMORY, VALUE, Counts, Draws
from state_costs.whole import next_checkpoint

from rainband.actors import LocalCluster, Simulation, start
from rainband.actors.store.folders import Embedded
from rainband.topology import Topology

SAMPLES = 15
ALIKE = 2  # times, for "about the same"
MOST_WRITTEN = 5  # times the bytes that changed


def _measure(keys, state_memory):
    with tempfile.TemporaryDirectory() as folder:
        topology = Topology("changes", checkpoints=folder, checkpoint_interval=0.5)
        draws = topology.spout("draws", Draws(keys, 10**9, paced=True))
        topology.bolt("counts", Counts(), inputs=draws.by("key"), state_memory=state_memory)
        with start(topology) as handle:
            while handle.status().counts["counts"].executed < keys + 5 * BATCH:
                next_checkpoint(handle)
            taken = [next_checkpoint(handle) for _ in range(SAMPLES)]
            restores = []
            for _ in range(3):
                handle.rebalance({"counts": 1})  # a restore that needs no new process
                restores.append(handle.status().checkpoints.restore_seconds)
    fields = [[getattr(one, name) for one in taken] for name in ("pause", "seconds", "written")]
    pause, seconds, written = map(statistics.median, fields)
    row = f"{'on disk' if state_memory else 'a dict':9}{keys:>11,}{taken[-1].bytes / 1e6:>8.0f} MB"
    row += "".join(
        f"{1000 * one:>8.1f} ms" for one in (pause, seconds, statistics.median(restores))
    )
    print(f"{row}{written / 1e3:>10,.0f} kB", flush=True)
    return pause, written


def pauses(scale):
    """Checkpoints of one task, with 1,000 keys touched between them"""
    print(
        f"{'state':9}{'keys':>11}", *(f"{name:>10}" for name in ("size", "pause", "commit")), end=""
    )
    print(f"{'restore':>11}{'written':>13}")
    with LocalCluster():
        whole, _ = _measure(int(1_000_000 * scale), None)
        small, large = _measure(100_000, MEMORY), _measure(int(10_000_000 * scale), MEMORY)
    ratios = [more / less for less, more in zip(small, large, strict=True)]
    print(f"With more keys: the pause {ratios[0]:.2f}x, the bytes {ratios[1]:.2f}x")
    print(f"The longer pause, over the dict's: {max(small[0], large[0]) / whole:.3f}")
    missed = ["a cost that is the same at any size"] * (max(ratios) > ALIKE)
    return missed + ["a tenth of the dict's pause"] * (max(small[0], large[0]) > whole / 10)


def long_run(scale):
    """Bytes written over bytes changed, until each key has changed 1.3 times; in the simulator"""
    missed = []
    for keys in 1_000_000, int(5_000_000 * scale):
        batches = int(1.3 * keys) // BATCH
        written = _written(keys, batches)
        ratio = written / (batches * BATCH * (8 + VALUE))
        if ratio < 1:
            raise SystemExit(f"Only {written:,} bytes were seen, which is less than has changed.")
        print(f"{keys:>11,} keys, {batches:,} checkpoints, {written / 1e6:,.0f} MB: {ratio:.2f}x")
        missed += [f"the bytes written with {keys:,} keys"] * (ratio > MOST_WRITTEN)
    return missed


def _written(keys, batches):
    """Adds up every byte that the store is given, manifests included."""
    sizes, writing = [], Embedded.writing

    @contextlib.contextmanager
    def counted(folder, name):
        with writing(folder, name) as write:
            yield lambda data: sizes.append(write(data))

    topology = Topology("written", state_memory=MEMORY)
    draws = topology.spout("draws", Draws(keys, batches))
    counts = topology.bolt("counts", Counts(), inputs=draws.by("key"))
    with Simulation(topology, feed=[draws], collect=[counts]) as simulation:
        for first in range(0, keys, 100_000):
            simulation.send(draws, [[key] for key in range(first, min(first + 100_000, keys))])
        simulation.advance(10)
        with mock.patch.object(Embedded, "writing", counted):
            for batch in range(batches):
                simulation.send(draws, [[key] for key in job.drawn(batch, keys).tolist()])
                simulation.take(counts)  # which takes a checkpoint
        job.check(simulation.finish()[counts], job.expected(keys, batches))
    return sum(sizes)
