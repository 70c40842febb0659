"""State of twenty times `state_memory`, through a kill and a rescale."""

import contextlib
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil
from costs import usage
from state_costs import job
from state_costs.job import BATCH, MEMORY, Counts, Draws

from rainband.actors import LocalCluster, start
from rainband.topology import Topology

MOST_MEMORY = 700 << 20


def _watch_memory(peaks, stop):
    """Notes each kind of process's greatest memory of its own, which leaves mapped files out."""
    while not stop.wait(0.1):
        for kind in "TaskActor", "CoordinatorActor":
            for process in usage.actors(kind):
                with contextlib.suppress(psutil.Error):
                    memory = process.memory_info()
                    peaks[kind] = max(peaks[kind], memory.rss - memory.shared)


def kill_and_rescale(scale):
    """50 million keys in two tasks with 256 MiB each, then a kill, and a rescale to three"""
    keys, batches = int(50_000_000 * scale), int(3000 * scale)
    peaks, stop = Counter(), threading.Event()
    with tempfile.TemporaryDirectory() as folder, LocalCluster() as cluster:
        done = Path(folder, "done")
        topology = Topology("huge", checkpoints=f"{folder}/saved", state_memory=MEMORY)
        draws = topology.spout("draws", Draws(keys, batches, may_end=done.exists))
        counts = topology.bolt("counts", Counts(), inputs=draws.by("key"), tasks=2)
        threading.Thread(target=_watch_memory, args=(peaks, stop), daemon=True).start()
        with start(topology, collect=[counts]) as handle:

            def reach(tuples):
                while (status := handle.status()).counts["counts"].executed < tuples:
                    if status.is_over:
                        raise SystemExit(status.failure)
                    time.sleep(0.5)
                return status

            loaded = reach(keys)
            size = loaded.checkpoints.bytes / 1e9
            print(f"Loaded {keys:,} keys, {size:.1f} GB, at {keys / loaded.seconds:,.0f} a second")
            victim = next(id for id, slot in handle.assignment().items() if id and slot)
            assert cluster.kill_task(handle, victim)
            status = reach(keys + batches * BATCH // 2)
            assert sum(status.restarts.values()) == 1
            print(f"From the kill until tuples flowed: {status.checkpoints.restore_seconds:.1f} s")
            handle.rebalance({"counts": 3})
            seconds = handle.status().checkpoints.restore_seconds
            print(f"From the rescale's checkpoint until they flowed: {seconds:.1f} s", flush=True)
            done.touch()
            job.check(handle.wait()[counts], job.expected(keys, batches))
        stop.set()
    print("Exact. Most memory:", ", ".join(f"{name} {n >> 20} MiB" for name, n in peaks.items()))
    return ["700 MiB for each process"] * (max(peaks.values()) > MOST_MEMORY)
