"""Random graphs and faults under checkpoints."""

import re

import pytest
from random_checkpoints import PHASES, check, prepare
from seeds import SEED_COUNT

from rainband.actors.store import resuming
from rainband.actors.store.segments import is_tombstone
from rainband.actors.task.bolt.loop import BoltExecutor
from rainband.actors.task.bolt.overtaking import Overtaking
from rainband.actors.task.bolt.sink import Commits
from rainband.actors.task.spout.checkpointed import CheckpointedSpout
from rainband.actors.task.state.large.chain import Chain

SEEDS = range(SEED_COUNT)


@pytest.mark.timeout(60 + 6 * len(SEEDS))
@pytest.mark.parametrize(
    ("squeezed", "elastic"),
    [
        pytest.param(False, False, id="plain"),
        pytest.param(True, False, id="squeezed", marks=pytest.mark.slow),
        pytest.param(False, True, id="elastic", marks=pytest.mark.slow),
        pytest.param(True, True, id="both", marks=pytest.mark.long),
    ],
)
def test_sinks_get_each_tuple_exactly_once(monkeypatch, tmp_path, squeezed, elastic):
    PHASES.clear()
    prepare(monkeypatch, squeezed, elastic)
    for seed in SEEDS:
        try:
            check(seed, tmp_path, squeezed)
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
    if squeezed:
        hit = ["upload", "restore", "compaction", "pruning"]
        hit += ["restored queued", "restored segment", "rescaled queued", "rescaled segment"]
    if elastic:
        hit = [
            "coordinator in a checkpoint",
            "coordinator in a rescale",
            "Resized",
            "Moved",
            "rewired",
        ]
    assert all(PHASES[phase] >= (3 if len(SEEDS) >= 40 else 1) for phase in hit), PHASES


def never_park(self, sender):
    self.barriers = getattr(self, "barriers", 0) + 1
    return self.barriers % self._senders == 0


def without_tombstones(self, piles, live, append=Chain.append):
    append(self, ([one for one in pile if not is_tombstone(one)] for pile in piles), live)


def commit_at_once(self, checkpoint):
    self._sink.commit(self._sink.prepare(checkpoint))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "name", "broken", "complaint", "likely"),
    [
        (BoltExecutor, "_is_aligned_by", never_park, "duplicates", 2),
        (Chain, "append", without_tombstones, "duplicates", 8),
        (Overtaking, "save", lambda _: None, "lost", 0),
        (Commits, "prepare", commit_at_once, "duplicates", 1),
        (Commits, "recover", lambda *_: None, "lost", 37),
        (resuming, "finished_tasks", lambda *_: set(), "duplicates", 81),
        (
            CheckpointedSpout,
            "_stay_open",
            CheckpointedSpout.__base__._stay_open,
            "lost|no progress",
            6,
        ),
    ],
)
def test_the_checker_catches_a_broken_engine(
    owner, name, broken, complaint, likely, monkeypatch, tmp_path
):
    squeezed = owner in (Chain, Overtaking)
    prepare(monkeypatch, squeezed)
    monkeypatch.setattr(owner, name, broken)
    for attempt, seed in enumerate([likely, *range(100)]):
        try:
            check(seed, tmp_path / str(attempt), squeezed, deadline=100)
        except (AssertionError, SystemError) as error:  # a break has other effects too
            if re.search(complaint, str(error)):
                return
    pytest.fail(f"no seed gave {complaint!r}")
