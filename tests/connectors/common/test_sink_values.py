"""What all the sinks must agree on: dead letters, NaN, and the types that a key may have."""

import contextlib
import csv
import enum
import itertools
import json
import math
import random
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from ipaddress import ip_address, ip_network
from pathlib import PurePosixPath
from uuid import UUID

import msgspec
import numpy as np
import pytest
from connectors.databases import Postgres, Redis, Sqlite, postgres_program, writing

from rainband.actors import simulate
from rainband.topology import ListSpout, Topology, TopologyFailed
from rainband.topology.connectors import CsvSink, JsonLinesSink, PrintSink, TextSink
from rainband.topology.connectors.common.json_values import to_json, to_stable_json
from rainband.topology.connectors.common.write_ahead import WriteAheadSink
from rainband.topology.connectors.kafka import KafkaSink
from rainband.topology.connectors.kafka.writing import TopicLimits
from rainband.topology.connectors.redis import RedisStreamSink
from rainband.topology.connectors.sql import SqlSink
from rainband.topology.core.graph import ERROR_FIELDS

SINKS = ["text", "csv", "json", "print", "kafka", "redis", "sqlite", "postgres"]
KAFKA_LIMIT = 20_000
NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
NAMES = (f"out{n}" for n in itertools.count())


class Brokerless(KafkaSink):
    """Encodes records as for a real topic, and keeps them in `written`."""

    written = []
    prepare, close = WriteAheadSink.prepare, WriteAheadSink.close

    def open(self):
        WriteAheadSink.open(self)
        self._limits, self._writers = TopicLimits(KAFKA_LIMIT, False, math.inf, math.inf), {}
        self.written.clear()

    def _write(self, token):
        self.written.extend(record[:2] for record in token["records"])


class Sinks:
    """Each method writes with one sink, and returns an item for each tuple that was written."""

    def __init__(self, folder, server, capsys):
        self.folder, self.server, self.capsys = folder, server, capsys

    def write(self, kind, rows, fields, **options):
        def run(sink):
            simulate(writing(sink, rows, list(fields))[0])

        return getattr(self, kind)(run, next(NAMES), **options)

    def text(self, run, name):
        run(TextSink(self.folder / name))
        return (self.folder / name).read_text().split("\n")[:-1]

    def csv(self, run, name):
        run(CsvSink(self.folder / name))
        with (self.folder / name).open(newline="") as file:
            return list(csv.reader(file))[1:]

    def json(self, run, name):
        run(JsonLinesSink(self.folder / name))
        lines = (self.folder / name).read_text().splitlines()
        return [json.loads(line, parse_constant=pytest.fail, parse_float=str) for line in lines]

    def print(self, run, name):
        run(PrintSink())
        return self.capsys.readouterr().out.splitlines()

    def kafka(self, run, name, **options):
        run(Brokerless("127.0.0.1:9092", name, **options))
        return list(Brokerless.written)

    def redis(self, run, name, **options):
        server = self.server("redis")
        run(RedisStreamSink(server.url, name, **options))
        return [entry for _, entry in server.client.xrange(name)]

    def sqlite(self, run, name, **options):
        return self.sql(Sqlite(self.folder / "out.db"), run, name, **options)

    def postgres(self, run, name, **options):
        return self.sql(self.server("postgres"), run, name, **options)

    def sql(self, database, run, name, columns=None, **options):
        if columns:
            database.sql(f"CREATE TABLE {name} ({columns})")
        run(SqlSink(database.url, name, **options))
        return database.sql(f"SELECT * FROM {name}")


@pytest.fixture(scope="module")
def servers():
    with contextlib.ExitStack() as stack:
        yield stack, {}


@pytest.fixture
def sinks(tmp_path, tmp_path_factory, servers, require, capsys):
    def server(kind):
        stack, started = servers
        require("redis-server" if kind == "redis" else postgres_program("initdb"))
        if kind not in started:
            made = Redis(tmp_path_factory.mktemp("redis")) if kind == "redis" else Postgres()
            started[kind] = stack.enter_context(made)
        return started[kind]

    return Sinks(tmp_path, server, capsys)


