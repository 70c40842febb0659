"""Runs the same jobs on Rainband and on its peers, in turns, and compares them."""

import argparse
import gzip
import json
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from peers import bytewax, flink, pathway, storm
from workloads import ads, arrays, events

from comparison import chart
from comparison.ads_topic import filled_topic
from comparison.racing import Board, latency, report_of, throughput

BENCH = Path(__file__).parents[1]
CHECKPOINT_COST = 0.1
LATENCY_SECONDS = 5
ARRAYS = 2000


def ours(program, *arguments):
    return [sys.executable, BENCH / "ours" / f"{program}.py", *map(str, arguments)]


def baseline(program, *arguments):
    return [sys.executable, BENCH / "baselines" / f"{program}.py", *map(str, arguments)]


def rates(commands, expected, size):
    """Each command is a function, so that a peer is installed only when it is needed."""
    return {
        name: lambda command=command: throughput(command(), expected, size)
        for name, command in commands.items()
    }


def text_file(options, repeat):
    """Its path, and the count of each word. Less than one copy is that share of the lines."""
    data = options.text.read_bytes()
    text = (gzip.decompress(data) if options.text.suffix == ".gz" else data).decode() + "\n"
    if repeat < 1:
        text, repeat = text[: text.index("\n", int(repeat * len(text))) + 1], 1
    path = options.folder / f"text-{len(text) * repeat}.txt"
    path.write_text(text * repeat, encoding="utf-8")
    return path, Counter({word: n * repeat for word, n in Counter(text.lower().split()).items()})


def words(board, options):
    (path, expected), (short, few) = text_file(options, options.repeat), text_file(options, 0.25)
    trees, state, fluent = "Rainband, tuple trees", "Rainband, exactly once", "Rainband, fluent"
    java, sparse = "Storm, Java", "Storm, streamparse"
    commands = {
        trees: lambda: ours("wordcount", path, "trees"),
        "Bytewax, a step per word": lambda: bytewax.wordcount(path, "step"),
        state: lambda: ours("wordcount", path, "state"),
        "Flink, Java": lambda: flink.wordcount(path),
        fluent: lambda: ours("fluent", "count", path),
        "Bytewax, built in, one process": lambda: bytewax.wordcount(path, "count", 1),
        "Bytewax, built in, two processes": lambda: bytewax.wordcount(path, "count", 2),
        "Pathway, built in": lambda: pathway.wordcount(path),
        java: lambda: storm.wordcount(path),
    }
    engines = rates(commands, expected, expected.total())
    engines |= rates({sparse: lambda: storm.streamparse_wordcount(short)}, few, few.total())
    board.race(f"Word count: {expected.total():,} words", engines)
    board.target(trees, "Bytewax, a step per word", "at least", 5)
    board.target(trees, java, "above", 1)
    board.target(trees, sparse, "at least", 20)
    board.target(state, "Bytewax, a step per word", "at least", 5)
    board.target(state, "Flink, Java", "at least", 1)
    board.target(fluent, board.best("Bytewax, built in", "Pathway"), "at least", 8)
    board.target(fluent, "Flink, Java", "at least", 2)


def checkpoints(board, options):
    """The speed of a machine drifts more than this cost between runs, but less within one."""
    path, _ = text_file(options, options.repeat * 12)
    pairs = report_of(ours("wordcount", path, "paired"))["pairs"]
    costs = [1 - during / between for during, between in pairs]
    cost, error = statistics.mean(costs), statistics.stdev(costs) / len(costs) ** 0.5
    print("\nA checkpoint every second")
    found = f"{cost:.1%} ± {error:.1%} of the word count, over {len(costs)} of them"
    board.verdict(cost < CHECKPOINT_COST, f"it costs {found}; wanted below {CHECKPOINT_COST:.0%}")


def window(board, options):
    size = options.events
    commands = {
        "Rainband": lambda: ours("fluent", "window", size),
        "Bytewax": lambda: bytewax.window(size, 1),  # with two, it is several times slower at this
    }
    board.race(f"Keyed windows: {size:,} events", rates(commands, events.expected(size), size))
    board.target(*commands, "at least", 4)


