"""Where each task is: Storm's task -> node+port."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Slot:
    component: str
    node: str
    host: str
    port: int


@dataclass(frozen=True)
class Assignment:
    """A task's incarnation is the version at which it last got fresh links."""

    version: int
    slots: Mapping[int, Slot]
    incarnations: Mapping[int, int]

    def of(self, tasks: Collection[int]) -> "Assignment":
        """The part of it that concerns these tasks."""
        slots = {task: self.slots[task] for task in tasks}
        return Assignment(self.version, slots, {task: self.incarnations[task] for task in tasks})

    def ends(self, task: int, peer: int) -> tuple[int, int]:
        """What identifies the link between two tasks."""
        return self.incarnations[task], self.incarnations[peer]
