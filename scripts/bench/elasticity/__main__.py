"""Measures a coordinator's restart, the gap of a rescale, and a coordinator of 1,000 tasks."""

import argparse
import sys

from elasticity import crowd, gap, restart

from rainband.actors import LocalCluster

PARTS = {"restart": restart.measure, "gap": gap.measure, "crowd": crowd.measure}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench/elastic", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="one part; may be repeated")
    missed, names = [], parser.parse_args().only or PARTS
    with LocalCluster():
        for name in names:
            print(f"\n{PARTS[name].__doc__}", flush=True)
            missed += PARTS[name]()
    sys.exit(f"Short of the target: {', '.join(missed)}." if missed else 0)


main()
