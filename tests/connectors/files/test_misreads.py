"""Totals, quotes, keys and encodings that could be taken for something else."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import read, read_with_errors
from stepping import Stepped

from rainband.actors import Simulation
from rainband.topology import Topology, TopologyError
from rainband.topology.connectors import CsvSpout, JsonLinesSpout, TextSink, TextSpout
from rainband.topology.connectors.files.tables.quoting import Quoting

SHOPS = "shop,item,amount\nnorth,tea,1\nsouth,tea,2\nwest,tea,3\n"
LONG = "shop,amount\n" + "north,2\n" * 500


def saved(tmp_path, text):
    (tmp_path / "in").write_text(text)
    return tmp_path / "in"


def read_as_it_stands(spout):
    topology = Topology("following")
    rows = topology.spout("rows", spout)
    with Simulation(topology, collect=[rows, rows.errors]) as run:
        run.advance(1)
        return [tuple(row) for row in run.take(rows)], run.take(rows.errors)


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize(
    ("text", "total", "count"),
    [
        (SHOPS + "Total,,6\n,,\nSource: the tills,,\n", 6, 1),
        (SHOPS + "Total (3 shops),all,6\n", 6, 1),
        (SHOPS + ",Total,6\n", 6, 1),
        (SHOPS + '"Grand Total",,7\n', 6, 1),
        (SHOPS + "Total,6\n", 6, 1),
        (SHOPS + "Subtotal tea,x,6\na,jam,4\nb,jam,5\nSubtotal jam,x,9\nSum,x,15\n", 15, 3),
        (SHOPS + "Total,,6\n" + SHOPS + "Total,,6\n", 12, 2),
        ("shop;amount\nnorth;1,5\nsouth;2,5\nTotal sales;4,0\n", 4, 1),
        ("shop,amount\nnorth,5\nTotal,5\n", 5, 1),
        (LONG + "Total,1000\n", 1000, 1),
    ],
    ids=range(10),
)
def test_totals_are_refused_or_skipped_wherever_they_stand(tmp_path, text, total, count, follow):
    for totals, refused in ("refuse", count), ("skip", 0):
        options = {"fields": {"amount": float}, "totals": totals, "follow": follow}
        rows, errors = read_as_it_stands(CsvSpout(saved(tmp_path, text), **options))
        assert sum(amount or 0 for (amount,) in rows) == total
        assert ["row of totals" in error.message for error in errors] == [True] * refused


@pytest.mark.parametrize(
    "text",
    [
        "film,year,score\nAlien,1979,8.5\nBrazil,1985,7.8\nTotal Recall,1990,7.5\n",
        "firm,price\nBP,4\nShell,26\nTotal,57\nEni,14\n",
        "firm,land,price\nBP,UK,4\nTotalEnergies,,4\n",
        "metric,value\nTotal,5\n",
        LONG + "Total,3\nnorth,2\nTotal Recall,4\n",
        "counter,value\n" + "errors,1\ntotal,9000\nretries,1\n" * 100,
    ],
    ids=range(6),
)
def test_data_that_is_called_total_stays_data(tmp_path, text):
    assert len(read(CsvSpout(saved(tmp_path, text)))) == text.count("\n") - 1


def test_spaces_after_a_closing_quote_are_dropped_and_no_others(tmp_path):
    text = '"shop" , n\n"North, old" , "1"\t\n"say ""a"" , b" , 2\n"x" y , 3\n5" , 4\n'
    rows, (error,) = read_with_errors(CsvSpout(saved(tmp_path, text)))
    assert rows == [("North, old", "1"), ('say "a" , b', "2"), ('5"', "4")]
    assert error.record == '"x" y , 3'


def test_quotes_escaped_as_spark_does_are_read(tmp_path):
    rows = [
        r'"5\" nails, boxed",1',
        r"C:\temp\\a,2",
        r'"C:\\a, b\\",3',
        '"a \\"b\\"\nc\\n",4',
        '"",5',
    ]
    path = saved(tmp_path, "item,n\n" + "\n".join(rows))
    items = [item for item, _ in read(CsvSpout(path, escape="\\"))]
    assert items == ['5" nails, boxed', r"C:\temp\\a", "C:\\a, b\\", 'a "b"\nc\\n', ""]
    assert r"Give escape='\\'" in read_with_errors(CsvSpout(path, header=1))[1][0].message
    for wrong in {"escape": "ab"}, {"escape": "\\", "quote": None}:
        with pytest.raises(TopologyError, match="escape must be one character"):
            CsvSpout(path, **wrong)


@given(
    st.lists(st.lists(st.text('a ,"\\\n', max_size=5), min_size=1, max_size=3), max_size=4),
    st.sampled_from([None, "\\"]),
    st.sampled_from(["", "  "]),
)
def test_any_quoted_cells_come_back_and_a_cut_one_is_left_open(rows, escape, padding):
    def quoted(cell):
        cell = cell.replace("\\", "\\\\") if escape else cell
        return '"' + cell.replace('"', (escape or '"') + '"') + '"' + padding

    def parse(lines):
        return list(Quoting('"', escape).reader(lines, ",", strip=True, strict=True))

    text = "".join(",".join(map(quoted, row)) + "\n" for row in rows)
    lines = [line[:-1] for line in io.StringIO(text)]
    assert parse(lines) == rows
    for cut in range(len(lines)):
        try:
            assert (some := parse(lines[:cut])) == rows[: len(some)]
        except csv.Error as error:
            assert "unexpected end" in str(error)


@pytest.mark.parametrize(
    ("lines", "values"),
    [
        (['"_id": "a", "id": 1', '"_id": "b"'], [1, None]),
        (['"_id": "b"', '"id": 1'], [None, 1]),
        (['"ID": "a"', '"id": 1, "ID": "b"'], [None, 1]),
        (['"_id": "a", "ID": 1', '"_id": "b"'], [1, None]),
        (['"id": 1'] * 5000 + ['"_id": "b"', '"Id": 2'], [1] * 5000 + [None, 2]),
        (['"_id": "a"'], ["a"]),
    ],
    ids=range(6),
)
def test_another_key_does_not_fill_a_field(tmp_path, caplog, lines, values):
    path = saved(tmp_path, "".join(f'{{"n": 0, {line}}}\n' for line in lines))
    assert [value for value, _ in read(JsonLinesSpout(path, fields=["id", "n"]))] == values
    assert ("so '_id' is read for it" in caplog.text) == (values == ["a"])


def test_a_followed_file_shows_later_that_two_keys_differ(tmp_path):
    path, topology = saved(tmp_path, '{"n": 0}\n'), Topology("following")
    rows = topology.spout("rows", JsonLinesSpout(path, fields=["e", "n"], follow=True))
    with Simulation(topology, collect=[rows]) as run:
        run.advance(1)
        with path.open("a") as file:
            file.write('{"e": 1, "E": 2, "n": 0}\n{"E": 3, "n": 0}\n')
        run.advance(1)
        assert [row.e for row in run.take(rows)] == [None, 1, None]


def test_one_column_does_not_fill_two_fields(tmp_path):
    with pytest.raises(TopologyError, match="no column is called 'id'"):
        CsvSpout(saved(tmp_path, "ID,n\na,1\n"), fields=["id", "ID"])


def test_a_guess_of_windows_1252_is_not_silent(tmp_path, caplog):
    (tmp_path / "in").write_bytes("city\n1,Wrocław\n".encode("cp1250"))
    assert read(TextSpout(tmp_path / "in", encoding="cp1250"))[1] == ("1,Wrocław",)
    assert not caplog.text
    read(TextSpout(tmp_path / "in"))
    assert "/in is not UTF-8, so it is read as Windows-1252, which gives 'Wroc³aw'" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_followed_file_that_began_as_ascii_reads_the_same_on_a_resume(tmp_path, encoding):
    path, out = saved(tmp_path, "a\n"), tmp_path / "out"
    for _ in range(2):
        topology = Topology("text", guarantee="exactly_once", checkpoints=tmp_path / "saved")
        topology.spout("lines", TextSpout(path, follow=True)).into(TextSink(out))
        with Stepped(topology) as world:
            world.advance(1)
            with path.open("a", encoding=encoding) as file:
                file.write("Tromsø\n")
            world.advance(2.5)
    assert out.read_text() == "a\nTromsø\nTromsø\n"
