"""The bolt that runs stateless stages, one after another, in one task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..components.base import Bolt
from ..core.tuples import Tuple
from .stages import Forward, FusedOutlet, Outlet, StageInput


@dataclass(frozen=True)
class Stage:
    kind: type[Forward]
    name: str
    outputs: tuple[str, ...]
    function: Any
    bare: bool

    def bind(self, outlet: Outlet) -> Forward:
        return self.kind(self.name, self.function, self.bare, outlet)


class Line:
    """Stages joined up: `first` takes the tuples. Each of `links` leads out of one stage."""

    def __init__(self, first: StageInput, links: list[FusedOutlet]) -> None:
        self.first, self.links = first, links

    def after(self, stages: Sequence[Stage]) -> "Line":
        first, links = self.first, self.links
        for stage in reversed(stages):
            links = [FusedOutlet(stage.name, stage.outputs, first), *links]
            first = stage.bind(links[0])
        return Line(first, links)

    def flows(self) -> list[int]:
        return [link.passed for link in self.links]

    def tap(self, taps: Mapping[int, Sequence[Any]]) -> None:
        for index, link in enumerate(self.links):
            link.tap(taps.get(index, ()))


class Chain(Bolt):
    _line = Line(StageInput(), [])

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.outputs = stages[-1].outputs

    def open(self) -> None:
        self._use(Line(self.stages[-1].bind(Outlet(self.emit)), []).after(self.stages[:-1]))

    def process(self, tup: Tuple) -> None:
        self._line.first.take(tup)

    def _use(self, line: Line) -> None:
        self._line = line
        vars(self)["process"] = line.first.take

    def _fused_flows(self) -> list[int]:
        return self._line.flows()

    def _tap_flows(self, taps: Mapping[int, Sequence[Any]]) -> None:
        self._line.tap(taps)
