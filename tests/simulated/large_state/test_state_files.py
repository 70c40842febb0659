"""The files of large state: where a task gets them from, when they go, and when they are bad."""

import errno
import shutil
from dataclasses import dataclass, field, make_dataclass

import pytest
from keeping_keys import (
    EXPECTED,
    KEYS,
    TINY,
    Gather,
    count_reads,
    finish,
    gathering,
    interrupt,
    manifests,
    segments,
)
from stepping import Stepped

from rainband.actors import simulate
from rainband.actors.control.events import Ask, Savepoint
from rainband.actors.task.parts import spool
from rainband.topology import TopologyError, TopologyFailed

REFUSED = TopologyError, TopologyFailed


@pytest.mark.slow
@pytest.mark.parametrize("tasks", [2, 3])
@pytest.mark.parametrize(("first", "second"), [(None, TINY), (TINY, None), (TINY, 10**8)])
def test_state_moves_between_the_dict_and_the_disk(tmp_path, first, second, tasks):
    interrupt(*gathering(tmp_path, memory=first))
    assert bool(segments(tmp_path)) == bool(first)
    interrupt(*gathering(tmp_path, memory=second, tasks=tasks))
    assert bool(segments(tmp_path)) == bool(second)
    assert finish(*gathering(tmp_path, memory=first)) == EXPECTED


class Negated(Gather):
    state_version = 1

    def migrate(self, key, value, version):
        return [-n for n in value]

    def process(self, tup):
        self.state.setdefault(tup.key, []).append(-tup.n)


def test_migrate_runs_once_for_each_key_on_the_disk(tmp_path):
    interrupt(*gathering(tmp_path))
    interrupt(*gathering(tmp_path, bolt=Negated(), tasks=3))
    found = finish(*gathering(tmp_path, bolt=Negated()))
    assert found == {key: [-n for n in items] for key, items in EXPECTED.items()}


@dataclass
class Basket:
    items: list


class Baskets(Gather):
    def process(self, tup):
        self.state.setdefault(tup.key, Basket([])).items.append(tup.n)

    def finish(self):
        for key, basket in self.state.items():
            self.emit([key, (basket.items, basket.note)])


def test_a_class_on_the_disk_gains_a_field_or_is_refused_at_the_start(tmp_path, monkeypatch):
    def redefine(note):
        changed = make_dataclass("Basket", ["items", ("note", str, note)])
        changed.__module__ = __name__
        monkeypatch.setitem(globals(), "Basket", changed)

    interrupt(*gathering(tmp_path, bolt=Baskets()))
    redefine(field())
    with pytest.raises(REFUSED, match="note"):
        simulate(gathering(tmp_path, bolt=Baskets())[0])
    redefine(field(default="none"))
    found = finish(*gathering(tmp_path, bolt=Baskets()))
    assert found == {key: (items, "none") for key, items in EXPECTED.items()}


def test_a_savepoint_needs_no_other_file(tmp_path):
    with Stepped(gathering(tmp_path / "live")[0]) as world:
        world.advance(2.5)
        world.handle(Ask(1, Savepoint(str(tmp_path / "saved"))))
        world.advance(2)
    shutil.rmtree(tmp_path / "live")
    saved = {path: path.read_bytes() for path in (tmp_path / "saved").iterdir()}
    assert segments(tmp_path / "saved")
    interrupt(*gathering(tmp_path / "next", restore_from=tmp_path / "saved", tasks=3))
    assert {path: path.read_bytes() for path in (tmp_path / "saved").iterdir()} == saved
    shutil.rmtree(tmp_path / "saved")
    assert finish(*gathering(tmp_path / "next")) == EXPECTED


def test_after_a_crash_no_task_fetches_a_segment(tmp_path, monkeypatch):
    topology, out = gathering(tmp_path)
    with Stepped(topology, out) as world:
        world.advance(2.5)
        reads, saved = count_reads(monkeypatch), {part.file for part in segments(tmp_path)}
        world.crash(world.process("gather", 0).life)
        assert world.advance(2).restarts["gather"] == 1
    assert saved and reads and not saved & reads.keys()
    assert finish(*gathering(tmp_path)) == EXPECTED


