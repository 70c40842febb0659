"""CSV and JSON Lines, as people really save them."""

import gzip
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from reading import read, read_with_errors

from rainband.actors import Faults
from rainband.topology import TopologyError, TopologyFailed
from rainband.topology.connectors import CsvSpout, JsonLinesSpout

FIELDS = {"city": str, "delay": float, "seats": int, "flight_day": date, "note": str}
CLEAN = """city,delay,seats,flight_day,note
Zürich,1234.5,1200,2025-03-14,"late; “very”
late"
Oslo,,85,2025-03-04,NA
"""
ROWS = [
    ("Zürich", 1234.5, 1200, date(2025, 3, 14), "late; “very”\nlate"),
    ("Oslo", None, 85, date(2025, 3, 4), None),
]
EUROPEAN = CLEAN.replace(",", ";")


def dated(first, second):
    return CLEAN.replace("2025-03-14", first).replace("2025-03-04", second)


SAME_TEXT = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", ", "),
    "declared": "sep=;\n" + EUROPEAN,
    "blank rows": "\n" + CLEAN.replace("Oslo", "\n  \n,,,,\nOslo") + "\n,,,,\n",
    "title": "Flights in March\n\n" + CLEAN,
    "padded title": "Flights,,,,\nExported,2025-04-01,,,\n,,,,\n" + CLEAN,
    "group names": "Where,,Size,,\n" + CLEAN,
    "trailing delimiter": CLEAN.replace("note", "note,").replace('e"', 'e",').replace("NA", "NA,"),
    "joined files": CLEAN.replace("Oslo", CLEAN.partition("\n")[0] + "\nOslo"),
    "no last ending": CLEAN.rstrip(),
}
SAME_VALUES = {
    "header case": CLEAN.replace("city", " CITY ").replace("flight_day", "Flight Day"),
    "decimal commas": EUROPEAN.replace("1234.5", "1.234,5").replace("1200", "1.200"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "thin spaces": EUROPEAN.replace("1234.5", "1\u202f234,5").replace("1200", "1 200"),
    "whole floats": CLEAN.replace("1200", "1.2e3").replace("85", "85.0"),
    "day first": dated("14/03/2025", "04/03/2025"),
    "month first": dated("3/14/2025", "3/4/2025"),
    "dots": dated("14.03.2025", "4.3.2025"),
    "month names": dated("14 Mar 2025", '"March 4, 2025"'),
    "midnight": dated("2025/03/14 00:00", "20250304"),
    "other markers": CLEAN.replace("Oslo,", "Oslo,n/a"),
}


def table(tmp_path, content, name="a.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.mark.parametrize("variant", SAME_TEXT | SAME_VALUES)
def test_a_variant_gives_the_clean_files_tuples(tmp_path, variant):
    path = table(tmp_path, (SAME_TEXT | SAME_VALUES)[variant])
    assert read(CsvSpout(path, fields=FIELDS)) == ROWS
    if variant in SAME_TEXT:
        spout = CsvSpout(path)
        assert spout.outputs == list(FIELDS)
        assert read(spout)[1:] == [("Oslo", "", "85", "2025-03-04", "NA")]


@pytest.mark.parametrize(
    ("text", "kind", "cause", "settled", "value"),
    [
        ("03/04/2025", date, "day_first=", {"day_first": True}, date(2025, 4, 3)),
        ("03/04/2025", date, "day_first=", {"day_first": False}, date(2025, 3, 4)),
        ("25/04/03", date, "day_first=", {"day_first": True}, date(2003, 4, 25)),
        ("1,234", float, "decimal=", {"decimal": ","}, 1.234),
        ("1.234", Decimal, "decimal=", {"decimal": ","}, Decimal(1234)),
        ("1.000", int, "decimal=", {"decimal": "."}, 1),
        ("12.000", int, "decimal=", {"decimal": ","}, 12000),
        ("-", float, "nulls=", {"nulls": ["-"]}, None),
    ],
)
def test_what_is_ambiguous_names_the_argument_that_settles_it(
    tmp_path, text, kind, cause, settled, value
):
    path = table(tmp_path, f"id;x\n1;{text}\n")
    with pytest.raises(TopologyFailed, match=rf"a\.csv, line 2: field 'x': '{text}' .*{cause}"):
        read(CsvSpout(path, fields={"x": kind}))
    assert read(CsvSpout(path, fields={"x": kind}, **settled)) == [(value,)]


EAST = timezone(timedelta(hours=2))
MOMENT = datetime(2025, 3, 14, 21, 30)


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("2025-03-14T21:30:00Z", datetime, MOMENT.replace(tzinfo=UTC)),
        ("3/14/2025 9:30 PM", datetime, MOMENT),
        ("20250314213000", datetime, MOMENT),
        ("14/Mar/2025:21:30:00 +0200", datetime, MOMENT.replace(tzinfo=EAST)),
        ("Fri Mar 14 2025 21:30:00 GMT+0200", datetime, MOMENT.replace(tzinfo=EAST)),
        ("1741987800", datetime, MOMENT.replace(tzinfo=UTC)),
        ("1741987800000", datetime, MOMENT.replace(tzinfo=UTC)),
        ("1741987800000001", datetime, MOMENT.replace(microsecond=1, tzinfo=UTC)),
        ("1741987800000001999", datetime, MOMENT.replace(microsecond=1, tzinfo=UTC)),
        ("2025-03-14 21:30:00 +0000 UTC", datetime, MOMENT.replace(tzinfo=UTC)),
        ("2025-03-14 21:30:00.0 +0200 +02 m=+0.01", datetime, MOMENT.replace(tzinfo=EAST)),
        ("2025-03-14T21:30+02:00[Europe/Kyiv]", datetime, MOMENT.replace(tzinfo=EAST)),
        ("Fri Mar 14 2025 21:30:00 GMT+0200 (Восток)", datetime, MOMENT.replace(tzinfo=EAST)),
        ("Fri Mar 14 21:30:00 +0200 2025", datetime, MOMENT.replace(tzinfo=EAST)),
        ("Mar 14, 2025 @ 21:30:00.000", datetime, MOMENT),
        ("Mar 14, 2025, 9:30:00\u202fPM", datetime, MOMENT),
        ("2025-03-14 09:30:00P+02:00", datetime, MOMENT.replace(tzinfo=EAST)),
        ("2025-03-14_21-05", datetime, "no colon"),
        ("2025-03-14_21.30", datetime, "no colon"),
        ("2025-03-14 21.30+02:00", datetime, "no colon"),
        ("2025-03-14 21:30.15", datetime, "no colon"),
        ("14-Mar-2025 21-05", datetime, "no colon"),
        ("2025-03-14T21:30:00 02:00", datetime, "no sign before its offset"),
        ("20250314+02:00", datetime, "may have an offset"),
        ("2025-03-14T21:30[Europe/Kyiv]", datetime, "is not a date"),
        ("2025031421300012", datetime, "may be epoch seconds or microseconds"),
        ("20250314213000123", datetime, "not a recent time"),
        ("638775846000000000", datetime, "not a recent time"),
        ("(12.5)", float, -12.5),
        ("\u221212", int, -12),
        ("12,34,567", int, 1234567),
        ("0.10", Decimal, Decimal("0.10")),
        ("YES", bool, True),
        ("na", str, "na"),
        ("a b", str.split, ["a", "b"]),
        ("202503142130", datetime, MOMENT),
        ("01-Mar-70", date, date(1970, 3, 1)),
        ("2025031421", datetime, "may be epoch seconds"),
        ("2025-03-14 09.30", datetime, "no colon"),
        ("12.000", int, "decimal="),
        ("10²", int, "not a number"),
        ("45730", date, "serial date"),
        ("March 2025", date, "lacks a year, a month or a day"),
        ("14 Mar 2025 9:30 CST", datetime, "time zone CST"),
        ("2025-03-14 09:30", date, "has a time of day"),
        ("31/31/2025", date, "no month 31"),
        ("1.5", int, "not a whole number"),
        ("2025_03", int, "not a number"),
        ("1,2,3", float, "not a number"),
        ("x", bytes.fromhex, "refused with ValueError"),
    ],
)
def test_a_cell_is_read_right_or_refused_with_its_cause(tmp_path, text, kind, value):
    path = table(tmp_path, f"id\tx\n1\t{text}\n")
    rows, errors = read_with_errors(CsvSpout(path, fields={"x": kind}))
    if isinstance(value, str) and kind is not str:
        assert not rows and value in errors[0].message
    else:
        assert repr(rows) == repr([(value,)]) and not errors


