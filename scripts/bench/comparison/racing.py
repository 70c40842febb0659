"""Runs engines in turns, checks what they report, and holds their medians against the targets."""

import json
import operator
import statistics
import subprocess
import sys
import time
from collections import defaultdict

from peers import Unavailable

FORMATS = {"rate": ",.0f", "start-up": ".1f", "seconds": ".2f", "p50 ms": ".3f", "p99 ms": ".3f"}
FORMATS |= {"CPU ns": ",.0f", "CPU ms a frame": ".3f"}
TESTS = {"at least": operator.ge, "above": operator.gt, "within": operator.le, "below": operator.lt}


def report_of(command):
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def throughput(command, expected, size):
    """Items per second from the first read to the last counted, and the seconds before that.

    If the program reports its CPU time, "CPU ns" is that time for each item.
    """
    launched = time.time()
    report = report_of(command)
    if report["counts"] != expected:
        sys.exit(f"Wrong counts from {command}")
    figures = {
        "rate": size / (report["ended"] - report["began"]),
        "start-up": report["began"] - launched,
    }
    return figures | ({"CPU ns": report["cpu"] / size * 1e9} if "cpu" in report else {})


def latency(command, frames=False):
    """`frames` adds the CPU time of a frame, which holds only while sentences travel alone."""
    report = report_of(command)
    if abs(report["acked"] - report["expected"]) > 1:  # one may round to either side of a bound
        sys.exit(f"{report['acked']} of {report['expected']} were acked by {command}")
    figures = {"rate": report["rate"], "p50 ms": report["p50"] * 1e3, "p99 ms": report["p99"] * 1e3}
    return figures | ({"CPU ms a frame": report["frame"] * 1e3} if frames else {})


class Board:
    """`races` has each figure of each round, by title and engine.

    An engine whose name contains one of `without` is not run, and no target is held against it.
    """

    def __init__(self, rounds, without=()):
        self.rounds, self.without, self.races, self.missed = rounds, without, {}, 0

    def left_out(self, engine):
        return any(peer in engine.lower().replace(" ", "-") for peer in self.without)

    def race(self, title, engines):
        """Each engine is a function that runs it once, and returns its figures by name."""
        engines = {name: run for name, run in engines.items() if not self.left_out(name)}
        runs, absent = {name: defaultdict(list) for name in engines}, {}
        print(f"\n{title}", flush=True)
        for number in range(1, self.rounds + 1):
            shown = []
            for name in [name for name in engines if name not in absent]:
                try:
                    figures = engines[name]()
                except Unavailable as reason:
                    absent[name] = reason
                    continue
                for figure, value in figures.items():
                    runs[name][figure].append(value)
                shown.append(format(*next((v, FORMATS[f]) for f, v in figures.items())))
            print(f"  round {number}:", *shown, sep="  ", flush=True)
        print(f"  medians of {self.rounds} rounds (lowest to highest); every result checked")
        for name, run in runs.items():
            cells = [_spread(figure, values) for figure, values in run.items()]
            print(f"  {name:40}", *cells or [f"could not be had: {absent[name]}"], sep="  ")
        self.races[title] = self._last = {name: run for name, run in runs.items() if run}

    def median(self, engine, figure="rate"):
        """In the last race."""
        return statistics.median(self._last[engine][figure]) if engine in self._last else None

    def best(self, *prefixes):
        names = [name for name in self._last if name.startswith(prefixes)]
        return max(names, key=self.median, default=" or ".join(prefixes))

    def target(self, ours, theirs, test, bound, figure="rate"):
        if not self.left_out(theirs):
            ratio, text = self._ratio(ours, theirs, figure)
            met = ratio is not None and TESTS[test](ratio, bound)
            self.verdict(met, f"{text}; wanted {test} {bound}x")

    def compare(self, ours, theirs, figure="rate"):
        """Shows a ratio that has no target."""
        if not self.left_out(theirs):
            print(f"         {self._ratio(ours, theirs, figure)[1]}", flush=True)

    def _ratio(self, ours, theirs, figure):
        medians = self.median(ours, figure), self.median(theirs, figure)
        ratio = None if None in medians else medians[0] / medians[1]
        found = "not measured" if ratio is None else f"{ratio:.2f}x"
        return ratio, f"{figure} of [{ours}] to [{theirs}]: {found}"

    def verdict(self, met, text):
        self.missed += not met
        print(f"  {'met   ' if met else 'MISSED'} {text}", flush=True)


def _spread(figure, values):
    form = FORMATS[figure]
    median, low, high = (format(f(values), form) for f in (statistics.median, min, max))
    return f"{figure} {median} ({low} to {high})"
