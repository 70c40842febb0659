"""The types that `rainband sql` gives to columns, and the order that it gives to rows."""

import random
from datetime import date, datetime

import pyarrow as pa
import pytest

from rainband.actors.console.render.rows import FORMATS
from rainband.actors.console.sql import inference, results
from rainband.actors.console.sql.inference import json_text
from rainband.topology.connectors.common.values.fields import NULLS


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ("1|-2|0||n/a", int),
        ("1,234,567|12", int),
        ("1|2.5", float),
        ("1.234,5|2", float),
        ("1|1e3", float),
        ("0.5|0", float),
        ("12|007", str),
        ("+442079460958", str),
        ("12345678901234567890", str),
        ("TRUE|false", bool),
        ("y|n", str),
        ("2025-03-14|14 Mar 2025", date),
        ("2025-03-14|2025-03-15 00:00", datetime),
        ("3/14/2025 9:30 PM", datetime),
        ("2025-W10", str),
        ("May|June", str),
        ("2025-03-14|5", str),
        ("", str),
    ],
)
def test_a_csv_column(cells, kind):
    texts = inference.filled(cells.split("|"), NULLS)
    assert inference.of_texts("x", texts, inference.decimal_mark([texts])).kind is kind


def test_a_zip_code_is_text_even_with_no_leading_zero():
    kinds = [inference.of_texts(name, ["10001"], None).kind for name in ("Zip Code", "gzip")]
    assert kinds == [str, int]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, None, "NA"], int),
        ([1, 2.5], float),
        (["12", "20250314"], str),
        (["2025-03-14T09:00:00Z"], datetime),
        ([True], bool),
        ([1, True], json_text),
        ([2**70], str),
        ([None], json_text),
        ([[1], []], pa.list_(pa.int64())),
        ([{"a": 1}, {"b": ["x"]}], pa.struct({"a": pa.int64(), "b": pa.list_(pa.string())})),
        ([{"a": 1}, {"a": "x"}], json_text),
        ([{"a": None}], json_text),
    ],
)
def test_a_json_key(values, kind):
    assert inference.of_json(inference.filled(values, NULLS)).kind == kind


def test_a_sort_that_uses_files_has_nulls_last_in_both_directions(monkeypatch):
    monkeypatch.setattr(results, "RUN", 70)
    monkeypatch.setattr(results, "CHUNK", 16)
    chance = random.Random(1)
    rows = [(n, chance.choice([*"abc", None]), chance.choice([1, 2, None])) for n in range(500)]
    expected = sorted(rows, key=lambda row: (-ord(row[1] or "\0"), row[2] or 3))
    shape = results.Shape(("n",), None, ((1, False), (2, True)))
    assert list(shape.shown(rows)) == [row[:1] for row in expected]


@pytest.mark.parametrize("form", FORMATS)
def test_escapes_stay_text_on_a_terminal(form):
    text = FORMATS[form](["\x1b[1m"], for_terminal=True)([["\x1b]0;x\x07\x9b"], [["\x9b"]]])
    assert text.replace("\n", "").isprintable() and "]0;x" in text
