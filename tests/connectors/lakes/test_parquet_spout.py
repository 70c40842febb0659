import enum
import os
import random
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from faulted import simulate_faults

from rainband.actors import Faults, Simulation, simulate
from rainband.topology import Topology, TopologyError, TopologyFailed, Tumbling, agg
from rainband.topology.connectors import ParquetSpout, TextSink

OSLO = ZoneInfo("Europe/Oslo")


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def read(spout, tasks=1):
    """Returns the rows as dicts, and the dead letters."""
    topology = Topology("reading")
    rows = topology.spout("rows", spout, tasks=tasks)
    result = simulate(topology, collect=[rows, rows.errors])
    return [row._asdict() for row in result[rows]], result[rows.errors]


class Slow(ParquetSpout):
    def _emit_batch(self, batch, partition):
        self.sleep(0.004 * len(batch))
        return super()._emit_batch(batch, partition)


def numbered(folder, sizes, group=37):
    start = 0
    for number, size in enumerate(sizes):
        numbers = pa.array(range(start, start + size), pa.int64())
        write(folder / f"{number:02}.parquet", {"n": numbers}, row_group_size=group)
        start += size
    return list(range(start))


def test_values_keep_their_types(tmp_path):
    row = {
        "int": -7,
        "float": 0.5,
        "text": "é",
        "bytes": b"\0\xff",
        "bool": True,
        "decimal": Decimal("-0.000000010"),
        "day": date(1, 1, 1),
        "naive": datetime(9999, 12, 31, 23, 59, 59, 999999),
        "utc": datetime(1969, 12, 31, 1, 2, 3, 4, UTC),
        "oslo": datetime(2024, 10, 27, 2, 30, tzinfo=OSLO, fold=1),
        "time": time(1, 2, 3, 4),
        "span": timedelta(-1, 2, 3),
        "nested": {"a": [1, None], "b": {"c": Decimal("1.5")}},
    }
    columns = {name: pa.array([value, None]) for name, value in row.items()}
    columns["map"] = pa.array([{"k": 1}, None], pa.map_(pa.string(), pa.int8()))
    columns["nanos"] = pa.array([1999, None], pa.timestamp("ns"))
    columns["coded"] = pa.array(["x", None]).dictionary_encode()
    row |= {"map": {"k": 1}, "nanos": datetime(1970, 1, 1, 0, 0, 0, 1), "coded": "x"}
    row["oslo"] = row["oslo"].replace(tzinfo=timezone(timedelta(hours=1), "CET"), fold=0)
    spout = ParquetSpout(write(tmp_path / "a.parquet", columns))
    rows, errors = read(spout)
    assert repr(rows) == repr([row, dict.fromkeys(row)]) and not errors
    assert spout.arrow_schema().field("oslo").type == pa.timestamp("us", "Europe/Oslo")
    assert spout.output_types()["decimal"] is Decimal


def test_the_two_times_of_a_repeated_hour_are_two_keys(tmp_path):
    first = datetime(2025, 10, 26, 0, 30, tzinfo=UTC)
    moments = pa.array([first, first + timedelta(hours=1)], pa.timestamp("us", "Europe/Oslo"))
    rows, _ = read(ParquetSpout(write(tmp_path / "a.parquet", {"at": moments})))
    assert [row["at"].hour for row in rows] == [2, 2] and len({row["at"] for row in rows}) == 2


def test_declared_types_convert_and_a_bad_value_is_a_dead_letter(tmp_path):
    class Colour(enum.Enum):
        RED = "red"

    @dataclass
    class Place:
        city: str

    @dataclass
    class Row:
        n: int
        at: datetime
        price: Decimal
        colour: Colour
        place: Place
        size: int = 3

    columns = {
        "N": [1.0, 1.5, 3.0, 4.0],
        "at": ["2025-03-14 09:30Z", None, "soon", None],
        "price": [0.1, 2.0, 3.0, 4.0],
        "colour": ["red", "red", "red", "green"],
        "place": [{"city": "Oslo"}] * 4,
    }
    path = write(tmp_path / "a.parquet", columns)
    spout = ParquetSpout(path, Row)
    rows, errors = read(spout)
    at = datetime(2025, 3, 14, 9, 30, tzinfo=UTC)
    assert [[*row.values()] for row in rows] == [
        [1, at, Decimal("0.1"), Colour.RED, Place("Oslo"), 3]
    ]
    for letter, place in zip(
        errors, ["2: field 'n'", "3: field 'at'", "4: field 'co"], strict=True
    ):
        assert f"a.parquet, row {place}" in letter.message
    assert errors[0].record["n"] == 1.5 and spout.arrow_schema() is None
    assert read(ParquetSpout(path, {"place.city": str.upper}))[0][0] == {"place.city": "OSLO"}
    with pytest.raises(TopologyError, match=r"no column 'prize'.*'price'"):
        ParquetSpout(path, ["prize"])


