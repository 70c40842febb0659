"""Set RAINBAND_SEEDS=1000 for a longer search."""

import os
import re

import pytest
from random_checkpoints import PHASES, check

from rainband.actors.store import resuming
from rainband.actors.task.bolt.loop import BoltExecutor
from rainband.actors.task.bolt.sink import Commits
from rainband.actors.task.spout.checkpointed import CheckpointedSpout

SEEDS = range(int(os.environ.get("RAINBAND_SEEDS", 40)))


@pytest.mark.timeout(60 + 2 * len(SEEDS))
def test_sinks_get_each_tuple_exactly_once(monkeypatch, tmp_path):
    PHASES.clear()
    for seed in SEEDS:
        try:
            check(seed, monkeypatch, tmp_path)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    print(dict(PHASES))
    hit = [
        "alignment",
        "save",
        "commit",
        "committed",
        "recovery",
        "recover",
        "open",
        "finish",
        "rebalance",
        "resume",
        "order",
    ]
    assert all(PHASES[phase] >= 3 for phase in hit), PHASES


def never_park(self, sender):
    self.barriers = getattr(self, "barriers", 0) + 1
    return self.barriers % self._senders == 0


def commit_at_once(self, checkpoint):
    self._sink.commit(self._sink.prepare(checkpoint))


@pytest.mark.parametrize(
    ("owner", "name", "broken", "complaint", "likely"),
    [
        (BoltExecutor, "_is_aligned_by", never_park, "duplicates", 58),
        (Commits, "prepare", commit_at_once, "duplicates", 1),
        (Commits, "recover", lambda *_: None, "lost", 1),
        (resuming, "finished_tasks", lambda *_: set(), "duplicates", 55),
        (
            CheckpointedSpout,
            "_stay_open",
            CheckpointedSpout.__base__._stay_open,
            "lost|no progress",
            5,
        ),
    ],
)
def test_the_checker_catches_a_broken_engine(
    owner, name, broken, complaint, likely, monkeypatch, tmp_path
):
    monkeypatch.setattr(owner, name, broken)
    for seed in [likely, *range(100)]:
        try:
            check(seed, monkeypatch, tmp_path, deadline=100)
        except AssertionError as error:  # some seeds meet another of the break's effects first
            if re.search(complaint, str(error)):
                return
    pytest.fail(f"no seed gave {complaint!r}")
