"""What earlier releases stored opens whole. The files are in tests/formats."""

import runpy
import shutil
from pathlib import Path

import pytest

from rainband.actors import simulate
from rainband.actors.store import manifest
from rainband.actors.store.maps import MAPS
from rainband.topology import ListSpout, Topology

KEPT = Path(__file__).parents[1] / "formats"


@pytest.fixture(params=[None, 20_000], ids=["in memory", "on disk"])
def state_memory(request, monkeypatch):
    """Gives the kept programs' topologies a `state_memory`."""
    monkeypatch.setitem(Topology.__init__.__kwdefaults__, "state_memory", request.param)


@pytest.mark.usefixtures("state_memory")
@pytest.mark.parametrize("format", "12")
def test_state_timers_positions_and_tokens_open(format, tmp_path):
    shutil.copytree(KEPT / format, tmp_path / "copy")
    program = runpy.run_path(str(KEPT / "program.py"))
    topology, out = program["build"](tmp_path / "copy", tasks=3)
    result = simulate(topology, collect=[out])
    assert result.checkpoints.resumed and result.counts["events"].emitted == 4
    assert sorted(result[out]) == program["EXPECTED"]
    assert program["COMMITTED"][0] == ("rows", 0)


@pytest.mark.usefixtures("state_memory")
@pytest.mark.parametrize("format", "12")
def test_fluent_steps_carry_on_as_if_never_stopped(format, tmp_path):
    shutil.copytree(KEPT / f"{format}-fluent", tmp_path / "copy")
    build = runpy.run_path(str(KEPT / "fluent.py"))["build"]

    def results(location, read):
        topology, steps = build(ListSpout, 3, location)
        result = simulate(topology, collect=steps)
        assert result.counts["rows"].emitted == read
        return [sorted(map(repr, result[step])) for step in steps]

    resumed = results(tmp_path / "copy", read=4)
    assert resumed == results(None, read=12) and all(resumed)


@pytest.mark.slow
@pytest.mark.usefixtures("state_memory")
def test_tables_and_held_tuples_of_format_2_carry_on(tmp_path):
    shutil.copytree(KEPT / "2-tables", tmp_path / "copy")
    program = runpy.run_path(str(KEPT / "tables.py"))

    def results(location, read):
        topology, steps = program["build"](ListSpout, 3, location)
        result = simulate(topology, collect=steps)
        assert result.counts["rows"].emitted == read
        rows = [result.table(step) if hasattr(step, "key") else result[step] for step in steps]
        return [sorted(repr(row) for row in some if program["is_new"](row)) for some in rows]

    resumed = results(tmp_path / "copy", read=12)
    assert resumed == results(None, read=1112) and all(resumed)


def test_state_of_format_1_may_hold_classes_whose_modules_have_since_moved(tmp_path):
    shutil.copytree(KEPT / "1-objects", tmp_path / "copy")
    program = runpy.run_path(str(KEPT / "kept_objects.py"))
    topology, out = program["build"](tmp_path / "copy")
    result = simulate(topology, collect=[out])
    assert result.checkpoints.resumed
    assert result[out] == [(program["OBJECTS"], ("keep", [0], False))]


def test_partitions_behind_with_time_and_counted_panes_of_format_2_carry_on(tmp_path):
    shutil.copytree(KEPT / "2-logs", tmp_path / "copy")
    build = runpy.run_path(str(KEPT / "logs.py"))["build"]

    def results(location, read):
        topology, steps = build(location)
        result = simulate(topology, collect=steps)
        assert result.counts["logs"].emitted == read and result.counts["timed"].late == 0
        return [list(map(repr, result[step])) for step in steps]

    resumed = results(tmp_path / "copy", read=30)
    assert resumed == results(None, read=60) and all(resumed)


@pytest.mark.parametrize("tasks", [2, 3])
@pytest.mark.parametrize("memory", [None, 20_000])
def test_segments_and_queued_tuples_of_format_2_carry_on(tmp_path, memory, tasks):
    (saved,) = (KEPT / "2-disk").glob("manifest-*")
    parts = manifest.decode(saved.read_bytes(), "").parts
    assert {part.map or part.kind for part in parts} >= {*MAPS, "queued"}
    shutil.copytree(KEPT / "2-disk", tmp_path / "copy")
    program = runpy.run_path(str(KEPT / "on_disk.py"))
    topology, out = program["build"](tmp_path / "copy", tasks, memory)
    result = simulate(topology, collect=[out])
    assert result.counts["rows"].emitted < result.counts["keep"].executed < 200
    assert dict(result[out]) == program["EXPECTED"]
