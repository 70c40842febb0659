"""The spouts and sinks that need no server, in the conformance suites."""

import csv
import io
import re
from datetime import date, datetime
from decimal import Decimal

import msgspec
import pytest
from suites import Appending, Serverless, from_json, in_ci, record_class, to_json

from rainband.actors.conformance import SinkSuite, SpoutSuite
from rainband.topology import ListSpout
from rainband.topology.connectors import (
    ChainSpout,
    CsvSink,
    CsvSpout,
    JsonLinesSink,
    JsonLinesSpout,
    PrintSink,
    TextSink,
    TextSpout,
)

SCALARS = (int, float, bool, str, Decimal, date, datetime)


class FileSpouts(Serverless, SpoutSuite):
    def set_up(self):
        self.paths = [self.folder / f"{name}.in" for name in "abc"]
        for path in self.paths:
            path.write_bytes(self.header())

    def header(self):
        return b""

    def append(self, path, lines):
        with path.open("ab") as file:
            file.writelines(lines)

    def spout(self):
        return self.make(self.folder / "*.in", follow=self.follows)

    def put(self, rows):
        for at, path in enumerate(self.paths):
            self.append(path, map(self.line, rows[at::3]))

    def put_bad(self):
        self.append(self.paths[0], [self.bad])


@in_ci("types")
class TestJsonLinesSpout(FileSpouts):
    bad = b'{"n": \n'
    test_a_mistake_fails_clearly = None

    def make(self, paths, **options):
        return JsonLinesSpout(paths, fields=record_class(self.fields), **options)

    def line(self, row):
        return to_json(row) + b"\n"


@in_ci()
class TestCsvSpout(FileSpouts):
    follows, bad, types = False, b"many\n", SCALARS

    def make(self, paths, **options):
        return CsvSpout(paths, fields=self.fields, delimiter=",", **options)

    def header(self):
        return self.line({name: name for name in self.fields})

    def line(self, row):
        csv.writer(text := io.StringIO()).writerow(row.values())
        return text.getvalue().encode()

    def mistakes(self):
        self.put([{"n": 1}])
        return [(lambda: CsvSpout(self.paths, fields=["m"]), "column")]


@pytest.mark.long
class TestTextSpout(FileSpouts):
    bad, types = b"\xff\n", ()
    test_a_mistake_fails_clearly = None

    def make(self, paths, **options):
        return TextSpout(paths, encoding="utf-8", **options)

    def line(self, row):
        return b"%d\n" % row["n"]

    def row(self, tup):
        return {"n": int(tup.line)}


@in_ci()
class TestChainSpout(Serverless, SpoutSuite):
    follows, has_backlog = False, False
    test_a_mistake_fails_clearly = test_a_bad_record = test_the_backlog = None

    def put(self, rows):
        self.rows = rows

    def spout(self):
        halves = self.rows[: len(self.rows) // 3], self.rows[len(self.rows) // 3 :]
        return ChainSpout(*(ListSpout(half, fields=list(self.fields)) for half in halves))


class FileSinks(Serverless, Appending, SinkSuite):
    file = "out-{part}"

    def sink(self):
        return self.kind(self.folder / self.file)

    def read(self):
        return [row for path in self.folder.glob("out*") for row in self.parse(path)]

    def mistakes(self):
        (self.folder / "taken").write_text("older output\n")
        return [(lambda: self.kind(self.folder / "taken"), "if_exists")]


@in_ci("types")
class TestJsonLinesSink(FileSinks):
    kind = JsonLinesSink

    def parse(self, path):
        return [from_json(line, self.fields) for line in path.read_bytes().splitlines()]


@in_ci()
class TestCsvSink(FileSinks):
    kind, file, types = CsvSink, "out.csv", SCALARS
    bad_value = "\ud83d"

    def parse(self, path):
        with path.open(newline="") as file:
            rows = [{k: v or None for k, v in row.items()} for row in csv.DictReader(file)]
        record = record_class(self.fields)
        return [msgspec.structs.asdict(msgspec.convert(row, record, strict=False)) for row in rows]


@pytest.mark.long
class TestTextSink(FileSinks):
    kind, file, types = TextSink, "out.txt", ()
    bad_value = "\ud83d"

    def parse(self, path):
        return [{"n": int(line)} for line in path.read_text().splitlines()]


@in_ci()
class TestPrintSink(Serverless, Appending, SinkSuite):
    guarantee, types = "at_least_once", ()
    test_a_mistake_fails_clearly = test_a_bad_record = None

    @pytest.fixture(autouse=True)
    def _output(self, capsys):
        self.capsys = capsys

    def sink(self):
        return PrintSink()

    def read(self):
        return [{"n": int(n)} for n in re.findall(r"^n=(\d+)$", self.capsys.readouterr().out, re.M)]
