"""The store of a replacement, whose `checkpoints=` path is the same as the old topology's."""

import errno
import os
import shutil

import pytest
from operated import summing

from rainband.actors.collect import CollectSink
from rainband.actors.store.manifest import HEADER_SIZE
from rainband.actors.store.requests import Claim, Complete, Load, Save, Snapshot, StoreFailed
from rainband.actors.store.store import Inheritance, Store


def claim(folder, run, old=None, **settings):
    program = CollectSink(()).compile(summing("sum", checkpoints=folder, **settings))
    heir = old and Inheritance(old.perform(Load()).manifest, old.folder, overrules=True)
    store = Store(program.storage, run, lambda _: None, heir)
    return store, lambda: store.perform(Claim(program.graph))


def saved(folder, run, checkpoint, step="sum", **snapshot):
    """Returns the store of a run whose state is the run's name."""
    store, begin = claim(folder, run, step=step)
    begin()
    if checkpoint:
        store.perform(Save(checkpoint, {step: [Snapshot({"state": run.encode()}, **snapshot)] * 2}))
    return store


def state(folder, stored):
    assert not isinstance(stored, StoreFailed), stored
    return {(folder / name).read_bytes()[HEADER_SIZE:] for name in stored.manifest.sizes}


@pytest.mark.parametrize(
    "there", ["nothing", "earlier", "clock ahead", "other steps", "undividable", "finished", "copy"]
)
def test_the_running_state_wins_over_what_the_new_node_has(tmp_path, there):
    old, folder = saved(tmp_path / "old", "old", 5), tmp_path / "new"
    if there == "copy":
        shutil.copytree(tmp_path / "old", folder)
        old.perform(Save(6, {"sum": [Snapshot({"state": b"old, later"})] * 2}))
    elif there != "nothing":
        stale = saved(
            folder,
            "stale",
            9 if there == "clock ahead" else 1,
            step="gone" if there == "other steps" else "sum",
            foreign_key="1" if there == "undividable" else None,
        )
        if there == "finished":
            stale.perform(Complete())
    last = state(tmp_path / "old", old.perform(Load()))
    assert state(folder, claim(folder, "new", old, tasks=3)[1]()) == last != set()
    assert state(folder, claim(folder, "next")[1]()) == last


def test_a_shared_folder_is_used_as_it_is(tmp_path):
    old = saved(tmp_path, "old", 5)
    files = old.perform(Load()).manifest.sizes
    assert claim(tmp_path, "new", old)[1]().manifest.sizes == files != {}


def test_a_topology_with_no_checkpoint_yet_hands_over_no_stale_one(tmp_path):
    saved(tmp_path / "new", "stale", 1)
    old = saved(tmp_path / "old", "old", 0)
    assert state(tmp_path / "new", claim(tmp_path / "new", "new", old)[1]()) == set()


def test_a_copy_that_fails_is_made_again(tmp_path, monkeypatch):
    def fsync(descriptor):
        if any((tmp_path / "new").glob("part-*")):
            monkeypatch.undo()
            raise OSError(errno.EIO, "Input/output error")

    _, begin = claim(tmp_path / "new", "new", saved(tmp_path / "old", "old", 5))
    monkeypatch.setattr(os, "fsync", fsync)
    assert "Input/output" in begin().reason
    assert state(tmp_path / "new", begin()) == {b"old"}
