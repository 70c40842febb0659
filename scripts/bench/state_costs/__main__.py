"""Measures what state and its checkpoints cost. Every result is checked."""

import argparse
import sys

from state_costs import changes, huge, speed, whole

PARTS = {
    "whole": whole.pauses,
    "slow": whole.slow_bolt,
    "changes": changes.pauses,
    "written": changes.long_run,
    "hot": speed.hot_keys,
    "random": speed.random_keys,
    "huge": huge.kill_and_rescale,
}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench/state", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="one part; may be repeated")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the larger key counts")
    options = parser.parse_args()
    missed = []
    for name in options.only or PARTS:
        print(f"\n{PARTS[name].__doc__}", flush=True)
        missed += PARTS[name](options.scale)
    sys.exit(f"Short of the target: {', '.join(missed)}." if missed else 0)


main()
