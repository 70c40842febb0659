"""Shrinks the engine's sizes and waits, so that a small test meets what a large run does."""

import random

from rainband.actors.control import checkpoints
from rainband.actors.task.emit import blocks, gathering
from rainband.actors.task.state.large import cache, chain, overflow
from rainband.topology.components.containers import long_list
from rainband.topology.operators.joins import pairs
from rainband.topology.operators.joins import recent as recent_rows
from rainband.topology.operators.windows import recent as recent_panes


def squeeze(monkeypatch, overtakes=True):
    for module, name, value in [
        (cache, "PILE", 2),
        (chain, "FANOUT", 3),
        (chain, "SEGMENT", 300),
        (chain, "BATCH", 2),
        (overflow, "CHUNK", 2),
        (overflow, "FANOUT", 3),
        (overflow, "TAKEN", 3),
        (long_list, "PAGE", 2),
        *[(checkpoints, "OVERTAKE_AFTER", 0)] * overtakes,
    ]:
        monkeypatch.setattr(module, name, value)


def squeeze_columns(monkeypatch, seed):
    """Has a few rows go by columns and in blocks, with bounds that the seed chooses."""
    from rainband.topology.arrow.compute import combining, operations

    rng = random.Random(seed)
    for module, name, values in [
        (combining, "MIN_ROWS", [1, 1, 5]),
        (operations, "_SHORTLISTED", [1]),
        (blocks, "MIN_ROWS", [1, 1, 2]),
        (gathering, "WHOLE_ROWS", [1, 5, 4096]),
        (pairs, "MAX_PAIRS", [3, 32_768]),
        (recent_rows, "MAX_BYTES", [5000, 32 << 20, 32 << 20]),
        (recent_rows, "FIRST_MISSES", [-100, 10**6, 10**6]),
        (recent_panes, "MAX_KEYS", [6, 100_000, 100_000]),
    ]:
        monkeypatch.setattr(module, name, rng.choice(values))