class Padded(Gather):
    def process(self, tup):
        self.state[tup.key] = f"{tup.n:02000}"


def test_rescaled_tasks_fetch_only_their_own_ranges(tmp_path, monkeypatch):
    interrupt(*gathering(tmp_path, memory=10**8, tasks=1, bolt=Padded()))
    saved, reads = segments(tmp_path), count_reads(monkeypatch)
    found = finish(*gathering(tmp_path, tasks=8, bolt=Padded()))
    assert found == {key: f"{items[-1]:02000}" for key, items in EXPECTED.items()}
    size = sum(part.size for part in saved)
    assert KEYS * 2000 < size <= sum(reads[part.file] for part in saved) < 1.2 * size


@pytest.mark.slow
def test_files_that_no_checkpoint_needs_are_removed(tmp_path):
    location, local = tmp_path / "saved", tmp_path / "local"
    topology, _ = gathering(
        location, bolt=Padded(), rows=10_000, state_folder=local, checkpoint_interval=0.25
    )
    most = {location: 0, local: 0}
    with Stepped(topology) as world:
        while world.advance(0.5).state == "running":
            for folder in most:
                size = sum(path.stat().st_size for path in folder.rglob("part-*"))
                most[folder] = max(most[folder], size)
    assert all(KEYS * 2000 < size < 6 * KEYS * 2000 for size in most.values())  # of 20 written
    needed = {part.file for manifest in manifests(location) for part in manifest.parts}
    assert {path.name for path in location.glob("part-*")} == needed
    assert not list(local.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("tasks", [2, 3])
@pytest.mark.parametrize("how", ["missing", "cut short", "block", "index"])
def test_a_bad_segment_in_the_store_is_named_and_nothing_is_lost(tmp_path, how, tasks):
    interrupt(*gathering(tmp_path))
    path = tmp_path / max(segments(tmp_path), key=lambda part: part.size).file
    good, at = path.read_bytes(), 100 if how == "block" else -30
    path.write_bytes(good[:200] if how == "cut short" else good[:at] + b"junk" + good[at + 4 :])
    if how == "missing":
        path.unlink()
    with pytest.raises(REFUSED, match=f"{path} is damaged"):
        simulate(gathering(tmp_path, tasks=tasks)[0])
    path.write_bytes(good)
    assert finish(*gathering(tmp_path, tasks=tasks)) == EXPECTED


def test_a_damaged_local_file_is_named_and_the_next_run_fetches_it(tmp_path):
    location, local = tmp_path / "saved", tmp_path / "local"
    with Stepped(gathering(location, state_folder=local)[0]) as world:
        world.advance(2.5)
        for path in local.rglob("part-*"):
            with path.open("r+b") as file:
                file.seek(70)
                file.write(b"junk")
        world.advance(3)
        reason = str(world.coordinator.outcome.error)
    assert f"its file {local}/rainband-state-" in reason and "is damaged" in reason
    assert finish(*gathering(location, state_folder=local)) == EXPECTED


class Forgiving(Gather):
    def process(self, tup):
        try:  # noqa: SIM105
            super().process(tup)
        except Exception:
            pass


def test_a_full_local_disk_is_named_even_if_the_bolt_catches_errors(tmp_path, monkeypatch):
    def full(path, mode):
        raise OSError(errno.ENOSPC, "No space left on device")

    location, local = tmp_path / "saved", tmp_path / "local"
    with Stepped(gathering(location, state_folder=local, bolt=Forgiving())[0]) as world:
        world.advance(2.5)
        monkeypatch.setattr(spool, "open", full, raising=False)
        world.advance(3)
        reason = str(world.coordinator.outcome.error)
    assert f"cannot write to {local}/rainband-state-" in reason and "No space left" in reason
    assert "state_folder=" in reason and "The tuple" not in reason
    monkeypatch.undo()
    assert finish(*gathering(location, state_folder=local)) == EXPECTED