class Unspeakable:
    def __repr__(self):
        raise RuntimeError


class Colour(enum.Enum):
    RED = "red"


@dataclass(frozen=True)
class Box:
    held: object
    _hidden: int = 0


class Renamed(msgspec.Struct, rename="upper"):
    held: object


class PandasNaT(datetime):
    """Like pandas' NaT, it is a datetime that equals nothing."""

    __hash__ = datetime.__hash__

    def __ne__(self, other):
        return True

    def isoformat(self, sep="T"):
        return "NaT"


def letter(record, message="why"):
    return ["step", "ValueError", message, "trace", 1, record]


def odd_records():
    """Pairs of a record and a pattern for what must be left of it."""
    cycle, deep, doubled = {"kept": 1}, ["bottom"], ["leaf"]
    cycle["self"] = cycle
    for _ in range(200):
        deep = [deep]
    for _ in range(3):
        doubled = [doubled, doubled]
    return [
        (b"caf\xe9", r"caf\\+xe9|Y2Fm6Q=="),
        ("text", "text"),
        (7, "7"),
        (None, "why"),
        ({"a": "cut \ud83d", "\udc00": 1}, r"cut \\+ud83d.*\\+udc00"),
        ("cut \ud83d", r"cut \\+ud83d"),
        ({"text": "a\0b"}, r"a\\+(u00|x)00b"),
        ({"ip": ip_address("192.0.2.1"), "to": PurePosixPath("/a/b")}, "192.0.2.1.*/a/b"),
        ([{41}, np.array([42]), 43j], "41.*42.*43j"),
        (10**5000, "10{5000}"),
        ([-(10**5000), Decimal("1e200000")], r"-10{5000}.*1E\+200000"),
        ({"n": Decimal("sNaN"), "at": np.datetime64("NaT"), "kept": math.nan}, "kept"),
        ({(1, 2): "pair", None: "none", 1: "int", "1": "str"}, "(.*(pair|none|int|str)){4}"),
        (cycle, "kept.*clipped"),
        ([Unspeakable(), deep], "Unspeakable.*clipped"),
        (Box([Unspeakable(), doubled]), "Unspeakable(.*leaf){8}"),
        (Unspeakable(), "Unspeakable"),
    ]


@pytest.mark.parametrize("kind", SINKS)
@pytest.mark.parametrize("first", [b"bytes", {"a": "dict"}])
def test_every_sink_writes_a_dead_letter_whatever_it_holds(sinks, kind, first):
    records, patterns = zip(*odd_records(), strict=True)
    rows = [letter(first), *map(letter, records), letter("", "nul \0 half \udc80 end")]
    _, *written = sinks.write(kind, rows, ERROR_FIELDS)
    for found, pattern in zip(written, [*patterns, r"nul .+ half \\+udc80 end"], strict=True):
        assert re.search(pattern, ascii(found))


def test_a_dead_letter_is_known_by_its_fields_after_other_steps(tmp_path):
    topology = Topology("test")
    rows = topology.spout("rows", ListSpout([[1j]], fields=["n"]))
    letters = rows.map(lambda row: float(row.n), outputs="n").errors.filter(lambda _: True)
    tagged = letters.map(lambda tup: ["mine", *tup], outputs=["tag", *ERROR_FIELDS])
    tagged.into(JsonLinesSink(tmp_path / "out"))
    simulate(topology)
    assert json.loads((tmp_path / "out").read_text())["record"] == {"n": "1j"}


def test_a_record_that_doubles_at_each_level_is_clipped(sinks, monkeypatch):
    monkeypatch.setattr("rainband.topology.connectors.common.plain_data.MAX_REPEATS", 100)
    record = ["leaf"]
    for _ in range(40):
        record = [record, record]
    (written,) = sinks.write("json", [letter(record)], ERROR_FIELDS)
    assert "leaf" in str(written) and "clipped" in str(written)


