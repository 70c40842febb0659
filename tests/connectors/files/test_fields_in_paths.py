"""File sinks whose paths name fields."""

import gzip
import os
import resource
from datetime import datetime
from urllib.parse import unquote

import fsspec
import pytest
from databases import Paced, writing
from faulted import simulate_faults

from rainband.actors import Faults, simulate
from rainband.topology import Topology, TopologyFailed
from rainband.topology.connectors import CsvSink, JsonLinesSink, TextSink


@pytest.fixture(autouse=True)
def no_syncing(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


def write(sink, rows, fields=("shop", "n")):
    topology, out = writing(sink, rows, fields)
    return [letter.message for letter in simulate(topology, collect=[out.errors])[out.errors]]


def visible(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


@pytest.mark.parametrize(
    "guarantee", ["exactly_once", pytest.param("at_least_once", marks=pytest.mark.long)]
)
@pytest.mark.parametrize("name", ["{k}.csv", "k={k}/{part}.csv", "memory://{k}/a-{part}.csv.gz"])
def test_each_value_gets_its_rows_once_through_faults(tmp_path, name, guarantee):
    scheme, _, name = name.rpartition("://")
    path = f"{scheme or 'file'}://{tmp_path}/new/{name}"
    topology = Topology("test", guarantee=guarantee, checkpoint_interval=0.1, max_restarts=50)
    rows = topology.spout("rows", Paced([[n % 3, n] for n in range(300)], fields=["k", "n"]))
    rows.into(CsvSink(path), tasks=2)
    simulate_faults(topology, faults=Faults(crashes=5, spacing=50))
    for k in range(3):
        found = []
        for file in fsspec.open_files(path.format(k=k, part="[0-9]*"), "rt", compression="infer"):
            with file as text:
                assert next(text) == "k,n\n"
                found += [int(line.split(",")[1]) for line in text]
        assert sorted(found if guarantee == "exactly_once" else set(found)) == [*range(k, 300, 3)]
    assert not list(tmp_path.rglob(".*-*-*-*"))  # nothing is left staged


def test_no_value_leaves_the_folder_or_shares_a_file(tmp_path):
    shops = ["..", ".", "../x", "/etc/x", "a\\b", "%2E.", "\0", "{part}", "*", " ", "é", "C:x"]
    rows = [[shop, n] for n, shop in enumerate([*shops, "", None, "x" * 300, "\ud83d"])]
    messages = write(JsonLinesSink(tmp_path / "out/{shop}/{shop}"), rows)
    assert len(messages) == 2 and "too long for a file's name" in messages[0]
    assert os.listdir(tmp_path) == ["out"]
    names = [name.split("/") for name in visible(tmp_path / "out")]
    assert all(folder == file for folder, file in names)
    assert {unquote(file) for _, file in names} == {*shops, "%empty", "__HIVE_DEFAULT_PARTITION__"}


def test_a_format_applies_and_other_braces_are_text(tmp_path, caplog):
    write(TextSink(tmp_path / "{v2}/{at:%Y-%m}.txt"), [[datetime(2025, 3, 14)]], ["at"])
    write(TextSink(tmp_path / "{shops}.txt"), [["a", 1]])
    assert visible(tmp_path) == {
        "{v2}/2025-03.txt": "2025-03-14T00:00:00\n",
        "{shops}.txt": "a\t1\n",
    }
    assert "{shops} in the path is no field" in caplog.text and "{v2}" not in caplog.text


@pytest.mark.parametrize("name", ["{shop}.txt", "{shop}/{part}.txt"])
def test_existing_output_is_refused_replaced_or_added_to(tmp_path, name):
    write(TextSink(tmp_path / name), [["a", 1], ["b", 2]])
    with pytest.raises(TopologyFailed, match="exists, and this run did not write it"):
        write(TextSink(tmp_path / name), [["c", 3]])
    write(TextSink(tmp_path / name, if_exists="append"), [["a", 4]])
    assert sorted("".join(visible(tmp_path).values()).split()) == [*"124aab"]
    write(TextSink(tmp_path / name, if_exists="replace"), [["a", 5]])
    assert [*visible(tmp_path).values()] == ["a\t5\n"]


def test_a_file_that_only_fits_the_path_is_not_replaced(tmp_path):
    (tmp_path / "input.txt").write_text("mine")
    with pytest.raises(TopologyFailed, match=r"input\.txt fits the path, but no sink wrote it"):
        write(TextSink(tmp_path / "{shop}.txt", if_exists="replace"), [["a", 1]])
    assert visible(tmp_path) == {"input.txt": "mine"}


def test_many_values_need_few_open_files(tmp_path, monkeypatch):
    monkeypatch.setattr("rainband.topology.connectors.files.writing.by_field._BUFFER", 5000)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/proc/self/fd")))
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 20, limits[1]))
    try:
        write(TextSink(tmp_path / "{shop}.gz"), [[n % 150, n] for n in range(450)])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    for k in range(150):
        lines = gzip.decompress((tmp_path / f"{k}.gz").read_bytes()).decode().splitlines()
        assert lines == [f"{k}\t{n}" for n in range(k, 450, 150)]
