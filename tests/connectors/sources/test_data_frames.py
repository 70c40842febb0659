"""Data frames into a ListSpout, and out of a result."""

import enum
import pickle
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reading import read

from rainband.actors import Faults, simulate
from rainband.topology import ListSpout, Topology, TopologyError

OSLO = ZoneInfo("Europe/Oslo")
REPEATED = datetime(2025, 10, 26, 2, 30, tzinfo=OSLO, fold=1)
BIG = 2**62 + 1
ROW = {
    "n": BIG,
    "x": 1.5,
    "text": "é",
    "flag": True,
    "at": REPEATED,
    "day": date(2025, 3, 14),
    "took": timedelta(seconds=1.5),
    "price": Decimal("1.10"),
    "tags": [1, None],
    "place": {"city": "Oslo", "since": datetime(2025, 3, 14)},
}
TABLE = pa.Table.from_pylist([ROW, dict.fromkeys(ROW)])
TYPES = {"n": "Int64", "flag": "boolean", "at": "datetime64[ns, Europe/Oslo]", "text": "category"}
FRAMES = {
    "table": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "polars": lambda: pl.from_arrow(TABLE),
    "pandas": lambda: pd.DataFrame(
        {k: pd.Series([v, None], dtype=TYPES.get(k)) for k, v in ROW.items()}
    ),
    "pandas on Arrow": lambda: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
}
MAKERS = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_gives_plain_values(kind):
    spout = ListSpout(FRAMES[kind]())
    assert spout.outputs == tuple(ROW)
    assert repr(read(spout)) == repr([tuple(ROW.values()), (None,) * len(ROW)])


def test_the_values_of_numpy_and_pandas_become_plain_inside_objects_too():
    moment = np.datetime64("2025-03-14T00:00:00.000001999")
    cells = [np.int32(1), np.array([[1, 2]]), {"a": [pd.NA, pd.Timestamp(moment)]}, moment, np.nan]
    exact = datetime(2025, 3, 14, microsecond=1)
    rows = read(ListSpout(pd.DataFrame({"a": pd.Series(cells, dtype=object)})))
    assert repr([a for (a,) in rows]) == repr([1, [[1, 2]], {"a": [None, exact]}, exact, None])


def test_arrow_gives_microseconds_for_nanoseconds():
    stamp = pa.timestamp("ns")
    table = pa.table(
        {
            "at": pa.array([1999], stamp).dictionary_encode(),
            "time": pa.array([1999], pa.time64("ns")),
            "deep": pa.array([{"a": [1999]}], pa.struct({"a": pa.list_(pa.duration("ns"))})),
        }
    )
    plain = datetime(1970, 1, 1, microsecond=1), time(microsecond=1), {"a": [timedelta(0, 0, 1)]}
    assert repr(read(ListSpout(table))) == repr([plain])


@dataclass
class Picked:
    c: int
    a: int


@pytest.mark.parametrize("make", MAKERS)
def test_fields_pick_columns(make):
    frame = make({"a": [1], "b": [2], "c": [3]})
    assert read(ListSpout(frame, fields=["c", "a"])) == read(ListSpout(frame, fields=Picked))
    assert read(ListSpout(frame, fields=Picked)) == [(3, 1)]
    assert read(ListSpout(frame[:0])) == []
    with pytest.raises(TopologyError, match=r"no column 'd'\. It has 'a', 'b', 'c'"):
        ListSpout(frame, fields=["d"])


def test_a_named_index_is_a_field():
    frame = pd.DataFrame({"a": [1], "b": [2], "c": [3]}, index=[9])
    for indexed, fields in [
        (frame, "abc"),
        (frame.set_index(["c", "b"]), "cba"),
        (frame.set_index("b", append=True), "bac"),
        (frame.set_index("b", drop=False), "abc"),
    ]:
        spout = ListSpout(indexed)
        assert spout.outputs == tuple(fields)
        assert read(spout) == [tuple(" abc".index(field) for field in fields)]


def test_a_frame_with_no_usable_names_is_refused():
    for frame, message in [
        (pd.DataFrame([[1]]), "a column called 0, but a field's name is text"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "two columns called 'a'"),
        (pd.DataFrame(), "no columns"),
        (pl.LazyFrame({"a": [1]}), r"frame\.collect\(\)"),
    ]:
        with pytest.raises(TopologyError, match=message):
            ListSpout(frame)


@pytest.mark.parametrize("make", MAKERS)
def test_tasks_share_a_frame_through_crashes(make):
    spout, faults = ListSpout(make({"n": np.arange(2500)})), Faults(crashes=2, spacing=15)
    assert sorted(read(spout, 3, "exactly_once", faults=faults)) == [(n,) for n in range(2500)]


@pytest.mark.parametrize("make", MAKERS)
def test_a_spout_is_about_as_large_as_the_part_of_the_frame_that_it_reads(make):
    frame = make({"a": np.arange(100_000), "b": np.zeros(100_000)})
    assert len(pickle.dumps(ListSpout(frame))) < 1.1 * 1_600_000
    assert len(pickle.dumps(ListSpout(frame[:1000], fields=["a"]))) < 12_000


