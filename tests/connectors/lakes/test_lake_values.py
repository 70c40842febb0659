"""The types and the values that the lake sinks write."""

import enum
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from databases import fed, writing
from lake_readers import LAKES, Delta, Iceberg, Parquet

from rainband.actors import simulate
from rainband.topology import ListSpout, Topology, TopologyError, TopologyFailed
from rainband.topology.connectors import ParquetSink, ParquetSpout

OSLO = ZoneInfo("Europe/Oslo")
ROW = {
    "int": -(2**63),
    "huge": 10**30,
    "float": float("inf"),
    "text": "é\0",
    "bytes": b"\0\xff",
    "bool": False,
    "decimal": Decimal("-12345678901234567890.000000000000000001"),
    "day": date(1900, 1, 1),
    "naive": datetime(2025, 3, 14, 1, 2, 3, 4),
    "oslo": datetime(2025, 7, 1, 12, tzinfo=OSLO),
    "list": [[1, None], [], None],
    "struct": {"a": "x", "b": {"c": Decimal("1.5"), "d": None}, "e": [{"f": 1}]},
    "map": {1: "a"},
}


@pytest.fixture(params=LAKES)
def lake(request, tmp_path):
    return request.param(tmp_path)


class Untyped(ListSpout):
    def output_types(self):
        return {}


def write(sink, rows, fields=None):
    """Returns the messages of the dead letters."""
    topology = Topology("test", guarantee="exactly_once")
    out = topology.spout("rows", Untyped(rows, fields=fields or list(rows[0]))).into(sink)
    return [letter.message for letter in simulate(topology, collect=[out.errors])[out.errors]]


def read_back(lake):
    topology = Topology("reading")
    rows = topology.spout("rows", ParquetSpout(lake.url))
    return [row._asdict() for row in simulate(topology, collect=[rows])[rows]]


def test_values_are_read_back_by_other_programs(lake):
    second = dict.fromkeys(ROW) | {"struct": {"a": None, "b": {"c": None, "d": 1}, "e": [None]}}
    assert not write(lake.sink(), [dict.fromkeys(ROW), ROW, second])
    assert lake.rows() == [dict.fromkeys(ROW), ROW, second]


def test_what_parquet_sink_writes_is_read_back_whole(tmp_path):
    row = ROW | {"clock": time(1, 2), "span": timedelta(1, 2, 3), "empty": None}
    by = ["day", "oslo", "int", "bool", "decimal", "text", "clock"]
    texts = ["007", "", "../..", "a/b=c%20 +", "NULL", "__HIVE_DEFAULT_PARTITION__", None]
    rows = [row | {"text": text} for text in texts]
    lake = Parquet(tmp_path)
    assert not write(lake.sink(partition_by=by), rows)
    found = sorted(read_back(lake), key=lambda row: texts.index(row["text"]))
    assert found == rows and list(found[0]) == list(row) and found[0]["oslo"].tzinfo == OSLO
    assert {row["text"] for row in lake.rows()} == set(texts)
    assert len(lake.files("*/*/*/*/*/*/*/*.parquet")) == len(texts)


def test_other_types_are_written_as_the_plain_ones_that_they_stand_for(lake):
    @dataclass
    class Place:
        city: str

    colour = enum.Enum("Colour", {"RED": "red"}).RED
    given = [colour, Place("Oslo"), np.arange(2), np.float32(0.5), UUID(int=1), (1, 2), {3}]
    assert not write(lake.sink(), [[*given, time(1, 2), timedelta(1)]], [*"abcdefghi"])
    *plain, clock, span = lake.rows()[0].values()
    assert plain == ["red", {"city": "Oslo"}, [0, 1], 0.5, str(UUID(int=1)), [1, 2], [3]]
    assert clock == ("01:02:00" if isinstance(lake, Delta) else time(1, 2))
    assert isinstance(lake, Parquet) or span == "P1D"


def test_a_value_that_would_change_is_a_dead_letter(lake):
    schema = {"n": int, "day": date, "tags": list[str], "price": pa.decimal128(5, 2)}
    sound = {"n": 2.0, "day": date(2025, 1, 1), "tags": ["a"], "price": 0.1, "any": "text"}
    loop = []
    loop.append(loop)
    bad = {
        "n": [1.5, True, "1", 2**63, float("nan")],
        "day": [datetime(2025, 1, 1, 12)],
        "tags": ["ab", [1], loop],
        "price": [Decimal("0.001"), 1000, Decimal("NaN")],
        "any": [b"bytes", 1j, "\ud83d"],
    }
    rows = [sound | {name: value} for name, values in bad.items() for value in values]
    messages = write(lake.sink(schema=schema), [sound, *rows, sound])
    assert [m.split("'")[1] for m in messages] == [n for n, values in bad.items() for _ in values]
    assert lake.rows() == [sound | {"price": Decimal("0.10")}] * 2


def test_a_bad_value_fails_the_run_if_nothing_reads_the_errors(tmp_path):
    topology, _ = writing(ParquetSink(tmp_path, schema={"n": int}), [[1], [1.5]], ["n"])
    with pytest.raises(TopologyFailed, match=r"field 'n' does not fit .* 1\.5 is no int64"):
        simulate(topology)


