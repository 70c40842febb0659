"""Runs each everyday job on n rows and on ten times as many, and compares its time and state."""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

from ours import everyday
from workloads import orders
from workloads.order_answers import ANSWERS, long_frame

from rainband.actors import LocalCluster, Simulation, run
from rainband.topology import agg

GROWTH = 10
TIME_LIMIT = 15  # times as long; the rest is for noise, and for the CPU's caches
STATE_LIMIT = 1.5  # times as much
KEYS = 100  # so few that the cards' frames fill in the short run too, even beside a hot one
BOUNDED = ["lookup", "asof", "distinct", "rolling"]
LOOKS = 10  # at the state, in each run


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


def timed(name, folder, size, hot):
    """On Ray: the seconds from the first row to the last result, and the tasks' CPU seconds."""
    source = name.partition("-")[0]
    folder, made = files(folder, source, size, hot)
    job = everyday.Job(steps_of(name, size), source, folder, tasks=1)
    report = job.report(run(job.topology, collect=job.collect))
    check(name, report["counts"], made)
    return report["ended"] - report["began"], report["cpu"]


def peak_state(name, folder, size, hot):
    """In the simulator: the most keys and bytes that all steps had at any of a few checkpoints.

    A run on Ray may be over before its first checkpoint, and the bytes are those of a snapshot.
    """
    folder, made = files(folder, name, size, hot)
    job, peak = everyday.Job(steps_of(name, size), name, folder, tasks=1), (0, 0)
    feed = ["rows", "side"] if made.side else ["rows"]
    with Simulation(job.topology, feed=feed, collect=[job.out]) as sim:
        side = made.side
        if name == "lookup":
            sim.send("side", side)
            sim.end("side")
            side = []
        for part in range(LOOKS):
            for spout, rows in ("side", side), ("rows", made.rows):
                if rows := rows[len(rows) * part // LOOKS : len(rows) * (part + 1) // LOOKS]:
                    sim.send(spout, rows)
            sim.take(job.out)
            measures = [task._measures for task in sim.status().tasks.values()]
            now = sum(m.keys for m in measures), sum(m.state_bytes for m in measures)
            peak = tuple(map(max, peak, now))
        check(name, job.counts(sim.finish()), made)
    return peak


def check(name, counts, made):
    if counts != ANSWERS[name](made):
        sys.exit(f"Wrong counts from {name}, on {len(made.rows):,} rows")


def compare(name, folder, size, hot):
    """Prints a row of the table, and returns what is short of its target."""

    def both(measure):
        """Each of its figures, for n rows and for more."""
        return zip(*(measure(name, folder, n, hot) for n in (size, GROWTH * size)), strict=True)

    (short, long), cpu = both(timed)
    row = f"{name:18}{'hot' if hot else 'uniform':8}{short:7.2f}{long:7.2f}{long / short:7.1f}x"
    row += f"{cpu[1] / cpu[0]:7.1f}x" if cpu[0] else " " * 8  # CPU time comes in ticks of 10 ms
    missed = ["time"] * (long / short > TIME_LIMIT)
    if name in BOUNDED:
        state = list(both(peak_state))
        row += "".join(f"{small:10,}{large:10,}" for small, large in state)
        missed += ["state"] * any(not 0 < large <= STATE_LIMIT * small for small, large in state)
    print(row, *(f"MISSED {what}" for what in missed), sep="  ", flush=True)
    return missed


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench/growth", description=__doc__)
    parser.add_argument("--only", choices=ANSWERS, action="append", help="one job; may be repeated")
    parser.add_argument("--rows", type=int, default=40_000, help="n, the rows of the short runs")
    options = parser.parse_args()
    if options.rows < (hour := orders.HOUR // orders.STEP):
        parser.error(f"--rows must be at least {hour:,}, the hour that fills the state of distinct")
    print(f"n is {options.rows:,} rows. State is shown where it has a bound. Every result checked")
    print(f"{'':26}{'seconds':>14}{'ratio of':>16}{'peak keys':>20}{'peak bytes':>20}")
    print(f"{'job':18}{'keys':8}{'n':>7}{'10 n':>7}{'time':>8}{'CPU':>8}", end="")
    print(f"{'n':>10}{'10 n':>10}" * 2, flush=True)
    missed = []
    with tempfile.TemporaryDirectory() as folder, LocalCluster():
        for name in [name for name in ANSWERS if name in (options.only or ANSWERS)]:
            for hot in False, True:
                missed += compare(name, Path(folder), options.rows, hot)
    sys.exit(f"Short of {len(missed)} target(s)." if missed else 0)


if __name__ == "__main__":
    main()
