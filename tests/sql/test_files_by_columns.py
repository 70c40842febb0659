"""Text files that a query reads by columns give the rows and the dead letters of their tuples."""

import gzip
import json
import random
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import pytest
from faulted import simulate_faults
from hypothesis import given, settings
from hypothesis import strategies as st
from seeds import SEED_COUNT

from rainband.actors import Faults, simulate
from rainband.topology import Topology
from rainband.topology.arrow.buffers import as_batch
from rainband.topology.arrow.compute.step import ColumnStep
from rainband.topology.connectors import CsvSpout, JsonLinesSpout
from rainband.topology.connectors.common.values import cell_bytes
from rainband.topology.connectors.common.values.fields import Fields
from rainband.topology.connectors.files import batches, spout
from rainband.topology.connectors.files.plain_columns import PlainColumns
from rainband.topology.connectors.files.plain_objects import PlainObjects
from rainband.topology.core.binary.packed import listed
from rainband.topology.core.binary.packer import Packer

FIELDS = {"n": int, "price": float, "word": str, "sold": bool, "day": date, "t": datetime}
ODD_VALUES = [
    *("-0", "-0.0", "007", "1.", "-", "-.5", "1.2.3", "1e3", "1E-2", "2.50", "0.1" + "2" * 16),
    *("9" * 18, "9" * 19, "-" + "9" * 18, "1" + "0" * 30, "1741944600000", "1741944600", "NaN"),
    *("null", "nul", "nullx", "true", "tru", "[]", '[1, "]", {"a": "}"}]', '{"a": [}]', "[1", "]"),
    *('""', '"NA"', '"7"', '"é"', r'"é\n"', r'"\ud800"', r'"\x"', r'"a\\"', r'"a\"', '"a\tb"'),
    *(
        '"2025-03-14"',
        '"2025-03-14T09:30:00+01:00"',
        '"2025-03-14T09:30:00Z"',
        '"' + "x" * 200 + '"',
    ),
    *('"a" "b"', " 7 ", '"a"\r', "7 8"),
]
ODD_LINES = ["", "{}", "[1]", '{"N": 1}', '{"other": 1}', '{"n": 1, "n": 2}', '{"n": 1,}', "\udcff"]
HEADER = "n,price,sold,day,t,other,word"
ODD_CELLS = [
    *(
        "-0",
        "-0.0",
        "007",
        "1.",
        ".5",
        "-",
        "-1",
        "1e3",
        "nan",
        "9" * 18,
        "9" * 19,
        "1" * 16 + ".5",
    ),
    *("", " ", "NA", "n/a", " 7", '"7"', '""', '"a\nb"', '"open', 'a"b', "a\rb", "é", "\udcff"),
    *("2025-02-29 09:30:00", "2025-03-14 09:30", "2025-03-14T09:30:00+01:00", "1741944600000"),
]
ODD_ROWS = ["", ",,,,,,", "1,2", HEADER, "Total,9,,,,,", "1,2,true,,,x,y,z"]


@dataclass
class Sale:
    t: datetime
    n: int = 7
    word: str | None = "none"


@dataclass
class Absent(Sale):
    shop: str = "main"


def json_line(rng, number, style):
    moment = 1_741_944_600 + number // 3 - rng.choice([0, 0, 0, 2, 9])
    record = {
        "n": rng.randrange(-99, 10 ** rng.randrange(1, 19)),
        "price": rng.choice([rng.randrange(999) / 100, rng.random(), 3]),
        "word": rng.choice(["", "rain", "Zoë", 'a "b"', "long " * 40, None]),
        "other": rng.choice([1.5, "x", [1, {"a": None}], False]),
        "sold": rng.choice([True, False, None]),
        "day": f"2025-03-{rng.randrange(1, 29):02}",
        "t": moment * 1000
        if style < 2
        else f"2025-03-14T09:{number // 60:02}:00{'Z' * style}"[:20],
    }
    texts = {key: json.dumps(one, ensure_ascii=style % 2) for key, one in record.items()}
    if rng.random() < 0.03:
        texts[rng.choice(list(texts))] = rng.choice(ODD_VALUES)
    if rng.random() < 0.05:
        del texts["other"], texts[rng.choice(list(FIELDS))]
    pairs = [f'"{key}":{" " * (style % 2)}{text}' for key, text in texts.items()]
    rng.shuffle(pairs) if rng.random() < 0.05 else None
    whole = rng.choice(ODD_LINES) if rng.random() < 0.01 else "{" + ", ".join(pairs) + "}"
    return whole + "\r" * (style == 1) + "\n"