def test_a_dead_letter_too_large_for_kafka_keeps_all_that_fits(sinks):
    records = [{"a": "é" * 50_000, "id": 7, "b": b"\xff" * 50_000}, list(range(50_000))]
    written = sinks.write("kafka", list(map(letter, records)), ERROR_FIELDS)
    assert all(0.9 * KAFKA_LIMIT < len(value) < KAFKA_LIMIT for value, _ in written)
    few, many = (json.loads(value)["record"] for value, _ in written)
    assert few["id"] == 7 and re.fullmatch(r"é+\[clipped: [\d,]+ characters\]é+", few["a"])
    assert re.fullmatch(r"\[0,1,.*\[clipped: .*,49999\]", many)


@pytest.mark.parametrize("format", ["text", "bytes"])
def test_kafka_writes_any_record_as_text_or_bytes(sinks, format):
    rows = [letter("a"), letter(b"b"), letter({"c": 1})]
    written = sinks.write("kafka", rows, ERROR_FIELDS, format=format, value="record")
    assert [value for value, _ in written] == [b"a", b"b", b'{"c":1}']


@pytest.mark.parametrize("kind", ["redis", "sqlite"])
def test_a_dead_letter_larger_than_max_held_is_clipped(sinks, kind):
    (written,) = sinks.write(kind, [letter("x" * 200_000)], ERROR_FIELDS, max_held=100_000)
    assert "x[clipped: " in str(written)


def test_a_dead_letter_too_large_for_redis_is_clipped(sinks, monkeypatch):
    monkeypatch.setattr("rainband.topology.connectors.redis.sink.MAX_ENTRY", 5_000)
    (written,) = sinks.write("redis", [letter(b"x" * 9_000)], ERROR_FIELDS)
    assert b"x[clipped: " in written[b"record"]


def test_only_the_value_that_is_too_long_for_its_column_is_clipped(sinks):
    columns = "component text, error_type text, message varchar(60), traceback text, attempts int"
    rows = [letter({"a": "x" * 500}, "m" * 500), letter(None)]
    long, null = sinks.write(
        "postgres", rows, ERROR_FIELDS, columns=f"{columns}, record jsonb NOT NULL"
    )
    assert "m[clipped: " in long[2] and long[5] == {"a": "x" * 500} and null[5] == "null"


def test_a_dead_letter_too_long_for_the_index_of_its_key_is_clipped(sinks):
    rows = [letter(1, random.Random(0).randbytes(5_000).hex())] * 2
    (written,) = sinks.write("postgres", rows, ERROR_FIELDS, key="message")
    assert "[clipped: " in written[2]


def test_a_mistake_in_the_sink_is_still_an_error_for_a_dead_letter(sinks):
    with pytest.raises(TopologyFailed, match="key= names 'nothing'"):
        sinks.write("kafka", [letter(1j)], ERROR_FIELDS, key="nothing")


@pytest.mark.parametrize("kind", ["json", "kafka", "redis", "sqlite", "postgres"])
def test_an_ordinary_tuple_keeps_its_error(sinks, kind):
    with pytest.raises(TopologyFailed, match="a complex cannot be written as JSON"):
        sinks.write(kind, [[1j]], ["record"])


def test_the_types_of_keys_and_half_an_emoji_are_written_as_json(sinks):
    row = [ip_address("::1"), ip_network("192.0.2.0/24"), PurePosixPath("/a"), Colour.RED]
    row += [UUID(int=1), frozenset([1]), "é \ud83d", {"\ud83d": Box(PurePosixPath("\udce9"))}]
    (written,) = sinks.write("json", [row], "abcdefgh")
    assert list(written.values()) == [
        *("::1", "192.0.2.0/24", "/a", "red", str(UUID(int=1)), [1], "é \ud83d"),
        {"\ud83d": {"held": "\udce9", "_hidden": 0}},
    ]


def test_both_encoders_of_json_agree():
    scalars = [NOON, b"\xff", memoryview(b"a"), Decimal("0.10"), np.float32(0.5), np.longdouble(1)]
    keys = {1: 0, 0.5: 0, NOON: 0, Colour.RED: 0, UUID(int=1): 0, ip_address("::1"): 0}
    value = [scalars, keys, Box(scalars), Renamed([scalars, keys]), np.eye(2), (Colour.RED, "é")]
    assert to_stable_json(value) == to_json(value)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_an_address_or_a_path_is_text_in_a_table(sinks, kind):
    row = [ip_address("::1"), PurePosixPath("/a")]
    assert sinks.write(kind, [row], "ab") == [("::1", "/a")]


