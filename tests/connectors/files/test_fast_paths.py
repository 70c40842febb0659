"""The readers' fast paths give the same rows and dead letters as their careful ones."""

import json
import random
from collections import Counter
from dataclasses import make_dataclass
from datetime import date, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import read_with_errors
from seeds import SEED_COUNT

from rainband.topology.connectors import CsvSpout, JsonLinesSpout
from rainband.topology.connectors.common.values.fields import FieldConverter, Fields
from rainband.topology.connectors.files import csv_spout, cursor, spout
from rainband.topology.connectors.files.plain_objects import PlainObjects
from rainband.topology.connectors.files.tables.plain_rows import PlainRows

SEEDS = SEED_COUNT
KINDS = [None, str, int, float, Decimal, bool, date, datetime]
ODD = [
    *("", " ", "NA", "n/a", "true", "é", "Total", "-1", "007", "-0", "-0.0", "+5", "-", "1e3"),
    *("12.000", "1,234", "1.234", ".5", "5.", "1.2.3", " 7 ", "\xa07", "\u0667"),
    *("9" * 18, "9" * 19, "0." + "1" * 17),
    *("2025-02-30", "2025-03-14T24:00", "2025-03-14 09", "2025-03-14T09:30:00.", "14/03/2025"),
    *("2025-03-14T09:30+01", "2025-03-14T09:30:00-0130", "2025-03-14T09:30:00.1234567Z"),
]


def outcome(read, cell):
    try:
        return repr(read(cell))
    except ValueError as error:
        return str(error)


cells = st.one_of(
    st.sampled_from([*ODD, None, True, 7, 2**63, 10**400, 1.5, [1]]),
    st.text("0123456789.,- ", max_size=20),
    st.floats().map(repr),
    st.from_regex(r"20[0-9]{2}-[01][0-9]-[0-3][0-9][T ]?[0-9:.+Z-]{0,16}", fullmatch=True),
    st.datetimes(timezones=st.none() | st.timezones()).map(datetime.isoformat),
)


@settings(max_examples=15 * SEEDS)
@given(cells, st.sampled_from([None, ".", ","]), st.booleans(), st.booleans())
def test_a_cell_is_read_alike(cell, decimal, text, prefer_point):
    fields = Fields({f"f{n}": kind for n, kind in enumerate(KINDS)}, ["NA", "N/A", "-1"], decimal)
    for column in fields.columns(text=text, prefer_point=prefer_point):
        assert outcome(column.quick.read, cell) == outcome(column.read, cell)


def usual(rng, kind):
    day, number = f"2025-03-{rng.randrange(1, 29):02}", rng.randrange(-999, 99_999)
    numbers = {int: str(number), float: f"{number / 100}", Decimal: f"{number}.50"}
    others = {bool: "true", date: day, datetime: f"{day}T09:30:{number % 60:02}"}
    return (numbers | others).get(kind) or rng.choice(["ann", "Sam", "tom", "a b", "Zoë", "x"])


def csv_line(rng, kinds, delimiter, names):
    row = [rng.choice(ODD) if rng.random() < 0.01 else usual(rng, kind) for kind in kinds]
    at, luck = rng.randrange(len(row)), rng.random()
    if luck < 0.2:
        inside = rng.choice(["", "", delimiter, '""', " "]) if kinds[at] in (None, str) else ""
        row[at] = f'"{row[at]}{inside}"'
    elif luck < 0.22:
        row[at] = rng.choice(['"a\nb"', '"a" ', ' "a"', '5" disk', '"a\\"b"', '"open', '"a"b'])
    elif luck < 0.24:
        row = rng.choice([row[:-1], [*row, ""], [""] * len(row), names, ["Total", *row[1:]], [""]])
    return delimiter.join(row)