def test_nulls_do_not_fix_a_type_and_columns_are_added(lake):
    with fed(lake.sink(roll_after=0), ["n", "price", "more"]) as run:
        for row in [None, None, None], [1, None, {"a": 1}], [2, 0.5, {"a": 2, "b": ["x"]}]:
            run.send("source", [row])
            run.advance(2)
            run.crash("sink")
        run.finish()
    more = {"if_exists": "append"} if isinstance(lake, Parquet) else {}
    assert not write(lake.sink(**more), [{"n": 3, "new": datetime(2025, 1, 1)}])
    rows = sorted(lake.rows(), key=lambda row: row["n"] or 0)
    assert [[row[name] for name in ("n", "price", "more", "new")] for row in rows] == [
        [None, None, None, None],
        [1, None, {"a": 1, "b": None}, None],
        [2, 0.5, {"a": 2, "b": ["x"]}, None],
        [3, None, None, datetime(2025, 1, 1)],
    ]


def test_values_that_never_show_their_types_are_written_all_the_same(lake):
    assert not write(lake.sink(), [{"list": [], "dict": {}, "struct": {"a": None}}])
    assert lake.rows() == [{"list": [], "dict": {}, "struct": {"a": None}}]


def test_the_streams_types_come_before_the_values(lake):
    topology = Topology("test")
    rows = topology.spout("rows", ListSpout([[1, None, 1, {"k": 1}]], fields=[*"abcd"]))
    typed = rows.typed(a=float, b=datetime | None, c=str, d=dict[str, int])
    typed.into(lake.sink(schema={"c": pa.int32()}))
    simulate(topology)
    (file,) = lake.files()
    schema = pa.parquet.read_schema(file)
    assert schema.types[:3] == [pa.float64(), pa.timestamp("us", "UTC"), pa.int32()]
    assert pa.types.is_map(schema.types[3])
    if not isinstance(lake, Parquet):
        with pytest.raises(TopologyFailed, match=r"'a' is string, but its column in .* is double"):
            write(lake.sink(schema={"a": str}), [{"a": "x"}])


def test_tasks_agree_on_the_type_of_a_new_column(lake):
    topology = Topology("test", guarantee="exactly_once")
    rows = topology.spout("rows", ListSpout([[1], ["a"]], fields=["v"]))
    out = topology.bolt("sink", lake.sink(), inputs=rows.shuffle(), tasks=2)
    (letter,) = simulate(topology, collect=[out.errors])[out.errors]
    assert {letter.record["v"], *lake.column("v")} == {1, "a"}


def test_any_dead_letter_can_be_written(lake):
    topology = Topology("test", guarantee="exactly_once")
    rows = topology.spout("rows", ListSpout([[1], ["\ud83d"], [{"a": 1j}]], fields=["v"]))
    rows.map(lambda row: 1 / 0, outputs="v").errors.into(lake.sink())
    simulate(topology)
    records = [json.loads(record)["v"] for record in lake.column("record")]
    assert sorted(records, key=ascii) == ["\ud83d", 1, {"a": "1j"}]


def test_a_partition_that_no_folder_can_have_is_a_dead_letter(lake):
    values = ["a/../b c", "é" * 200, None]
    (message,) = write(lake.sink(partition_by="p"), [[p, 1] for p in values], ["p", "n"])
    assert "too long for a folder" in message
    assert {row["p"] for row in lake.rows()} == {"a/../b c", None}
    with pytest.raises(TopologyFailed, match=r"partitioned by \['p'\], and not by \['n'\]"):
        more = {"if_exists": "append"} if isinstance(lake, Parquet) else {}
        write(lake.sink(partition_by="n", **more), [{"p": "a", "n": 1}])


@pytest.mark.parametrize("kind", [Delta, Iceberg])
def test_an_existing_table_keeps_its_types_and_its_rules(tmp_path, kind):
    lake = kind(tmp_path)
    at = pa.timestamp("us", "UTC")
    schema = pa.schema([pa.field("n", pa.int32(), False), ("at", at), ("other", pa.string())])
    if kind is Delta:
        lake.append(schema.empty_table())
    else:
        catalog = lake.catalog()
        catalog.create_namespace("shop")
        with catalog.create_table("shop.orders", schema).update_spec() as update:
            update.add_field("at", "day")
    rows = [[n, datetime(2025, 1, 1)] for n in (1, None, 2**40)]
    assert len(write(lake.sink(), rows, ["n", "at"])) == 2
    assert lake.rows() == [{"n": 1, "at": datetime(2025, 1, 1, tzinfo=UTC), "other": None}]
    with pytest.raises(TopologyFailed, match=r"'n' of .* may not be null"):
        write(lake.sink(), [{"other": "x"}])


def test_mistakes_are_named(tmp_path):
    for options, cause in [
        ({"schema": {"n": "int"}}, "no column can have"),
        ({"schema": ["n"]}, "schema must be"),
        ({"roll_bytes": 0}, "roll_bytes"),
        ({"if_exists": "keep"}, "if_exists"),
    ]:
        with pytest.raises(TopologyError, match=cause):
            ParquetSink(tmp_path, **options)
    for options, cause in [
        ({"partition_by": "dey"}, "no field 'dey'.*Did you mean 'day'"),
        ({"schema": {"dey": int}}, "no field 'dey'"),
        ({"partition_by": "day"}, "files would have no column"),
    ]:
        with pytest.raises(TopologyFailed, match=cause):
            write(ParquetSink(tmp_path, **options), [{"day": 1}])
    for catalog, table, cause in [({}, "orders", "a namespace"), ("none", "a.b", "catalog must")]:
        with pytest.raises(TopologyError, match=cause):
            Iceberg.kind(catalog, table)
