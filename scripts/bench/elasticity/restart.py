"""From the kill of a submitted topology's coordinator to the next commit."""

import os
import signal
import statistics
import tempfile
import time

from elasticity.shared import Count, Keys, in_coordinator, until

from rainband.actors import submit
from rainband.topology import Topology

ROUNDS = 5
MOST = 3  # times the start


def _round():
    with tempfile.TemporaryDirectory() as folder:
        topology = Topology("restart", checkpoints=folder)
        topology.bolt(
            "count", Count(), inputs=topology.spout("keys", Keys(1000)).by("key"), tasks=3
        )
        began = time.monotonic()
        with submit(topology) as handle:
            start = time.monotonic() - began
            until(lambda: handle.status().checkpoints.completed > 3)
            os.kill(in_coordinator(os.getpid), signal.SIGKILL)
            began = time.monotonic()
            until(
                lambda: (now := handle.status()).coordinator_restarts and now.checkpoints.completed
            )
            restart = time.monotonic() - began
            if handle.query("count", "key 0") < 2:
                raise SystemExit("The state was lost.")
            handle.kill()
    time.sleep(3)  # for Ray to replace its idle workers
    return start, restart


def measure():
    """A topology of four tasks on a running Ray; medians of 5"""
    start, restart = map(statistics.median, zip(*(_round() for _ in range(ROUNDS)), strict=True))
    print(f"Start {start:.2f} s; from the kill to a commit {restart:.2f} s: {restart / start:.2f}x")
    return ["a restart within three starts"] * (restart > MOST * start)