@pytest.mark.parametrize("value", ["\ud83d", Decimal("1e200000")])
def test_json_that_postgres_would_refuse_at_the_commit_is_refused_on_arrival(sinks, value):
    with pytest.raises(TopologyFailed, match="in its jsonb column 'a'"):
        sinks.write("postgres", [[[value]]], "a")


def test_a_frozenset_in_a_key_has_one_text_whatever_its_order(sinks):
    rows = [[(frozenset([0, 8]),)], [(frozenset([8, 0]),)]]
    assert [key for _, key in sinks.write("kafka", rows, "k", key="k")] == [b"[[0,8]]"] * 2
    assert sinks.write("sqlite", rows, "k", key="k") == [("[[0,8]]",)]


NANS = [
    Decimal("NaN"),
    Decimal("-sNaN"),
    np.float32("nan"),
    np.float64("nan"),
    np.longdouble("nan"),
]
NANS += [np.datetime64("NaT"), np.timedelta64("NaT"), PandasNaT(1, 1, 1)]
ALIKE = [
    [math.nan, *NANS],
    [math.inf, Decimal("Infinity"), np.float32("inf")],
    [-math.inf, Decimal("-Infinity"), np.float64("-inf")],
]


@pytest.mark.parametrize("kind", SINKS)
def test_each_kind_of_nan_or_infinity_is_written_as_a_float_is(sinks, kind):
    def row(value):
        hashable = Decimal("NaN") if str(value) == "-sNaN" else value
        return [value, [{"a": (value,)}], {hashable: 1}, frozenset([hashable]), value]

    options = {"key": "e"} if kind == "kafka" else {}
    if kind in ("sqlite", "postgres"):
        options = {"columns": "a double precision, b jsonb, c jsonb, d jsonb, e text"}
    rows = [row(value) for values in ALIKE for value in values]
    written = map(repr, sinks.write(kind, rows, "abcde", **options))
    for values in ALIKE:
        first, *others = itertools.islice(written, len(values))
        assert others == [first] * (len(values) - 1)


def test_nan_is_null_inside_any_class_that_json_can_hold():
    for nan in NANS:
        value = [Box(nan), Renamed(nan), np.array([nan], dtype=object)]
        assert to_json(value) == b'[{"held":null,"_hidden":0},{"HELD":null},[null]]'


def test_all_nans_are_one_key(sinks):
    rows = [[nan, n] for n, nan in enumerate(ALIKE[0])]
    ((key, last),) = sinks.write("postgres", rows, "kn", key="k")
    assert math.isnan(key) and last == len(NANS)
    assert sinks.write("sqlite", [[(nan, 1)] for nan in ALIKE[0]], "k", key="k") == [("[null,1]",)]


def test_a_nan_that_comes_first_leaves_its_column_fit_for_the_rest(sinks):
    exact = Decimal("0.12345678901234567890123")
    rows = [[Decimal("NaN"), np.datetime64("NaT")], [exact, NOON], [exact, math.nan]]
    first, *rest = sinks.write("postgres", rows, "ab")
    assert first[0].is_nan() and first[1] is None and rest == [(exact, NOON), (exact, None)]
    assert sinks.write("sqlite", rows, "ab")[:2] == [(None, None), (str(exact), NOON.isoformat())]


def test_a_sink_with_a_key_names_it(tmp_path):
    assert SqlSink(tmp_path / "a.db", "t").upsert_key() == ()
    assert SqlSink(tmp_path / "a.db", "t", key="shop").upsert_key() == ("shop",)
    assert SqlSink(tmp_path / "a.db", "t", key=["a", "b"]).upsert_key() == ("a", "b")
    assert KafkaSink("127.0.0.1:9092", "t").upsert_key() == ()
    assert KafkaSink("127.0.0.1:9092", "t", key="shop").upsert_key() == ("shop",)
