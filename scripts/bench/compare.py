"""Runs the same jobs on Rainband and on Bytewax, in turns, and compares the rates."""

import argparse
import gzip
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import events

HERE = Path(__file__).parent
BYTEWAX = "bytewax==0.21.1"
CHECKPOINT_COST = 0.1


def bytewax_python():
    """Bytewax gets an environment of its own, on the same interpreter."""
    home = Path(sys.prefix, "peers", "bytewax")
    if not (home / "installed").exists():
        subprocess.run(["uv", "venv", "-q", "--clear", "-p", sys.executable, home], check=True)
        install = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", home, BYTEWAX]
        subprocess.run(install, check=True)
        (home / "installed").touch()
    return home / "bin" / "python"


def measure(command, expected, size):
    """Items per second from the first read to the last counted, and the seconds before that."""
    launched = time.time()
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    if report["counts"] != expected:
        sys.exit(f"Wrong counts from {command}")
    return size / (report["ended"] - report["began"]), report["began"] - launched


def race(title, engines, expected, size, rounds):
    """Prints a table, and returns each engine's median."""
    runs = {name: [] for name in engines}
    for number in range(1, rounds + 1):
        for name, command in engines.items():
            runs[name].append(measure(command, expected, size))
        print(f"round {number}:", *(f"{run[-1][0]:>10,.0f}" for run in runs.values()), flush=True)
    print(f"{title}: {size:,} items; medians of {rounds} rounds; every result checked")
    print(f"{'':26}{'items/s':>11}{'lowest':>11}{'highest':>11}{'start-up':>10}")
    medians = {name: statistics.median(rate for rate, _ in run) for name, run in runs.items()}
    for name, run in runs.items():
        rates, starts = zip(*run, strict=True)
        print(
            f"{name:26}{medians[name]:>11,.0f}{min(rates):>11,.0f}{max(rates):>11,.0f}"
            f"{statistics.median(starts):>8.1f} s"
        )
    return medians


def lead(medians, ours, theirs, target):
    """Returns whether the target is met."""
    ratio = medians[ours] / medians[theirs]
    verdict = "met" if ratio >= target else "MISSED"
    print(f"{ours} is {ratio:.2f}x {theirs}; the target of {target}x is {verdict}.", flush=True)
    return ratio >= target


def checkpoint_cost(command):
    """This machine's speed drifts more than that between runs, but less from second to second."""
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    costs = [1 - during / between for during, between in report["pairs"]]
    return statistics.mean(costs), statistics.stdev(costs) / len(costs) ** 0.5, len(costs)


def bolts(path, expected, options):
    ours = [sys.executable, HERE / "rainband_wordcount.py"]
    theirs = [bytewax_python(), HERE / "bytewax_wordcount.py", path]
    engines = {
        "Rainband, checkpoints": [*ours, path, "state"],
        "Rainband, no checkpoints": [*ours, path, "unsaved"],
        "Rainband, tuple trees": [*ours, path, "trees"],
        "Bytewax, a step per word": [*theirs, "step"],
        "Bytewax, batches by key": [*theirs, "batch"],
    }
    medians = race("Word count, by bolts", engines, expected, expected.total(), options.rounds)
    state, unsaved, trees, step, _ = engines
    met = [lead(medians, name, step, 3) for name in (state, trees)]
    longer = path.with_name("longer.txt")
    longer.write_bytes(path.read_bytes() * 12)
    cost, error, pairs = checkpoint_cost([*ours, longer, "paired"])
    print(
        f"A checkpoint every second costs {cost:.1%} ± {error:.1%} within one run ({pairs} of "
        f"them), and {1 - medians[state] / medians[unsaved]:.1%} by the medians above; the target "
        f"is under {CHECKPOINT_COST:.0%}."
    )
    return all(met) and cost < CHECKPOINT_COST


def fluent(path, expected, options):
    theirs = [bytewax_python(), HERE / "bytewax_wordcount.py", path, "count"]
    engines = {
        "Rainband": [sys.executable, HERE / "rainband_fluent.py", "count", path],
        "Bytewax, one process": [*theirs, "1"],
        "Bytewax, two processes": [*theirs, "2"],
    }
    medians = race("Word count, built in", engines, expected, expected.total(), options.rounds)
    return lead(medians, "Rainband", max(list(engines)[1:], key=medians.get), 6)


def window(path, expected, options):
    size = options.events
    engines = {
        "Rainband": [sys.executable, HERE / "rainband_fluent.py", "window", str(size)],
        # With two processes, it is several times slower at this.
        "Bytewax": [bytewax_python(), HERE / "bytewax_window.py", str(size), "1"],
    }
    medians = race("Keyed windows", engines, events.expected(size), size, options.rounds)
    return lead(medians, *engines, 4)


def main():
    jobs = {job.__name__: job for job in (bolts, fluent, window)}
    parser = argparse.ArgumentParser(prog="scripts/bench/run", description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 text file, or one gzipped")
    parser.add_argument("--only", choices=jobs, action="append", help="one job; may be repeated")
    parser.add_argument("--repeat", type=int, default=20, help="copies of the text to count")
    parser.add_argument("--events", type=int, default=2_000_000, help="for the windows")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    data = options.text.read_bytes()
    text = (gzip.decompress(data) if options.text.suffix == ".gz" else data).decode() + "\n"
    expected = Counter({w: n * options.repeat for w, n in Counter(text.lower().split()).items()})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "text.txt")
        path.write_text(text * options.repeat, encoding="utf-8")
        met = [jobs[name](path, expected, options) for name in options.only or jobs]
    sys.exit(0 if all(met) else "Short of a target.")


if __name__ == "__main__":
    main()