def test_bad_rows_go_to_errors_with_their_lines_and_take_no_others(tmp_path):
    text = 'n,note\n1,"two\nlines"\nx,bad\n3\n4,a,b\n5,"open\n6,fine\n7,"quoted"\nTotal,\n\n'
    path = table(tmp_path, text)
    rows, errors = read_with_errors(CsvSpout(path, fields={"n": int, "note": str}))
    assert rows == [(1, "two\nlines"), (6, "fine"), (7, "quoted")]
    found = {int(e.message.split("line ")[1].split(":")[0]): e.record for e in errors}
    assert found == {4: "x,bad", 5: "3", 6: "4,a,b", 7: '5,"open', 10: "Total,"}
    assert len(read_with_errors(CsvSpout(path, totals="skip"))[1]) == 3
    assert read_with_errors(CsvSpout(path, totals="keep"))[0][-1] == ("Total", "")


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("Name;Preis, EUR\nApfel;1,5\nBirne;2,5", ("Apfel", "1,5")),
        ("Sales report, March\ncity,n,m\nOslo,1,2", ("Oslo", "1", "2")),
        ("city,n\nOslo,NA\nRome,1", ("Oslo", "NA")),
        ("country,2020,2021\nPeru,1,2", ("Peru", "1", "2")),
        ("Sales report, March\ncity,n\nOslo,1", "line 1 or line 2"),
        ("Account,123\nCurrency,EUR\n\nday,amount\n2025-01-01,5", "line 1 or line 4"),
        ("name\nSmith, John\nDoe, Jane\nRoe, Rick", "line 1 or line 2"),
        (",,name,city\na,x,Ann,Oslo\nb,y,Bob,Rome", "line 1 or line 2"),
    ],
)
def test_a_header_is_found_or_else_asked_for(tmp_path, text, first):
    if isinstance(first, str):
        with pytest.raises(TopologyError, match=f"{first}. Say which with header="):
            CsvSpout(table(tmp_path, text))
    else:
        assert read(CsvSpout(table(tmp_path, text)))[0] == first


