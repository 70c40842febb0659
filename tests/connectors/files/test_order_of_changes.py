"""A file of changes, read by several tasks into a step that keeps each key's last row."""

import pytest

from rainband.actors import simulate
from rainband.topology import ListSpout, Topology
from rainband.topology.connectors import JsonLinesSpout
from rainband.topology.connectors.files import pieces


def changes(folder, monkeypatch, files=1):
    monkeypatch.setattr(pieces, "MIN_PIECE", 1000)
    for file in range(files):
        # The key 8 changes just before the middle of the file, and just after it.
        ids = [8 if n in (290, 315) else n % 7 for n in range(600)]
        lines = [f'{{"id": {id}, "version": {n}}}\n' for n, id in enumerate(ids)]
        (folder / f"{file}.jsonl").write_text("".join(lines))
    topology = Topology("t")
    return topology, topology.spout("edits", JsonLinesSpout(f"{folder}/*.jsonl"), tasks=2)


def test_a_file_is_split_only_if_no_step_depends_on_its_order(tmp_path, monkeypatch):
    topology, edits = changes(tmp_path, monkeypatch)
    assert len({row._task for row in simulate(topology, collect=[edits])[edits]}) == 2


@pytest.mark.parametrize("reader", ["table", "lookup"])
def test_the_last_change_wins(tmp_path, monkeypatch, caplog, reader):
    topology, edits = changes(tmp_path, monkeypatch)
    if reader == "table":
        out = edits.to_table("id")
    else:
        out = topology.spout("ids", ListSpout([[8]], fields=["id"])).lookup(edits, on="id")
    rows = simulate(topology, collect=[out])[out]
    assert [row.version for row in rows if row.id == 8][-1] == 315
    assert not caplog.records


def test_several_files_at_once_give_a_warning(tmp_path, monkeypatch, caplog):
    topology, edits = changes(tmp_path, monkeypatch, files=2)
    edits.to_table("id")
    simulate(topology)
    assert [record.message.count("tasks=1") for record in caplog.records] == [1]
