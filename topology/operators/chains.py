"""The bolt that runs stateless stages, one after another, in one task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.components import Bolt
from ..core.tuples import Tuple
from .stages import Forward, Outlet, Passing


@dataclass(frozen=True)
class Stage:
    kind: type[Forward]
    name: str
    outputs: tuple[str, ...]
    function: Any
    bare: bool

    def bind(self, outlet: Outlet) -> Forward:
        return self.kind(self.name, self.function, self.bare, outlet)


class Chain(Bolt):
    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.outputs = stages[-1].outputs
        self._links: list[Passing] = []

    def open(self) -> None:
        self._join(Outlet(self.emit))

    def process(self, tup: Tuple) -> None:
        self._first.take(tup)

    def _join(self, last: Outlet) -> None:
        first, links = self.stages[-1].bind(last), []
        for stage in reversed(self.stages[:-1]):
            links.append(Passing(stage.name, stage.outputs, first))
            first = stage.bind(links[-1])
        self._links = links[::-1] + ([last] if isinstance(last, Passing) else [])
        self._first = first
        vars(self)["process"] = first.take

    def _flows(self) -> list[int]:
        return [link.passed for link in self._links]

    def _tap_flows(self, taps: Mapping[int, Sequence[Any]]) -> None:
        for index, link in enumerate(self._links):
            link.tap(taps.get(index, ()))