def test_quotes_can_be_plain_text_and_dots_may_have_the_month_first(tmp_path):
    path = table(tmp_path, 'a\tb\n03.04.2025\t"Hello\n03.14.2025\tdisk 5"\n')
    rows = read(CsvSpout(path, fields={"a": date, "b": str}, quote=None))
    assert rows == [(date(2025, 3, 4), '"Hello'), (date(2025, 3, 14), 'disk 5"')]


def test_each_file_has_its_own_layout(tmp_path):
    table(tmp_path, "a,b\n1,2\n", "1.csv")
    table(tmp_path, "", "2.csv")
    table(tmp_path, "Title\nB;A\n4;3\n", "3.csv")
    assert read(CsvSpout(tmp_path / "*.csv")) == [("1", "2"), ("3", "4")]
    table(tmp_path, "a,b,c\n5,6,7\n", "4.csv")
    with pytest.raises(TopologyFailed, match=r"4\.csv has columns that the first file lacks"):
        read(CsvSpout(tmp_path / "*.csv"))
    assert read(CsvSpout(tmp_path / "*.csv", fields=["b"])) == [("2",), ("4",), ("6",)]


def test_headers_that_are_absent_or_wrong(tmp_path):
    path = table(tmp_path, "1, 2\n3,4\n")
    assert read(CsvSpout(path, fields=["a", "b"], header=False, strip=False))[0] == ("1", " 2")
    assert CsvSpout(path, header=2).outputs == ["3", "4"]
    with pytest.raises(TopologyError, match="line 1 has numbers, not names"):
        CsvSpout(path)
    with pytest.raises(TopologyError, match="no column is called 'a'"):
        CsvSpout(path, fields=["a"])
    with pytest.raises(TopologyError, match="two columns are called 'a'"):
        CsvSpout(table(tmp_path, "a,b,a\n1,2,3\n"))
    with pytest.raises(TopologyError, match="type of field 'a' must be"):
        CsvSpout(path, fields={"a": "int"})
    path = table(tmp_path, 'price\n"12,5"\n13\n')
    assert read(CsvSpout(path, fields={"price": float})) == [(12.5,), (13.0,)]


