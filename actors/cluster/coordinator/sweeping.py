"""Deletes the local files of a run's tasks that were killed before they could do so themselves."""

from collections.abc import Iterable
from typing import Any

import ray

from rainband.actors.task.parts import local

from ..base import fitness

PATIENCE = 5.0


def _sweep(parent: str | None, run: str) -> None:
    local.sweep(parent, only=run)


def sweep_nodes(nodes: Iterable[str], parent: str | None, run: str) -> None:
    """A node that does not answer soon is left to the next task that keeps state there."""
    here, remote = ray.get_runtime_context().get_node_id(), ray.remote(_sweep)
    options: Any = ({"num_cpus": 0, **fitness.on_node(node)} for node in nodes if node != here)
    calls = [remote.options(**one).remote(parent, run) for one in options]
    _sweep(parent, run)
    if calls:
        ray.wait(calls, num_returns=len(calls), timeout=PATIENCE)
