"""The same streamparse classes, hosted in the tasks and as `python -m streamparse.run` children.

Both have the same tasks and ack every word. The clock runs from the first line to the last ack,
so starting the children is not counted, and no emit waits for task ids.
"""

import argparse
import importlib
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

from rainband.actors import LocalCluster, start
from rainband.topology.storm import from_streamparse, stream_of

PROJECT = Path(__file__).absolute().with_name("sparse_project")
TARGET = 5
COUNTERS = 2

sys.path.insert(0, str(PROJECT / "src"))
counting = importlib.import_module("counting")


def expected(lines, sent):
    laps, rest = divmod(sent, len(lines))
    lap = Counter(word for line in lines for word in line.lower().split())
    counts = Counter(word for line in lines[:rest] for word in line.lower().split())
    return counts + Counter({word: laps * count for word, count in lap.items()})


def words_per_second(text, seconds, hosted):
    config = {"bench.text": text, "bench.seconds": seconds}
    topology = from_streamparse(counting.WordCount, project=PROJECT, config=config, hosted=hosted)
    out = stream_of(topology, "count")
    with start(topology, collect=[out]) as handle:
        deadline = time.monotonic() + seconds + 120
        time.sleep(seconds)
        while (status := handle.status()).counts["count"].emitted < COUNTERS:
            if status.state == "failed" or time.monotonic() > deadline:
                handle.kill(drain=False)
                sys.exit("The count never ended.")
            time.sleep(0.2)
        rows = handle.kill()[out]
    counts = sum((Counter(row.counts) for row in rows), Counter())
    if counts != expected(counting.read_lines(text), rows[0].lines):
        sys.exit(f"The counts are wrong, with hosted={hosted}.")
    return counts.total() / rows[0].seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 text file, which may be gzipped")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=7, help="how long each run reads for")
    options = parser.parse_args()
    text = str(options.text.absolute())
    if not options.text.is_file() or not counting.read_lines(text):
        parser.error(f"{options.text} must be a file with words in it")
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    rates = {"hosted": [], "multilang": []}
    with LocalCluster():
        for turn in range(options.rounds):
            for way in sorted(rates, reverse=turn % 2 == 1):
                rates[way].append(words_per_second(text, options.seconds, way == "hosted"))
                print(f"round {turn + 1}, {way}: {rates[way][-1]:,.0f} words/s", flush=True)
    medians = {way: statistics.median(found) for way, found in rates.items()}
    for way, found in rates.items():
        print(f"{way}: {medians[way]:,.0f} words/s ({min(found):,.0f} to {max(found):,.0f})")
    ratio = medians["hosted"] / medians["multilang"]
    print(f"Every count was right. Hosted is {ratio:.1f} times as fast; the target is {TARGET}.")
    return ratio < TARGET


if __name__ == "__main__":
    sys.exit(main())
