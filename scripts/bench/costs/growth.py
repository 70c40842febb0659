"""Runs each everyday job on n rows and on ten times as many, and compares its time and state."""

import argparse
import functools
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path

from ours import everyday
from workloads import orders
from workloads.order_answers import ANSWERS, long_frame

from rainband.actors import LocalCluster, start
from rainband.topology import agg

GROWTH = 10
TIME_LIMIT = 15  # times as long; the rest is for noise, and for the CPU's caches
STATE_LIMIT = 3  # times as much, since the peak of a short run is easily missed
KEYS = 100  # so few that the cards' frames fill in the short run too, even beside a hot one
BOUNDED = ["lookup", "asof", "distinct", "rolling"]
LOOK_EVERY = 0.1  # seconds between looks at the status, and between a bounded job's checkpoints

Figures = namedtuple("Figures", ["seconds", "keys", "bytes"])


def steps_of(name, size):
    """The frames of "rolling-max" and "rolling-quantile" grow with the input, as a table does."""
    source, _, variant = name.partition("-")
    of = {"max": agg.max("amount"), "quantile": agg.quantile("amount", 0.5)}.get(variant)
    if of is None:
        return getattr(everyday, name.replace("-", "_"))
    frame = {"within": long_frame(size) / 1000} if source == "rolling" else {}
    return functools.partial(getattr(everyday, source), of=of, **frame)


@functools.lru_cache(4)  # the inputs of one source, whose jobs follow each other
def files(folder, source, size, hot):
    folder /= f"{source}-{size}-{hot}"
    return folder, orders.write(folder, source, size, hot, KEYS)


def measure(name, folder, size, hot):
    """The seconds from the first row to the last result, and the peak of all steps' state."""
    source = name.partition("-")[0]
    folder, made = files(folder, source, size, hot)
    # A state's bytes are those of its last snapshot, so a short run needs frequent checkpoints.
    interval = LOOK_EVERY if name in BOUNDED else None
    job = everyday.Job(steps_of(name, size), source, folder, 1, checkpoint_interval=interval)
    keys = saved = 0
    with start(job.topology, collect=job.collect) as handle:
        while not (status := handle.status()).is_over:
            measures = [task._measures for task in status.tasks.values()]
            keys = max(keys, sum(measure.keys for measure in measures))
            saved = max(saved, sum(measure.state_bytes for measure in measures))
            time.sleep(LOOK_EVERY)
        report = job.report(handle.wait())
    if report["counts"] != ANSWERS[name](made):
        sys.exit(f"Wrong counts from {name}, on {folder.name}")
    return Figures(report["ended"] - report["began"], keys, saved)


def compare(name, folder, size, hot):
    """Prints a row of the table, and returns what is short of its target."""
    small, large = (measure(name, folder, rows, hot) for rows in (size, GROWTH * size))
    ratio, keys = large.seconds / small.seconds, "hot" if hot else "uniform"
    row = f"{name:18}{keys:8}{small.seconds:8.2f}{large.seconds:8.2f}{ratio:8.1f}x"
    missed = ["time"] * (ratio > TIME_LIMIT)
    if name in BOUNDED:
        row += f"{small.keys:10,}{large.keys:10,}{small.bytes:12,}{large.bytes:12,}"
        if not (small.keys and small.bytes):
            missed.append("state, which was not seen: raise --rows")
        elif max(large.keys / small.keys, large.bytes / small.bytes) > STATE_LIMIT:
            missed.append("state")
    print(row, *(f"MISSED {what}" for what in missed), sep="  ", flush=True)
    return missed


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench/growth", description=__doc__)
    parser.add_argument("--only", choices=ANSWERS, action="append", help="one job; may be repeated")
    parser.add_argument("--rows", type=int, default=30_000, help="n, the rows of the short runs")
    options = parser.parse_args()
    if options.rows < 1:
        parser.error("--rows must be at least 1")
    print(f"n is {options.rows:,} rows. State is shown where it has a bound. Every result checked")
    print(f"{'':26}{'seconds':>16}{'':9}{'peak keys':>20}{'peak bytes':>24}")
    print(f"{'job':18}{'keys':8}{'n':>8}{'10 n':>8}{'ratio':>9}", end="")
    print(f"{'n':>10}{'10 n':>10}{'n':>12}{'10 n':>12}", flush=True)
    missed = []
    with tempfile.TemporaryDirectory() as folder, LocalCluster():
        for name in [name for name in ANSWERS if name in (options.only or ANSWERS)]:
            for hot in False, True:
                missed += compare(name, Path(folder), options.rows, hot)
    sys.exit(f"Short of {len(missed)} target(s)." if missed else 0)


if __name__ == "__main__":
    main()
