"""Runs the same jobs on Rainband and on its peers, in turns, and compares them."""

import argparse
import functools
import gzip
import json
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from peers import bytewax, flink, klein, pathway, ray_data, storm
from workloads import ads, arrays, events, order_answers, orders, sales, scoring

from comparison import chart
from comparison.ads_topic import filled_topic
from comparison.racing import Board, latency, report_of, throughput

BENCH = Path(__file__).parents[1]
CHECKPOINT_COST = 0.1
LATENCY_SECONDS = 5
FRAME_MS = 0.09
ARRAYS = 2000
MOST_ROWS = 1 << 24  # a row's id is a float32
EVERYDAY = {
    "lookup": "Orders with their customer's row",
    "asof": "Orders with the rate at their time",
    "distinct": "Orders without repeats within an hour",
    "rolling": "Payments with the mean of their card's last 20",
    "table": "A count and a sum over a table of orders",
}
PATHWAY_SHARES = {"asof": 50, "rolling": 4}  # it is slow at these, and gets one row in so many
PEERS = ["bytewax", "flink", "klein", "pathway", "ray-data", "storm"]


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
    step, many = "Bytewax, a step per word", "Rainband, tuple trees, emit_many"
    commands = {
        trees: lambda: ours("wordcount", path, "trees"),
        many: lambda: ours("wordcount", path, "trees", "many"),
        step: lambda: bytewax.wordcount(path, "step"),
        state: lambda: ours("wordcount", path, "state"),
        "Flink, Java": lambda: flink.wordcount(path),
        fluent: lambda: ours("fluent", "count", path),
        "Bytewax, built in, one process": lambda: bytewax.wordcount(path, "count", 1),
        "Bytewax, built in, two processes": lambda: bytewax.wordcount(path, "count", 2),
        "Pathway, built in": lambda: pathway.wordcount(path),
        java: lambda: storm.wordcount(path),
    }
    engines = rates(commands, expected, expected.total())
    slow = {
        sparse: lambda: storm.streamparse_wordcount(short),
        "Klein, keyed state": lambda: klein.wordcount(short, "state"),
        "Klein, plain dict": lambda: klein.wordcount(short, "dict"),
    }
    engines |= rates(slow, few, few.total())
    board.race(f"Word count: {expected.total():,} words", engines)
    board.target(trees, step, "at least", 4)
    board.target(trees, java, "above", 1)
    board.target(trees, sparse, "at least", 20)
    board.target(state, step, "at least", 4.5)
    board.target(state, "Flink, Java", "at least", 1)
    board.target(fluent, board.best("Bytewax, built in", "Pathway"), "at least", 8)
    board.target(fluent, "Flink, Java", "at least", 2)
    board.compare(many, trees)
    board.compare(many, step)
    board.compare(trees, "Klein, plain dict")
    board.compare(state, "Klein, keyed state")


def scale(board, options):
    path, _ = text_file(options, 1)
    program = [sys.executable, BENCH / "costs" / "scale_real.py", path]
    engines = {
        f"Rainband, {tasks} tasks": lambda tasks=tasks: report_of([*program, tasks])
        for tasks in ("40", "4")
    }
    board.race("More tasks: an endless word count, with checkpoints", engines)
    board.target(*engines, "within", 2, "CPU ns")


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


@functools.cache
def ad_files(folder, size):
    """Their folder, and the right answer. Both of Yahoo's jobs use the same files."""
    ads.write(folder / "ads", size)
    return folder / "ads", ads.expected(folder / "ads")


def yahoo(board, options, name, source, bound, more):
    size, (_, expected) = options.ads, ad_files(options.folder, options.ads)
    commands = {
        "Rainband": lambda: ours("yahoo", source()),
        "Bytewax, one process": lambda: bytewax.yahoo(source(), 1),
        "Bytewax, two processes": lambda: bytewax.yahoo(source(), 2),
        # Another program, in which the user's code does the counting. It has no target.
        "Counted by hand, on Bytewax": lambda: bytewax.yahoo(source(), 2, combine=True),
    }
    board.race(f"Yahoo, from {name}: {size:,} events", rates(commands | more, expected, size))
    board.target("Rainband", board.best("Bytewax"), "at least", bound)


