"""Runs behind a slow sink with periodic kills, and checks that memory and descriptors stay flat."""

import argparse
import itertools
import sys
import tempfile
import time

import numbered
import psutil
import swinging

from rainband.actors import LocalCluster, start

SPARED, VICTIMS = (0, 2, 4), (1, 3, 5)  # one task of each component
MAX_GROWTH = {"MiB": 8, "descriptors": 4}


def coordinator():
    for process in psutil.Process().children(recursive=True):
        if "CoordinatorActor" in " ".join(process.as_dict(["cmdline"])["cmdline"] or []):
            return process


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--period", type=float, default=10, help="seconds between kills")
    parser.add_argument("--swinging", action="store_true", help=swinging.__doc__)
    options = parser.parse_args()
    if options.swinging:
        sys.exit(not swinging.soak(options.minutes, options.period))
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(),
        start(numbered.build(folder, 10**12, 10**6, pause=0.001)) as handle,
    ):
        numbered.until(lambda: len(numbered.processes(folder)) == 6)
        watched = {"driver": psutil.Process(), "coordinator": coordinator()}
        for task in SPARED:
            pid, _ = numbered.processes(folder)[task]
            watched[handle.assignment()[task].component] = psutil.Process(pid)
        samples = {(name, unit): [] for name in watched for unit in MAX_GROWTH}
        end = time.monotonic() + 60 * options.minutes
        for victim in itertools.takewhile(
            lambda _: time.monotonic() < end, itertools.cycle(VICTIMS)
        ):
            numbered.kill(folder, victim)
            time.sleep(options.period)
            for name, process in watched.items():
                samples[name, "MiB"].append(process.memory_info().rss / 2**20)
                samples[name, "descriptors"].append(process.num_fds())
        result = handle.kill()

    print(f"{result.counts['record'].executed:,} tuples, restarts {result.restarts}")
    print("The highest sample in each fifth of the run; growth counts from the second.")
    flat = True
    for (name, unit), values in samples.items():
        size = len(values)
        fifths = [max(values[size * i // 5 : size * (i + 1) // 5]) for i in range(5)]
        flat &= fifths[-1] - fifths[1] <= MAX_GROWTH[unit]
        print(f"{name:12}{unit:12}", *(f"{value:7.1f}" for value in fifths))
    sys.exit(not flat)


if __name__ == "__main__":
    main()
