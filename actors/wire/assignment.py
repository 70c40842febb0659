"""Tells a task where to reach its peers. This is Storm's map from task to node and port."""

import pickle
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class Slot:
    """Where one task runs.

    Attributes:
        component: the name of the task's step.
        node: Ray's id of the node.
        host: the node's IP address.
        port: the TCP port that the task listens on.
    """

    component: str
    node: str
    host: str
    port: int


@dataclass(frozen=True)
class Assignment:
    """The slot of every task. Each change of the assignment has a higher `version`.

    A task's incarnation is the version at which its links were last renewed.
    """

    version: int
    slots: Mapping[int, Slot]
    incarnations: Mapping[int, int]

    def of(self, tasks: Collection[int]) -> "Assignment":
        """Returns a copy that has only these tasks."""
        slots = {task: self.slots[task] for task in tasks}
        return Assignment(self.version, slots, {task: self.incarnations[task] for task in tasks})

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._pickled,)

    @cached_property
    def _pickled(self) -> bytes:
        """The assignment as bytes, made once since every task of a step is sent the same."""
        return pickle.dumps((self.version, self.slots, self.incarnations))

    def ends(self, task: int, peer: int) -> tuple[int, int]:
        """Returns the incarnations of both tasks, which identify the link between them."""
        return self.incarnations[task], self.incarnations[peer]


def _unpickled(data: bytes) -> Assignment:
    return Assignment(*pickle.loads(data))
