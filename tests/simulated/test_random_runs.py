"""Random graphs and faults under tuple trees."""

import pytest
from random_run import check
from seeds import SEED_COUNT

from rainband.actors.task.spout.replays import Replays
from rainband.actors.task.spout.trees import TreeSpout


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_nothing_is_lost(seed, monkeypatch):
    check(seed, monkeypatch)


def forget_the_trees(self, now):
    for tree in self._ledger.recall():
        self._ledger.retire(tree)


def save_at_once(self, at_once=False):
    self._progress.saved = (self._pickled_positions(), self._version)


@pytest.mark.parametrize(
    ("owner", "method", "broken", "complaint"),
    [
        (Replays, "recall", forget_the_trees, "is not at"),
        (Replays, "recall", lambda self, now: None, "no progress"),
        (TreeSpout, "_mark", save_at_once, "a position was saved past"),
    ],
)
def test_the_checker_catches_a_broken_engine(owner, method, broken, complaint, monkeypatch):
    monkeypatch.setattr(owner, method, broken)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(20):
            check(seed, monkeypatch, deadline=100)


def test_a_seed_repeats_exactly(monkeypatch):
    first, second = (check(5, monkeypatch) for _ in range(2))
    assert first.injected and first.coordinator.outcome == second.coordinator.outcome
