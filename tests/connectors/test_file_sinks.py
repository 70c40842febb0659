import csv
import gzip
import json
import time
from datetime import datetime
from decimal import Decimal

import fsspec
import numpy as np
import pytest
from faulted import simulate_faults
from parts import numbers
from stepping import Stepped

from rainband.actors import Faults, simulate
from rainband.topology import ListSpout, Topology, TopologyError, TopologyFailed
from rainband.topology.connectors import CsvSink, JsonLinesSink, PrintSink, TextSink

NUMBERS = [[n] for n in range(600)]


@pytest.fixture(autouse=True)
def no_syncing(monkeypatch):
    """No machine loses power here, and under tuple trees each row would wait for the disk."""
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


class Paced(ListSpout):
    def next_tuple(self):
        time.sleep(0.005)
        super().next_tuple()


def writing(sink, rows=NUMBERS, fields=("n",), tasks=1, **settings):
    settings = {"guarantee": "exactly_once", "checkpoint_interval": 0.2} | settings
    topology = Topology("writing", max_restarts=50, **settings)
    topology.spout("rows", Paced(rows, fields=fields)).into(sink, tasks=tasks)
    return topology


def numbers_in(url):
    found = []
    for file in fsspec.open_files(url, "rt", compression="infer"):
        with file as text:
            found += [int(row["n"]) for row in csv.DictReader(text)]
    return sorted(found)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "{part}.csv", "memory://{part}.csv.gz"])
def test_rows_are_written_once_through_faults(tmp_path, name, guarantee, seed):
    scheme, _, name = name.rpartition("://")
    path = f"{scheme or 'file'}://{tmp_path}/new/{name}"
    # Under tuple trees, this topology uses no store that could fail.
    faults = Faults(crashes=5, store_failures=2 * (guarantee == "exactly_once"), spacing=60)
    topology = writing(CsvSink(path), tasks=2, guarantee=guarantee)
    simulate_faults(topology, seed=seed, faults=faults)
    found = numbers_in(path.replace("{part}", "[0-9]*"))
    assert (found if guarantee == "exactly_once" else sorted(set(found))) == [*range(600)]
    assert not list(tmp_path.glob("new/.*-*"))  # nothing is left staged


def test_a_reader_sees_only_what_is_committed_and_a_new_run_carries_on(tmp_path):
    path, seen = tmp_path / "a.txt", ""
    with Stepped(writing(TextSink(path), checkpoints=tmp_path / "saved", tasks=2)) as world:
        for turn in range(12):
            world.advance(0.13)
            if turn % 4 == 3:
                world.crash(world.process_of(1).life)
            assert path.read_text().startswith(seen)
            seen = path.read_text()
        assert sum(world.advance(0.05).restarts.values()) == 3
    assert 0 < seen.count("\n") < 600
    simulate(writing(TextSink(path), checkpoints=tmp_path / "saved", tasks=3))
    assert path.read_text().startswith(seen)
    assert sorted(map(int, path.read_text().split())) == [*range(600)]


def test_a_file_that_exists_is_kept_unless_told_otherwise(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("n\r\n7")
    with pytest.raises(TopologyFailed, match=r"a\.csv exists.* if_exists='replace'"):
        simulate(writing(CsvSink(path), [[1]]))
    with pytest.raises(TopologyFailed, match="does not begin with the header"):
        simulate(writing(CsvSink(path, if_exists="append"), [[1]], ["other"]))
    assert path.read_bytes() == b"n\r\n7"
    simulate(writing(CsvSink(path, if_exists="append"), [[1]]))
    assert path.read_bytes() == b"n\r\n7\n1\n"
    simulate(writing(CsvSink(path, if_exists="replace"), [[2]]))
    assert path.read_text() == "n\n2\n"

    simulate(writing(CsvSink(tmp_path / "{part}.csv"), [[3]]))
    with pytest.raises(TopologyFailed, match="exists, and this run did not write it"):
        simulate(writing(CsvSink(tmp_path / "{part}.csv"), [[4]]))
    simulate(writing(CsvSink(tmp_path / "{part}.csv", if_exists="replace"), [[5]]))
    assert numbers_in(f"{tmp_path}/[0-9a]*.csv") == [2, 5]


@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_a_resumed_run_knows_its_file_from_another(tmp_path, guarantee):
    def topology(name):
        return writing(
            TextSink(tmp_path / name), checkpoints=tmp_path / "saved", guarantee=guarantee
        )

    with Stepped(topology("a")) as world:
        world.advance(1)
    for name in "ab":
        (tmp_path / name).write_text("mine\n")
        with pytest.raises(TopologyFailed, match="this run did not write it"):
            simulate(topology(name))
        assert (tmp_path / name).read_text() == "mine\n"


def test_two_sinks_can_share_a_folder_of_parts(tmp_path):
    topology = writing(CsvSink(tmp_path / "{part}.csv"), [[1]])
    topology.spout("more", ListSpout([[2]], fields=["n"])).into(CsvSink(tmp_path / "{part}.csv"))
    simulate(topology)
    assert numbers_in(f"{tmp_path}/[0-9]*.csv") == [1, 2]


def test_text_that_a_spreadsheet_would_run_stays_text(tmp_path):
    texts = ["=1+1", " @SUM(A1)", "-2+3", "\tx", "-1.5", -2, 'a,"b"\r\nc', None]
    for guard in (True, False):
        sink = CsvSink(tmp_path / f"{guard}.csv", guard_formulas=guard, bom=True)
        simulate(writing(sink, [[text] for text in texts], ["=head"]))
        with (tmp_path / f"{guard}.csv").open(newline="", encoding="utf-8-sig") as file:
            cells = [cell for (cell,) in csv.reader(file)]
        assert cells[:5] == ["'" * guard + text for text in ["=head", *texts[:4]]]
        assert cells[5:] == ["-1.5", "-2", 'a,"b"\r\nc', ""]


def test_values_as_json_and_as_text(tmp_path, capsys):
    row = [datetime(2025, 3, 14), Decimal("0.10"), np.arange(2), float("nan"), "a\n\x1b[0m"]
    for sink in (JsonLinesSink(tmp_path / "a.gz"), TextSink(tmp_path / "b"), PrintSink("got")):
        simulate(writing(sink, [row], [*"abcde"]))
    written = json.loads(gzip.decompress((tmp_path / "a.gz").read_bytes()), parse_float=str)
    assert [*written.values()] == ["2025-03-14T00:00:00", "0.10", [0, 1], None, "a\n\x1b[0m"]
    assert (tmp_path / "b").read_text() == "2025-03-14T00:00:00\t0.10\t[0,1]\tnan\ta\n\x1b[0m\n"
    assert capsys.readouterr().out.endswith("d=nan e='a\\n\\x1b[0m'\n")
    with pytest.raises(TopologyFailed, match="cannot be written as JSON"):
        simulate(writing(JsonLinesSink(tmp_path / "c"), [[1j]]))


def test_bad_places_are_refused_when_the_sink_is_built(tmp_path):
    for path, cause in [
        (tmp_path, "is a folder"),
        ("memory://out.csv", r"like out-\{part\}\.csv"),
        ("/dev/null", "not a regular file"),
        (tmp_path / "{part}/a", "in the file's name"),
    ]:
        with pytest.raises(TopologyError, match=cause):
            TextSink(path)


def test_two_sinks_cannot_share_a_file(tmp_path):
    _, source = numbers(1)
    source.into(TextSink(tmp_path / "out"), name="first")
    with pytest.raises(TopologyError, match="'second' and 'first' would both write"):
        source.into(JsonLinesSink(tmp_path / "out"), name="second")