@pytest.mark.parametrize("seed", range(3))
def test_rows_of_many_lines_come_once_through_crashes(tmp_path, seed):
    rows = [(n, "line\n" * (n % 7) * (1 if n % 500 else 9000) + "end") for n in range(3000)]
    path = table(tmp_path, "n,text\n" + "".join(f'{n},"{text}"\n' for n, text in rows))
    faults = Faults(crashes=5, spacing=5)
    spout = CsvSpout(path, fields={"n": int, "text": str})
    assert read(spout, guarantee="exactly_once", seed=seed, faults=faults) == rows


def test_json_lines_are_typed_and_bad_ones_go_to_errors(tmp_path):
    lines = [
        '{"Price": 0.10000000000000000001, "at": "14 Mar 2025", "n": 1, "tags": ["a"], "s": "NA"}',
        "",
        '{"PRICE": "2.50", "at": null, "n": 2.0, "tags": NaN, "more": 1}',
        '{"n": true}',
        "[1, 2]",
        '{"n": 1,}',
        '{"other": 1}',
        "[" * 100_000,
    ]
    path = table(tmp_path, "\r\n".join(lines).encode("utf-16"), "a.jsonl")
    fields = {"price": Decimal, "at": date, "n": int, "tags": None, "s": str}
    rows, errors = read_with_errors(JsonLinesSpout(path, fields=fields))
    assert rows[0] == (Decimal("0.10000000000000000001"), date(2025, 3, 14), 1, ["a"], "NA")
    assert repr(rows[1:]) == "[(Decimal('2.50'), None, 2, nan, None)]"
    causes = ["is not a number", "not an object", "not JSON", "none of the fields", "too deeply"]
    for number, (message, cause) in enumerate(
        zip(sorted(error.message for error in errors), causes, strict=True), 4
    ):
        assert f"a.jsonl, line {number}: " in message and cause in message


@pytest.mark.parametrize("fields", [["n", "a b"], {"n": int, "a b": str}])
def test_an_odd_json_line_amid_many_plain_ones_is_read_as_it_would_be_alone(tmp_path, fields):
    odd = {
        600: b'{"N": 600, "a_b": "x"}',
        1200: b'{"n": 1200}',
        1800: b"",
        2400: b'{"n": 2400, "a b": "\x81\xff\xfe\x8d"}',
        3000: b"[3000]",
    }
    lines = [odd.get(n, b'{"a b": "x", "n": %d}' % n) for n in range(3600)]
    (tmp_path / "rows").write_bytes(b"\n".join(lines))
    rows, errors = read_with_errors(JsonLinesSpout(tmp_path / "rows", fields=fields))
    expected = [(n, None if n == 1200 else "x") for n in range(3600) if n not in (1800, 2400, 3000)]
    assert rows == expected
    assert [error.message.split("line ")[1][:4] for error in errors] == ["2401", "3001"]


def test_json_lines_without_fields_take_the_first_keys_and_drop_none(tmp_path):
    text = '{"a": 1}\n{"b": 2}\n' + '{"a": 3}\n' * 10_000 + '{"a": 4, "c": 5}\n'
    rows, (error,) = read_with_errors(JsonLinesSpout(table(tmp_path, text)))
    assert rows[:3] == [(1, None), (None, 2), (3, None)] and "no key 'c'" in error.message
    with pytest.raises(TopologyError, match=r"line 1: .*jq -c"):
        JsonLinesSpout(table(tmp_path, '[\n  {"a": 1},\n  {\n"a": 2}\n]'))
