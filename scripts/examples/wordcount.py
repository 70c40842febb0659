"""Counts the words of text files: by default, the top-level modules of Python's own library."""

import argparse
import sys
import sysconfig
from collections import Counter
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from rainband.actors import LocalCluster, start
from rainband.topology import Bolt, StatefulBolt, Topology, TopologyError, TopologyFailed
from rainband.topology.connectors import TextSpout


class Split(Bolt):
    outputs = ["word"]

    def process(self, tup):
        for word in tup.line.lower().split():
            self.emit([word])


class Count(StatefulBolt):
    outputs = ["word", "count"]

    def process(self, tup):
        self.state[tup.word] = self.state.get(tup.word, 0) + 1

    def finish(self):
        for word, count in self.state.items():
            self.emit([word, count])


def table(title, columns, rows):
    shown = Table(*columns, title=title, title_justify="left", min_width=len(title))
    for row in rows:
        # As Text and repr, so that a word is never taken for markup or a terminal's control code.
        shown.add_row(*(Text(s if (s := str(cell)).isprintable() else repr(s)) for cell in row))
    return shown


def watch(handle, console):
    with console.status("Counting") as line:
        while True:
            try:
                return handle.wait(timeout=0.25)
            except TimeoutError:
                counts = handle.status().counts
                line.update(
                    f"{counts['lines'].emitted:,} lines, {counts['count'].executed:,} words"
                )


def main():
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("files", nargs="*", metavar="FILE", help="paths or globs")
    parser.add_argument("--nodes", type=int, default=1, help="local Ray nodes, joined by tcp")
    options = parser.parse_args()
    console = Console(highlight=False)

    topology = Topology("wordcount")
    files = options.files or sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    lines = topology.spout("lines", TextSpout(files))
    words = topology.bolt("split", Split(), inputs=lines.shuffle(), tasks=2)
    counts = topology.bolt("count", Count(), inputs=words.by("word"), tasks=2)

    console.print("Starting a local Ray and five tasks...")
    with LocalCluster(options.nodes), start(topology, collect=[counts]) as handle:
        slots = handle.assignment().items()
        rows = [(task, s.component, s.node[:8], f"{s.host}:{s.port}") for task, s in slots]
        console.print(table("Assignment", ["task", "component", "node", "address"], rows))
        result = watch(handle, console)

    if result.state != "finished":
        sys.exit("Stopped before the end of the input.")
    totals = Counter(dict(result[counts]))
    top = [(word, f"{count:,}") for word, count in totals.most_common(10)]
    console.print(table("Top words", ["word", "count"], top))
    console.print(
        f"{totals.total():,} words, {len(totals):,} distinct, in {result.seconds:.2f} s: "
        f"{totals.total() / result.seconds:,.0f} words/s"
    )


if __name__ == "__main__":
    try:
        main()
    except TopologyError as error:
        sys.exit(str(error))
    except TopologyFailed as error:
        sys.exit(f"{error.component or 'The run'} failed: {error.reason}")
    except KeyboardInterrupt:
        sys.exit(130)