def csv_line(rng, number, style):
    moment = datetime(2025, 3, 14) + timedelta(0, number // 3 - rng.choice([0, 0, 0, 2, 9]))
    fraction = rng.choice(["", "", ".5", ".000250"])
    row = [
        str(rng.randrange(-99, 10 ** rng.randrange(1, 19))),
        str(rng.choice([rng.randrange(999) / 100, rng.random(), 3, ""])),
        rng.choice(["true", "false", ""]),
        f"2025-03-{rng.randrange(1, 29):02}",
        f"{moment.isoformat(' TTT'[style])}{fraction}{['', '', 'Z', '+00:00'][style]}",
        "x",
        rng.choice(["", "rain", "NA", " wet ", '"a,b"', '"a ""b"""', "Zoë" if style else "Zoe"]),
    ]
    if rng.random() < 0.02:
        row[rng.randrange(len(row))] = rng.choice(ODD_CELLS)
    whole = rng.choice(ODD_ROWS) if rng.random() < 0.01 else ",".join(row)
    return whole + "\r" * (style == 1) + "\n"


def assert_alike_both_ways(monkeypatch, reader):
    monkeypatch.setattr(batches, "_LEAST_BLOCK", 1000)
    monkeypatch.setattr(batches, "_MOST_BLOCK", 4000)
    monkeypatch.setattr(batches, "_FEW_BYTES", 0)
    monkeypatch.setattr("rainband.topology.connectors.files.cursor._BLOCK", 1500)
    monkeypatch.setattr(spout, "_MAX_BATCH", 4)
    joined, seen = ColumnStep.joined, Counter()
    monkeypatch.setattr(ColumnStep, "joined", lambda *args: seen.update("b") or joined(*args))

    def outcome():
        topology = Topology("ways", guarantee="exactly_once")
        rows = topology.spout("rows", reader, event_time="t", lag=3)
        every = topology.sql("SELECT *, 100 / (n % 50) AS share FROM rows", rows=rows)
        windows = (
            "SELECT window_start, count(*) FROM tumble(rows, t, INTERVAL '2 seconds') GROUP BY 1"
        )
        counts = topology.sql(windows, rows=rows, name="counts")
        result = simulate(topology, collect=[every, counts, every.errors, rows.errors])
        letters = sorted((one.message, repr(one.record)) for one in result[rows.errors])
        refused = [repr(one.record) for one in result[every.errors]]
        late = {name: figures.late for name, figures in result.counts.items()}
        return list(map(repr, result[every])), result[counts], letters, refused, late

    by_columns = outcome()
    assert seen.pop("b") > 3 and by_columns[2] and by_columns[3]
    monkeypatch.setattr(type(reader), "_read_block", lambda *_: False)
    monkeypatch.setattr(PlainObjects, "records", lambda *_: None)
    assert by_columns == outcome() and not seen


@pytest.mark.parametrize("seed", range(SEED_COUNT // 2))
def test_json_gives_the_same_rows_letters_and_lateness_both_ways(tmp_path, monkeypatch, seed):
    rng, path = random.Random(seed), tmp_path / "rows.jsonl"
    text = "".join(json_line(rng, number, seed % 4) for number in range(600))
    text = text.replace('Z"', '"') if seed % 8 == 2 else text  # naive times
    path.write_bytes(text.encode(errors="surrogateescape"))
    fields = Sale if seed % 3 == 2 else FIELDS
    assert_alike_both_ways(monkeypatch, JsonLinesSpout(path, fields=fields))


@pytest.mark.parametrize("seed", range(SEED_COUNT // 2))
def test_csv_gives_the_same_rows_letters_and_lateness_both_ways(tmp_path, monkeypatch, seed):
    rng, path = random.Random(seed), tmp_path / "rows.csv"
    text = "".join(csv_line(rng, number, seed % 4) for number in range(900))
    path.write_bytes(f"{HEADER}\n{text}".encode(errors="surrogateescape"))
    fields = [FIELDS, FIELDS | {"word": None}, Sale, Absent][seed // 2 % 4]
    reader = CsvSpout(path, fields=fields, delimiter=",", decimal=".", strip=seed % 5 > 0)
    assert_alike_both_ways(monkeypatch, reader)


def test_a_csv_is_read_whole_through_crashes_between_its_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_MOST_BLOCK", 2**14)
    monkeypatch.setattr(batches, "_LEAST_BLOCK", 2**14)
    notes = ['"two\nlines"' if number % 9000 == 0 else "one" for number in range(30_000)]
    path = tmp_path / "rows.csv"
    path.write_text("n,note\n" + "".join(f"{n},{note}\n" for n, note in enumerate(notes)))
    topology = Topology("crashes", guarantee="exactly_once", checkpoint_interval=0.002)
    rows = topology.spout("rows", CsvSpout(path, fields={"n": int, "note": str}))
    totals = topology.sql("SELECT note, count(*), sum(n) FROM rows GROUP BY 1", rows=rows)
    result = simulate_faults(topology, faults=Faults(crashes=3, spacing=10), collect=[totals])
    assert sorted(result.table(totals)) == [
        ("one", 29_996, sum(range(30_000)) - 54_000),
        ("two\nlines", 4, 54_000),
    ]


@pytest.mark.parametrize(
    "damage", [lambda data: data + b"junk", lambda data: data[:-500]], ids=["junk", "cut off"]
)
def test_a_damaged_archive_gives_the_same_rows_both_ways(tmp_path, monkeypatch, damage):
    path, lines = tmp_path / "rows.csv.gz", [f"{n},rain\n" for n in range(100_000)]
    path.write_bytes(damage(gzip.compress("".join(["n,word\n", *lines]).encode(), 1)))

    def outcome():
        topology = Topology("ways", guarantee="exactly_once")
        rows = topology.spout("rows", CsvSpout(path, fields={"n": int}))
        totals = topology.sql("SELECT count(*), max(n) + 1 FROM rows", rows=rows)
        result = simulate(topology, collect=[totals, rows.errors])
        return *result.table(totals)[0], [one.message for one in result[rows.errors]]

    count, end, (message,) = by_columns = outcome()
    assert count == end > 90_000 and "Replace it" in message
    monkeypatch.setattr(CsvSpout, "_read_block", lambda *_: False)
    assert by_columns == outcome()


cells = st.one_of(
    st.sampled_from(ODD_CELLS),
    st.text("0123456789.,-", max_size=20),
    st.decimals(-1e9, 1e9, places=5).map(str),
    st.datetimes().map(str),
    st.from_regex(
        r"(0000|1900|2000|2023|2024)-(0[0-4]|1[23])-(0[01]|2[89]|3[0-2])[ Tt]2[34]:[56]0:[56]9"
        r"(\.[0-9]{0,8})?(Z|z|[+-]0[01]:00|\+00| )?",
        fullmatch=True,
    ),
)


@settings(max_examples=50 * SEED_COUNT)
@given(cells, st.sampled_from([".", ","]))
def test_a_cell_is_packed_as_its_converter_reads_it_or_is_left_alone(cell, mark):
    fields = Fields({"a": int, "b": float, "c": datetime, "d": str}, ["NA", "-1"], mark)
    for converter in fields.columns():
        packer, data = Packer(), f"7{cell}7".encode(errors="surrogateescape")
        if data.isascii() and cell_bytes.pack(converter.quick, data, 1, len(data) - 1, packer):
            assert repr(packer.take().values()) == repr([converter.read(cell)])


values = st.one_of(
    st.sampled_from(ODD_VALUES),
    st.text("0123456789.-e", max_size=22),
    st.text('ab"\\é[]{},: \t', max_size=40),
    st.floats().map(repr),
    st.decimals(-1e9, 1e9, places=5).map(str),
    st.text().map(lambda text: json.dumps(text, ensure_ascii=False)),
)


@settings(max_examples=20 * SEED_COUNT)
@given(values, st.sampled_from([*FIELDS.values(), None]))
def test_a_value_is_read_as_python_s_json_reads_it_or_is_left_alone(value, kind):
    fields = Fields({"wanted": kind or int})
    (converter,) = fields.columns(text=False)
    text = f'{{"wanted": {value}}}\n' if kind else f'{{"other": {value}, "wanted": 1}}\n'
    reader = PlainColumns(fields.keys, [True], False)
    columns = reader.read([converter.quick], text.encode(errors="surrogatepass"))
    if columns is not None:
        assert repr(columns[0].values()) == repr([converter.read(json.loads(text).get("wanted"))])


def test_lines_that_never_repeat_their_keys_are_not_learnt_without_end():
    fields = Fields({"n": int})
    reader, readers = PlainColumns(["n"], [True], False), [fields.columns(text=False)[0].quick]
    found = [reader.read(readers, b'{"n": 1, "key %d": 2}\n' % number) for number in range(100)]
    assert found[0][0].values() == [1] and found[-1] is None


def test_a_default_of_another_type_keeps_its_block_out_of_arrow():
    assert as_batch([listed([True, None])], {"sold": bool})["sold"].to_pylist() == [True, None]
    assert as_batch([listed([True, 0])], {"sold": bool}) is None
    assert as_batch([listed([datetime(2025, 3, 14, 9)])], {"day": date}) is None