def yahoo_files(board, options):
    folder, _ = ad_files(options.folder, options.ads)
    loop = {"A bare msgspec loop": lambda: baseline("bare_loops", "yahoo", folder)}
    yahoo(board, options, "files", lambda: folder, 4, loop)
    board.target("Rainband", *loop, "within", 1.5, "CPU ns")


def yahoo_kafka(board, options):
    folder, _ = ad_files(options.folder, options.ads)
    with filled_topic(folder, options.ads) as url:
        yahoo(board, options, "Kafka", url, 2.5, {})


def csv_window(board, options):
    path, size = options.folder / "sales.csv", options.sales
    expected = sales.write(path, size)
    commands = {
        "Rainband": lambda: ours("csv_window", path),
        "A bare csv.reader loop": lambda: baseline("bare_loops", "csv", path),
    }
    board.race(f"Typed CSV into a window: {size:,} rows", rates(commands, expected, size))
    board.target(*commands, "within", 1.2, "CPU ns")


@functools.cache
def order_files(folder, job, size):
    """Their folder, and the right answer."""
    folder /= f"{job}-{size}"
    return folder, order_answers.ANSWERS[job](orders.write(folder, job, size))


def everyday(job, board, options):
    size, fewer = options.orders, max(options.orders // PATHWAY_SHARES.get(job, 1), 1)
    folder, expected = order_files(options.folder, job, size)
    short, few = order_files(options.folder, job, fewer)
    commands = {"Rainband": lambda: ours("everyday", job, folder)}
    for way in "keyed", "sharded":
        for count, processes in enumerate(["one process", "two processes"], 1):
            command = functools.partial(bytewax.everyday, job, folder, way, count)
            commands[f"Bytewax, {way}, {processes}"] = command
    static = {
        "Pathway, one thread": lambda: pathway.everyday(job, short, 1),
        "Pathway, two threads": lambda: pathway.everyday(job, short, 2),
    }
    engines = rates(commands, expected, size) | rates(static, few, fewer)
    board.race(f"{EVERYDAY[job]}: {size:,} rows", engines)
    board.target("Rainband", board.best("Bytewax", "Pathway"), "at least", 2)
    for peer in "Bytewax, keyed", "Bytewax, sharded", "Pathway":
        board.compare("Rainband", board.best(peer))


def model(board, options):
    folder, size = options.folder / "features", options.scores
    scoring.write(folder, size)
    commands = {
        "Rainband": lambda: [*scoring.ONE_THREAD, *ours("score", folder)],
        "Ray Data": lambda: [*scoring.ONE_THREAD, *ray_data.score(folder)],
    }
    engines = rates(commands, scoring.expected(size), size)
    board.race(f"A model scores batches: {size:,} rows", engines)
    board.compare(*commands)


def ring(board, options):
    pace = 1000, LATENCY_SECONDS
    engines = {
        "Rainband": lambda: latency(ours("latency", *pace), frames=True),
        "ZeroMQ": lambda: latency(baseline("bare_zeromq", "ring", *pace), frames=True),
    }
    board.race("Beside a bare ring, at 1,000 sentences/s", engines)
    board.target(*engines, "within", 1.5, "p50 ms")
    board.target(*engines, "within", 3, "p99 ms")
    board.compare(*engines, "CPU ms a frame")
    cost = board.median("Rainband", "CPU ms a frame")
    # Sentences that overlap share frames, so that a frame would seem cheaper than it is.
    alone = board.median("Rainband", "p50 ms") < 1
    found = f"{cost:.3f} ms" if alone else "not measured, since sentences overlapped"
    board.verdict(alone and cost <= FRAME_MS, f"CPU a frame: {found}; wanted within {FRAME_MS} ms")


def latencies(board, options):
    def race(title, our_rate, their_rate):
        seconds = LATENCY_SECONDS
        engines = {
            "Rainband": lambda: latency(ours("latency", our_rate, seconds)),
            "Storm, Java": lambda: latency(storm.latency(their_rate, seconds)),
        }
        board.race(f"Complete latency, {title}", engines)

    race("at 1,000 sentences/s", 1000, 1000)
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
    board.target(*commands, "at least", 0.6)


def start(board, options):
    def seconds(command):
        return lambda: {"seconds": 1 / throughput(command, {"up": 1}, 1)["rate"]}

    engines = {"Rainband": seconds(ours("start")), "Ray": seconds(baseline("bare_ray"))}
    board.race("Starting", engines)
    board.target("Rainband", "Ray", "within", 1.3, "seconds")


JOBS = {
    "words": words,
    "yahoo-files": yahoo_files,
    "yahoo-kafka": yahoo_kafka,
    "csv": csv_window,
    "window": window,
    **{job: functools.partial(everyday, job) for job in EVERYDAY},
    "model": model,
    "ring": ring,
    "latency": latencies,
    "arrays": big_arrays,
    "start": start,
    "checkpoints": checkpoints,
    "scale": scale,
}
NEED_TEXT = ["words", "checkpoints", "scale"]
GROUPS = {"yahoo": ["yahoo-files", "yahoo-kafka"], "everyday": list(EVERYDAY)}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench/run", description=__doc__)
    parser.add_argument(
        "text", type=Path, nargs="?", help="for the word counts: a UTF-8 text file, or one gzipped"
    )
    parser.add_argument(
        "--only",
        choices=[*JOBS, *GROUPS],
        action="append",
        help="a job or a group; may be repeated",
    )
    parser.add_argument(
        "--without",
        choices=PEERS,
        type=str.lower,
        action="append",
        default=[],
        help="a peer to leave out, with its targets; may be repeated",
    )
    parser.add_argument("--repeat", type=int, default=20, help="copies of the text to count")
    parser.add_argument("--events", type=int, default=2_000_000, help="for the windows")
    parser.add_argument("--ads", type=int, default=3_000_000, help="events for Yahoo's job")
    parser.add_argument("--sales", type=int, default=2_000_000, help="rows of CSV")
    parser.add_argument("--orders", type=int, default=500_000, help="rows for the everyday jobs")
    parser.add_argument("--scores", type=int, default=1_000_000, help="rows for the model")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, help="a file for every round's figures")
    parser.add_argument("--chart", type=Path, help="an SVG file for the rates")
    options = parser.parse_args()
    jobs = [job for name in options.only or JOBS for job in GROUPS.get(name, [name])]
    if options.text is None and (wordy := [job for job in jobs if job in NEED_TEXT]):
        parser.error(f"the job {wordy[0]!r} needs a text file")
    if options.text and not options.text.is_file():
        parser.error(f"{options.text} is no file")
    for name in "repeat", "events", "ads", "sales", "orders", "scores", "rounds":
        if getattr(options, name) < 1:
            parser.error(f"--{name} must be at least 1")
    if options.scores > MOST_ROWS:
        parser.error(f"--scores must be at most {MOST_ROWS:,}")
    board = Board(options.rounds, options.without)
    with tempfile.TemporaryDirectory() as folder:
        options.folder = Path(folder)
        for name in dict.fromkeys(jobs):
            JOBS[name](board, options)
            if options.json:
                options.json.write_text(json.dumps(board.races, indent=1))
    if options.chart:
        chart.draw(board.races, options.chart)
    sys.exit(f"Short of {board.missed} target(s)." if board.missed else 0)


if __name__ == "__main__":
    main()