def yahoo(board, options):
    folder, size = options.folder / "ads", options.ads
    ads.write(folder, size)
    expected = ads.expected(folder)

    def race(name, source):
        commands = {
            "Rainband": lambda: ours("yahoo", source()),
            "Bytewax, one process": lambda: bytewax.yahoo(source(), 1),
            "Bytewax, two processes": lambda: bytewax.yahoo(source(), 2),
            # Another program, in which the user's code does the counting. It has no target.
            "Counted by hand, on Bytewax": lambda: bytewax.yahoo(source(), 2, combine=True),
        }
        board.race(f"Yahoo, from {name}: {size:,} events", rates(commands, expected, size))
        board.target("Rainband", board.best("Bytewax"), "at least", 5)

    race("files", lambda: folder)
    with filled_topic(folder, size) as url:
        race("Kafka", url)


def latencies(board, options):
    def race(title, our_rate, their_rate, **more):
        seconds = LATENCY_SECONDS
        engines = {
            "Rainband": lambda: latency(ours("latency", our_rate, seconds)),
            "Storm, Java": lambda: latency(storm.latency(their_rate, seconds)),
        }
        board.race(f"Complete latency, {title}", engines | more)

    ring = baseline("bare_zeromq", "ring", 1000, LATENCY_SECONDS)
    race("at 1,000 sentences/s", 1000, 1000, ZeroMQ=lambda: latency(ring))
    board.target("Rainband", "ZeroMQ", "within", 3, "p50 ms")
    board.target("Rainband", "Storm, Java", "below", 1, "p99 ms")
    race("at each one's peak", 0, 0)
    halves = [round((board.median(name) or 0) / 2) for name in ("Rainband", "Storm, Java")]
    race("at half of that", *halves)
    board.target("Rainband", "Storm, Java", "below", 1, "p99 ms")


def big_arrays(board, options):
    commands = {
        "Rainband": lambda: ours("arrays", ARRAYS),
        "ZeroMQ": lambda: baseline("bare_zeromq", "arrays", ARRAYS),
    }
    board.race("Arrays of 1 MiB, two hops", rates(commands, arrays.expected(ARRAYS), ARRAYS))
    board.target(*commands, "at least", 0.5)


def start(board, options):
    def seconds(command):
        return lambda: {"seconds": 1 / throughput(command, {"up": 1}, 1)["rate"]}

    engines = {"Rainband": seconds(ours("start")), "Ray": seconds(baseline("bare_ray"))}
    board.race("Starting", engines)
    board.target("Rainband", "Ray", "within", 1.3, "seconds")


JOBS = {
    "words": words,
    "yahoo": yahoo,
    "window": window,
    "latency": latencies,
    "arrays": big_arrays,
    "start": start,
    "checkpoints": checkpoints,
}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench/run", description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 text file, or one gzipped")
    parser.add_argument("--only", choices=JOBS, action="append", help="one job; may be repeated")
    parser.add_argument("--repeat", type=int, default=20, help="copies of the text to count")
    parser.add_argument("--events", type=int, default=2_000_000, help="for the windows")
    parser.add_argument("--ads", type=int, default=3_000_000, help="events for Yahoo's job")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, help="a file for every round's figures")
    parser.add_argument("--chart", type=Path, help="an SVG file for the rates")
    options = parser.parse_args()
    if not options.text.is_file():
        parser.error(f"{options.text} is no file")
    if min(options.repeat, options.events, options.ads, options.rounds) < 1:
        parser.error("--repeat, --events, --ads and --rounds must be at least 1")
    board = Board(options.rounds)
    with tempfile.TemporaryDirectory() as folder:
        options.folder = Path(folder)
        for name in options.only or JOBS:
            JOBS[name](board, options)
            if options.json:
                options.json.write_text(json.dumps(board.races, indent=1))
    if options.chart:
        chart.draw(board.races, options.chart)
    sys.exit(f"Short of {board.missed} target(s)." if board.missed else 0)


if __name__ == "__main__":
    main()
