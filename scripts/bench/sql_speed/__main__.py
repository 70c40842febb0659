"""Measures streaming SQL. Every answer is checked."""

import argparse
import sys

from sql_speed import auctions, columns, delay

PARTS = {
    "nexmark": auctions.race,
    "memory": auctions.memory,
    "parquet": columns.race,
    "delay": delay.race,
}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench/sql", description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="one part; may be repeated")
    parser.add_argument(
        "--query", action="append", help="one of Nexmark's, such as q5; may be repeated"
    )
    parser.add_argument("--events", type=int, default=10_000_000, help="how many Nexmark has")
    parser.add_argument("--alone", action="store_true", help="leave Flink out")
    parser.add_argument("--chart", metavar="FILE", help="draw Nexmark's ratios, as SVG")
    options = parser.parse_args()
    missed = []
    for name in options.only or PARTS:
        print(f"\n{PARTS[name].__doc__}", flush=True)
        missed += PARTS[name](options)
    sys.exit(f"Short of the target: {', '.join(missed)}." if missed else 0)


main()