def test_a_value_that_python_cannot_hold_is_a_dead_letter(tmp_path):
    times = pa.array([0, 2**62, 5], pa.timestamp("us"))
    rows, errors = read(ParquetSpout(write(tmp_path / "a.parquet", {"n": [1, 2, 3], "t": times})))
    assert [row["n"] for row in rows] == [1, 3]
    assert "row 2: field 't'" in errors[0].message and errors[0].record == {"n": 2, "t": None}


def test_folders_give_columns_and_files_may_gain_some(tmp_path):
    write(tmp_path / "day=2025-03-14/shop=007/a.parquet", {"n": pa.array([1], pa.int8())})
    write(tmp_path / "day=2025-03-15/shop=a%2Fb/a.parquet", {"n": [2**40], "new": ["x"]})
    write(tmp_path / "day=__HIVE_DEFAULT_PARTITION__/shop=1/a.parquet", {"n": [3]})
    write(tmp_path / "_temporary/0/a.parquet", {"n": [4]})
    assert read(ParquetSpout(tmp_path))[0] == [
        {"n": 1, "day": date(2025, 3, 14), "shop": "007", "new": None},
        {"n": 2**40, "day": date(2025, 3, 15), "shop": "a/b", "new": "x"},
        {"n": 3, "day": None, "shop": "1", "new": None},
    ]
    rows, _ = read(ParquetSpout(tmp_path, {"day": str}))
    assert rows == [{"day": "2025-03-14"}, {"day": "2025-03-15"}, {"day": None}]


def test_a_column_that_the_first_files_lack_is_not_dropped_silently(tmp_path):
    numbered(tmp_path, [1] * 25)
    write(tmp_path / "12.parquet", {"n": [12], "new": [1]})
    rows, (letter,) = read(ParquetSpout(tmp_path))
    assert len(rows) == 24 and "has the column 'new'" in letter.message


@pytest.mark.parametrize("tasks", [1, 3])
def test_a_bad_file_or_row_group_is_one_dead_letter(tmp_path, tasks):
    path = write(tmp_path / "a.parquet", {"n": range(300)}, row_group_size=100)
    offset = pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 40)
    (tmp_path / "b.parquet").write_text("n\n1\n")
    rows, errors = read(ParquetSpout(tmp_path), tasks)
    assert sorted(row["n"] for row in rows) == [*range(100), *range(200, 300)]
    first, second = sorted(letter.message for letter in errors)
    assert "a.parquet is damaged in row group 1" in first and "b.parquet is no Parquet" in second
    with pytest.raises(TopologyError, match="is no Parquet file"):
        ParquetSpout(tmp_path / "b.parquet")


def test_tasks_share_the_row_groups_of_a_file(tmp_path):
    numbered(tmp_path, [600], group=100)
    topology = Topology("sharing")
    topology.spout("rows", ParquetSpout(tmp_path), tasks=3).into(TextSink(tmp_path / "out"))
    with Simulation(topology) as run:
        run.advance(2)
        tasks = [task for task in run.status().tasks.values() if task.component == "rows"]
    assert [task.counts.emitted for task in tasks] == [200] * 3


@pytest.mark.parametrize("seed", range(3))
def test_rows_are_read_once_through_faults(tmp_path, seed):
    expected = numbered(tmp_path, [random.Random(seed).randrange(400), 0, 500])
    topology = Topology("faults", guarantee="exactly_once", checkpoint_interval=0.2)
    rows = topology.spout("rows", Slow(tmp_path), tasks=2)
    faults = Faults(crashes=3, spacing=40)
    result = simulate_faults(topology, collect=[rows], seed=seed, faults=faults)
    assert sorted(row.n for row in result[rows]) == expected


def copying(folder, tasks, interval=0.1, **options):
    topology = Topology(
        "copy", guarantee="exactly_once", checkpoints=folder / "saved", checkpoint_interval=interval
    )
    rows = topology.spout("rows", Slow(folder / "in", **options), tasks=tasks)
    rows.into(TextSink(folder / "out"))
    return topology


def copied(folder):
    return sorted(map(int, (folder / "out").read_text().split()))


@pytest.mark.parametrize("sizes", [[1500], [110] * 14])
def test_a_run_resumes_inside_a_file_with_any_number_of_tasks(tmp_path, sizes):
    expected, counts = numbered(tmp_path / "in", sizes, group=70), [0]
    for tasks in 1, 3, 2:
        with pytest.raises(TimeoutError):
            simulate(copying(tmp_path, tasks), timeout=0.7)
        counts.append(len(copied(tmp_path)))
        assert counts[-2] < counts[-1] < len(expected)
        os.rename(min((tmp_path / "in").iterdir()), tmp_path / "in" / f"moved-{tasks}.parquet")
    simulate(copying(tmp_path, 4))
    assert copied(tmp_path) == expected


