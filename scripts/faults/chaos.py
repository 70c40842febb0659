"""Kills spouts and bolts with SIGKILL at random, and checks that no tuple is lost."""

import argparse
import random
import statistics
import sys
import tempfile
import time

import numbered
import ray

from rainband.actors import LocalCluster, start

TARGET = 3


@ray.remote(num_cpus=0)
class Bare:
    def ping(self):
        pass


def bare_start():
    began = time.monotonic()
    actor = Bare.remote()
    ray.get(actor.ping.remote())
    seconds = time.monotonic() - began
    ray.kill(actor)
    return seconds


def summary(times):
    return f"median {statistics.median(times):.2f} s, from {min(times):.2f} to {max(times):.2f} s"


def main():
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--tuples", type=int, default=1_000_000)
    parser.add_argument("--kills", type=int, default=24)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    rng = random.Random(options.seed)
    print(f"seed {options.seed}")
    with tempfile.TemporaryDirectory() as folder, LocalCluster():
        # Paced so that the input outlasts the kills.
        topology = numbered.build(folder, options.tuples, options.tuples / (1.5 * options.kills))
        bare = [bare_start() for _ in range(9)]
        recoveries = []
        with start(topology) as handle:
            slots = handle.assignment()
            for _ in range(options.kills):
                time.sleep(rng.random())
                task = rng.choice(list(slots))
                recoveries.append(numbered.kill(folder, task))
                print(f"killed {slots[task].component} {task}: back in {recoveries[-1]:.2f} s")
            result = handle.wait()
        whole = numbered.check(folder, options.tuples)
    ratio = statistics.median(recoveries) / statistics.median(bare)
    print(f"restarts: {result.restarts}")
    print(f"from a kill to a tuple through the new process: {summary(recoveries)}")
    print(f"to start a bare Ray actor: {summary(bare)}")
    print(f"recovery takes {ratio:.2f}x that; the target is {TARGET}x")
    sys.exit(not whole or ratio > TARGET)


if __name__ == "__main__":
    main()
