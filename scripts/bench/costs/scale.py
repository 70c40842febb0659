"""How costs grow with the number of tasks: 4 to 40 real ones, and 100 and 1,000 simulated."""

import argparse
import gzip
from pathlib import Path

import scale_real
import scale_simulated


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench/scale", description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 text file, or one gzipped")
    parser.add_argument("--only", choices=["real", "simulated"])
    options = parser.parse_args()
    data = options.text.read_bytes()
    lines = (gzip.decompress(data) if options.text.suffix == ".gz" else data).decode().splitlines()
    if options.only != "simulated":
        scale_real.report(lines)
    if options.only != "real":
        scale_simulated.report()


if __name__ == "__main__":
    main()