def nested(rng, record):
    """Nests the keys that have dots. A few objects have them in other places, or in two."""
    for key in [key for key in record if "." in key]:
        (outer, inner), luck = key.split(".", 1), rng.random()
        level = record.setdefault(outer, {})
        if luck > 0.01 and type(level) is dict:
            level[inner] = record.pop(key)
        if 0.01 < luck < 0.02:
            record[rng.choice([key, key.upper(), outer])] = rng.choice([None, "7", {}, [1]])
    return {k: nested(rng, v) if type(v) is dict else v for k, v in record.items()}


def as_class(rng, fields):
    """Returns a record class whose fields may have a default, and may allow None."""
    return make_dataclass(
        "Row",
        [
            (name, rng.choice([kind, kind | None]) if kind else object, *["default"][: index > 0])
            for index, (name, kind) in enumerate(fields.items())
        ],
    )


def json_line(rng, kinds, names):
    row = [rng.choice(ODD) if rng.random() < 0.01 else usual(rng, kind) for kind in kinds]
    row = [rng.choice([None, 7, 1.5, {"a": {}}]) if rng.random() < 0.02 else cell for cell in row]
    record = nested(rng, dict(zip(names, row, strict=True)))
    line = json.dumps(record, ensure_ascii=rng.random() < 0.5).encode()
    if rng.random() < 0.03:
        split, bad = line.replace(b", ", b",\n", 1), line[:-1] + b', "other": "\xff"}'
        cut = line.replace(b", ", b",\r", 1)
        return rng.choice([b"", line + line, split, cut, bad, b"{}", line + b" ", line + b"\r"])
    return line


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_file_is_read_alike(tmp_path, monkeypatch, seed):
    rng, path, taken = random.Random(seed), tmp_path / "file", Counter()
    kinds = rng.choices([kind for kind in KINDS if seed % 2 or kind is not Decimal], k=5)
    names = ["first", "second", "third", "fourth", "fifth"]
    names = ["first", "a.b", "a.c.d", "a.c.e", "f.g"] if seed % 4 == 2 else names
    fields = {names[at]: kinds[at] for at in rng.sample(range(5), 3)}
    if seed % 8 in (3, 4):
        fields = as_class(rng, fields | ({"absent": int} if seed % 2 else {}))
    if seed % 2:
        delimiter, escape = rng.choice(",;\t"), rng.choice([None, "\\"])
        lines = [csv_line(rng, kinds, delimiter, names) for _ in range(400)]
        path.write_text("\n".join([delimiter.join(names), *lines]))
        options = {"delimiter": delimiter, "escape": escape, "strip": rng.random() < 0.7}
        reader = CsvSpout(path, fields=fields, decimal=".", **options)
    else:
        path.write_bytes(b"\n".join(json_line(rng, kinds, names) for _ in range(400)))
        reader = JsonLinesSpout(path, fields=fields)

    def noting(read):
        def note(*arguments):
            taken[(rows := read(*arguments)) is not None] += 1
            return rows

        return note

    def result(plain_rows, plain_objects):
        monkeypatch.setattr(csv_spout, "PlainRows", plain_rows)
        monkeypatch.setattr(PlainObjects, "rows", plain_objects)
        rows, errors = read_with_errors(reader)
        return repr(rows), [(error.message, error.record) for error in errors]

    def stand_in(read):
        return lambda *arguments: type("Rows", (), {"read": staticmethod(read(*arguments))})

    monkeypatch.setattr(cursor, "_BLOCK", 500)
    monkeypatch.setattr(spout, "_MAX_BATCH", 4)
    fast = result(
        stand_in(lambda *given: noting(PlainRows(*given).read)), noting(PlainObjects.rows)
    )
    assert taken[True] > 10 and taken[False] > 0

    def read_each(self, cells, failures):
        self.quick = self
        return read_all(self, cells, failures)

    read_all = FieldConverter.read_all
    monkeypatch.setattr(FieldConverter, "read_all", read_each)
    monkeypatch.setattr(PlainObjects, "records", lambda *_: None)
    monkeypatch.setattr(JsonLinesSpout, "_read_block", lambda *_: False)
    careful = result(stand_in(lambda *_: lambda lines: None), None)
    assert fast[0] == careful[0] and sorted(fast[1], key=str) == sorted(careful[1], key=str)
