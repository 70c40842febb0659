"""What a user says of a step's tasks: how many there are, and what each needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

from .errors import TopologyError


@dataclass(frozen=True)
class Auto:
    """A task count that follows the load. Give it as a step's `tasks=`.

    Args:
        least: the fewest tasks, with which the step also starts.
        most: the most tasks.
    """

    least: int
    most: int

    def __post_init__(self) -> None:
        if {type(self.least), type(self.most)} != {int} or not 1 <= self.least <= self.most:
            raise TopologyError(
                f"Auto takes two whole numbers, the least and the most tasks, as in Auto(1, 8), "
                f"not {self.least!r} and {self.most!r}."
            )


Tasks = int | Auto


class Needs(TypedDict, total=False):
    """What each task of a fluent step reserves, as for `Topology.bolt`."""

    cpus: float
    gpus: float
    memory: float
    resources: Mapping[str, float] | None
    labels: Mapping[str, str] | None
