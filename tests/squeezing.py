"""Shrinks the engine's sizes and waits, so that a small test meets what a large run does."""

from rainband.actors.control import checkpoints
from rainband.actors.task.state.large import chain, overflow
from rainband.topology.components.containers import long_list


def squeeze(monkeypatch, overtakes=True):
    for module, name, value in [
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
