"""A checked topology as plain data: all that the engine knows of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from .groupings import Rule

Guarantee = Literal["at_most_once", "at_least_once"]

DEFAULT = "default"
ERRORS = "errors"
ERROR_FIELDS = ("component", "error_type", "message", "traceback", "attempts", "record")
MAX_TASKS = 2**16 - 1


@dataclass(frozen=True)
class Settings:
    guarantee: Guarantee
    message_timeout: float
    max_pending: int
    max_replays: int
    max_restarts: int
    drain_timeout: float
    link_timeout: float
    ports: range
    encrypt: bool

    @property
    def trees(self) -> bool:
        return self.guarantee == "at_least_once"


@dataclass(frozen=True)
class Demand:
    """What each task of a step needs from its node. Resources go by Ray's names."""

    resources: Mapping[str, float] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Input:
    """One subscription of a bolt."""

    component: str
    stream: str
    rule: Rule
    fields: tuple[str, ...] = ()
    custom: bytes | None = None
    key: str | int | None = None


@dataclass(frozen=True)
class Step:
    """A spout or a bolt. One without inputs is a spout."""

    name: str
    tasks: range
    streams: Mapping[str, tuple[str, ...]]
    inputs: tuple[Input, ...] = ()
    demand: Demand = field(default_factory=Demand)
    tick: float | None = None
    timeout: float | None = None
    finishes: bool = False  # it has a finish() of its own
    closes: bool = False  # or a close()
    in_driver: bool = False  # it runs in the driver's process, not in an actor

    @property
    def is_spout(self) -> bool:
        return not self.inputs


@dataclass(frozen=True)
class Graph:
    """The steps, each after those that it reads from."""

    name: str
    settings: Settings
    steps: Mapping[str, Step]

    @cached_property
    def tasks(self) -> dict[int, Step]:
        return {task: step for step in self.steps.values() for task in step.tasks}

    def subscribers(self, name: str) -> list[tuple[Step, int]]:
        """Each subscription to a step, as the bolt and an index into its inputs."""
        return [
            (step, index)
            for step in self.steps.values()
            for index, source in enumerate(step.inputs)
            if source.component == name
        ]

    def senders(self, name: str) -> set[int]:
        """The tasks that send tuples to a step."""
        return {t for source in self.steps[name].inputs for t in self.steps[source.component].tasks}

    def receivers(self, name: str) -> set[int]:
        """The tasks that a step sends tuples to."""
        return {task for step, _ in self.subscribers(name) for task in step.tasks}

    @cached_property
    def origins(self) -> dict[str, set[int]]:
        """For each step, the spout tasks whose tuple trees can reach it."""
        found: dict[str, set[int]] = {}
        for step in self.steps.values():
            own = step.tasks if step.is_spout else ()
            found[step.name] = set(own).union(*(found[i.component] for i in step.inputs))
        return found

    def peers(self, name: str) -> set[int]:
        """The tasks that a step has links with: for tuples, credits or acks."""
        step = self.steps[name]
        peers = self.senders(name) | self.receivers(name)
        if self.settings.trees and step.is_spout:
            reached = (s for s in self.steps.values() if step.tasks[0] in self.origins[s.name])
            peers.update(task for bolt in reached if not bolt.is_spout for task in bolt.tasks)
        elif self.settings.trees:
            peers |= self.origins[name]
        return peers


@dataclass(frozen=True)
class Program:
    """A graph with its code: for each step, the pickled component and its `Retry`."""

    graph: Graph
    code: Mapping[str, tuple[bytes, bytes]]