@pytest.mark.long
def test_frames_go_in_and_out_on_ray(execute):
    topology, frame = Topology("test"), {"n": [1, None], "at": [REPEATED, REPEATED]}
    streams = [topology.spout(f"in{n}", ListSpout(make(frame))) for n, make in enumerate(MAKERS)]
    result = execute(topology, *streams)
    assert [result.to_arrow(stream).to_pydict() for stream in streams] == [frame] * 3


# Out.


def collected(**columns):
    topology = Topology("test")
    rows = zip(*columns.values(), strict=True)
    stream = topology.spout("in", ListSpout(rows, fields=list(columns)))
    return simulate(topology, collect=[stream]), stream


def test_values_come_back_as_they_went_in():
    result, stream = collected(**{name: [value, None] for name, value in ROW.items()})
    assert result.to_arrow(stream).equals(TABLE)
    frame = result.to_pandas(stream)
    assert repr(read(ListSpout(frame))) == repr([tuple(ROW.values()), (None,) * len(ROW)])
    kinds = ["Int64", "float64", "boolean", "datetime64[us, Europe/Oslo]", "timedelta64[us]"]
    assert [str(frame[name].dtype) for name in ("n", "x", "flag", "at", "took")] == kinds


def test_no_integer_becomes_an_inexact_float():
    columns = {"signed": [-BIG, None], "unsigned": [2**64 - 1, None], "huge": [10**30 + 1, None]}
    columns |= {"numpy": [np.int64(BIG), None], "inner": [[2**63, None], None], "small": [1, 0.5]}
    result, stream = collected(**columns)
    assert result.to_arrow(stream).to_pydict() == columns
    assert read(ListSpout(result.to_pandas(stream))) == list(zip(*columns.values(), strict=True))
    result, stream = collected(mixed=[BIG, 0.5])
    assert result.to_pandas(stream).mixed.tolist() == [BIG, 0.5]
    with pytest.raises(
        ValueError, match=r"'mixed' does not fit one Arrow type: it mixes float and"
    ):
        result.to_arrow(stream)


def test_times_in_several_zones_come_out_in_utc():
    india, naive = timezone(timedelta(hours=5.5)), datetime(2025, 1, 1)
    mixed = [REPEATED, naive.replace(tzinfo=india), naive, None]
    result, stream = collected(mixed=mixed, fixed=[mixed[1]] * 4, naive=[naive] * 4)
    hours = [(2025, 10, 26, 1, 30), (2024, 12, 31, 18, 30), (2025, 1, 1)]
    for frame in result.to_pandas(stream), result.to_arrow(stream):
        rows = [[at and at.isoformat() for at in row] for row in read(ListSpout(frame))]
        expected = [datetime(*hour, tzinfo=UTC).isoformat() for hour in hours]
        assert [row[0] for row in rows] == [*expected, None]
        assert rows[0][1:] == ["2025-01-01T00:00:00+05:30", "2025-01-01T00:00:00"]


class Side(enum.Enum):
    BUY = "buy"


def test_arrow_takes_enums_and_records_and_refuses_to_drop_a_time_of_day():
    result, stream = collected(side=[Side.BUY], row=[Picked(1, 2)], pair=[(1, 2)], empty=[{}])
    plain = {"side": "buy", "row": {"c": 1, "a": 2}, "pair": [1, 2], "empty": {}}
    assert result.to_arrow(stream).to_pylist() == [plain]
    assert result.to_pandas(stream).values.tolist() == [[Side.BUY, Picked(1, 2), (1, 2), {}]]
    result, stream = collected(at=[date(2025, 1, 1), datetime(2025, 1, 1, 9)])
    with pytest.raises(ValueError, match="it mixes date and datetime"):
        result.to_arrow(stream)


def test_an_empty_stream_has_its_columns_and_a_table_is_folded():
    topology = Topology("test")
    rows = [[1, "a"], [2, "b"], [1, "c"], [2, None]]
    changes = topology.spout("in", ListSpout(rows, fields=["id", "v"]))
    table, empty = changes.to_table("id", deleted=lambda r: not r.v), changes.filter(lambda _: 0)
    result = simulate(topology, collect=[table, empty])
    for stream, columns in (table, {"id": [1], "v": ["c"]}), (empty, {"id": [], "v": []}):
        assert result.to_pandas(stream).to_dict("list") == columns
        assert result.to_arrow(stream).to_pydict() == columns


PROGRAM = """
import sys
sys.modules.update(pyarrow=None)  # so it cannot be imported
from rainband.actors import simulate
from rainband.topology import ListSpout, Topology
assert not any(sys.modules.get(name) for name in ("pandas", "polars", "pyarrow"))
import pandas
frame = pandas.DataFrame({"n": pandas.array([1, None]), "s": ["a", None]})
frame["at"] = pandas.Timestamp("2025-03-14", tz="Europe/Oslo").as_unit("us")
topology = Topology("test")
stream = topology.spout("in", ListSpout(frame))
result = simulate(topology, collect=[stream])
pandas.testing.assert_frame_equal(result.to_pandas(stream), frame)
result.to_arrow(stream)
"""


@pytest.mark.slow
def test_pandas_needs_no_pyarrow_and_a_missing_library_is_named():
    ran = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert ran.stderr.endswith("to_arrow() needs the package pyarrow. Run: pip install pyarrow\n")