def test_a_file_that_changed_after_it_was_read_in_part_fails_the_run(tmp_path):
    numbered(tmp_path / "in", [1000])
    with pytest.raises(TimeoutError):
        simulate(copying(tmp_path, 1), timeout=0.7)
    numbered(tmp_path / "in", [999])
    with pytest.raises(TopologyFailed, match="has changed since it was read in part"):
        simulate(copying(tmp_path, 1))


@pytest.mark.parametrize("tasks", [1, 2])
def test_files_that_overlap_in_time_make_no_row_late(tmp_path, tasks):
    for number in range(40):  # more than a task keeps open
        times = range(39 - number, 4000, 40)
        write(tmp_path / f"{number}.parquet", {"t": times}, row_group_size=30)
    topology = Topology("timed")
    rows = topology.spout("rows", ParquetSpout(tmp_path), event_time="t", tasks=tasks)
    counts = rows.window(Tumbling(100)).aggregate(n=agg.count())
    assert [row.n for row in simulate(topology, collect=[counts])[counts]] == [100] * 40


@pytest.mark.slow
def test_following_reads_each_new_file_once(tmp_path):
    topology = Topology("following", guarantee="exactly_once")
    rows = topology.spout("rows", ParquetSpout(tmp_path / "in", ["n"], follow=True), tasks=2)
    with Simulation(topology, collect=[rows, rows.errors]) as run:

        def news():
            run.advance(1)
            return sorted(row.n for row in run.take(rows))

        assert news() == []
        path = write(tmp_path / "in/a.parquet", {"n": [1, 2]})
        whole = write(tmp_path / "b", {"n": [3]}).read_bytes()
        (tmp_path / "in/b.parquet").write_bytes(whole[:-5])
        assert news() == [1, 2]
        (tmp_path / "in/b.parquet").write_bytes(whole)
        path = path.rename(tmp_path / "in/c.parquet")
        assert news() == [3]
        os.utime(path, (1, 1))
        run.crash("rows")
        run.rebalance({"rows": 3})
        assert news() == []
        write(path, {"n": [4]})
        (tmp_path / "in/d.parquet").write_text("never whole")
        assert news() == [4] and not run.take(rows.errors)
        run.advance(61)
        assert [letter.record for letter in run.take(rows.errors)] == [f"{tmp_path}/in/d.parquet"]


def test_a_followed_folder_closes_windows(tmp_path):
    write(tmp_path / "0.parquet", {"t": range(15)})
    topology = Topology("following")
    rows = topology.spout("rows", ParquetSpout(tmp_path, follow=True), event_time="t")
    counts = rows.window(Tumbling(10)).aggregate(n=agg.count())
    with Simulation(topology, collect=[counts]) as run:
        for number in 1, 2:
            run.advance(1)
            assert [row.n for row in run.take(counts)] == [10]
            run.crash("rows")
            write(tmp_path / f"{number}.parquet", {"t": range(5 + 10 * number, 15 + 10 * number)})


def test_the_backlog_falls_to_nothing(tmp_path):
    numbered(tmp_path, [2000], group=1000)
    topology = Topology("backlog")

    class Watched(ParquetSpout):
        def next_tuple(self):
            print(self.backlog(), file=(tmp_path / "seen").open("a"))
            super().next_tuple()

    simulate(topology, collect=[topology.spout("rows", Watched(tmp_path))])
    seen = [*map(int, (tmp_path / "seen").read_text().split())]
    assert seen == sorted(seen, reverse=True) and len(set(seen)) > 5
    assert (seen[0], seen[-1]) == ((tmp_path / "00.parquet").stat().st_size, 0)


def test_only_the_columns_that_are_asked_for_are_read(tmp_path):
    path = write(tmp_path / "_x/a.parquet", {"n": range(100), "other": range(100)})
    with path.open("r+b") as file:
        file.seek(pq.read_metadata(path).row_group(0).column(1).dictionary_page_offset)
        file.write(b"\xff" * 40)
    write(tmp_path / "b.parquet", {"n": [100]})
    assert len(read(ParquetSpout(path))[1]) == 1
    rows, errors = read(ParquetSpout([path.parent, tmp_path / "b.parquet"], ["n"]))
    assert [row["n"] for row in rows] == [*range(101)] and not errors


@pytest.mark.slow
def test_a_followed_file_that_is_removed_with_rows_unread_is_a_dead_letter(tmp_path):
    numbered(tmp_path / "in", [1000])
    with pytest.raises(TimeoutError):
        simulate(copying(tmp_path, 1, fields=["n"], follow=True), timeout=0.7)
    (tmp_path / "in/00.parquet").unlink()
    with pytest.raises(TopologyFailed, match=r"00\.parquet was removed before all its rows"):
        simulate(copying(tmp_path, 1, fields=["n"], follow=True, interval=30), timeout=70)
