"""Counts the words of one text with Rainband and with Bytewax, in turns, and compares the rates."""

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

HERE = Path(__file__).parent
BYTEWAX = "bytewax==0.21.1"
STATE, UNSAVED, TREES = "Rainband, checkpoints", "Rainband, no checkpoints", "Rainband, tuple trees"
TARGET = 3.0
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


def measure(command, expected):
    """Words per second from the first line read to the last word counted, and seconds before."""
    launched = time.time()
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    if report["counts"] != expected:
        sys.exit(f"Wrong counts from {command}")
    return expected.total() / (report["ended"] - report["began"]), report["began"] - launched


def checkpoint_cost(command):
    """This machine's speed drifts more than that between runs, but less from second to second."""
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    costs = [1 - during / between for during, between in report["pairs"]]
    return statistics.mean(costs), statistics.stdev(costs) / len(costs) ** 0.5, len(costs)


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench/run", description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 text file, or one gzipped")
    parser.add_argument("--repeat", type=int, default=20, help="copies of the text to count")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    data = options.text.read_bytes()
    text = (gzip.decompress(data) if options.text.suffix == ".gz" else data).decode() + "\n"
    expected = Counter({w: n * options.repeat for w, n in Counter(text.lower().split()).items()})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "text.txt")
        path.write_text(text * options.repeat, encoding="utf-8")
        bytewax = [bytewax_python(), HERE / "bytewax_wordcount.py", path]
        rainband = [sys.executable, HERE / "rainband_wordcount.py", path]
        engines = {
            STATE: [*rainband, "state"],
            UNSAVED: [*rainband, "unsaved"],
            TREES: [*rainband, "trees"],
            "Bytewax, a step per word": [*bytewax, "step"],
            "Bytewax, batches by key": [*bytewax, "batch"],
        }
        runs = {name: [] for name in engines}
        for number in range(1, options.rounds + 1):
            for name, command in engines.items():
                runs[name].append(measure(command, expected))
            print(
                f"round {number}:", *(f"{run[-1][0]:>10,.0f}" for run in runs.values()), flush=True
            )
        path.write_text(text * options.repeat * 12, encoding="utf-8")
        cost, error, pairs = checkpoint_cost([*rainband, "paired"])

    print(f"\n{expected.total():,} words; medians of {options.rounds} rounds; every count checked")
    print(f"{'':26}{'words/s':>11}{'lowest':>11}{'highest':>11}{'start-up':>10}{'Rainband is':>13}")
    medians = {name: statistics.median(rate for rate, _ in run) for name, run in runs.items()}
    for name, run in runs.items():
        rates, starts = zip(*run, strict=True)
        print(
            f"{name:26}{medians[name]:>11,.0f}{min(rates):>11,.0f}{max(rates):>11,.0f}"
            f"{statistics.median(starts):>8.1f} s{medians[STATE] / medians[name]:>12.2f}x"
        )
    print(
        f"A checkpoint every second costs {cost:.1%} ± {error:.1%} within one run ({pairs} of them), "
        f"and {1 - medians[STATE] / medians[UNSAVED]:.1%} by the medians above."
    )
    if min(medians[STATE], medians[TREES]) < TARGET * medians["Bytewax, a step per word"]:
        sys.exit(f"Short of the target: {TARGET:g}x Bytewax with a step per word.")
    if cost >= CHECKPOINT_COST:
        sys.exit(f"Short of the target: checkpoints should cost under {CHECKPOINT_COST:.0%}.")


if __name__ == "__main__":
    main()
