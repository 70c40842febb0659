"""The bolt that runs stateless stages, one after another, in one task."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..core.components import Bolt
from ..core.tuples import Tuple, derive, tuple_type
from .stages import Outlet, Stage, Take


class Emitting:
    """The outlet of the last stage."""

    def __init__(self, bolt: Bolt) -> None:
        self.forward = self._emit = bolt.emit

    def send(self, values: Any, parent: Tuple) -> None:
        self._emit(values)

    def send_bare(self, values: Iterable[Any], parent: Tuple) -> None:
        emit = self._emit
        for value in values:
            emit((value,))


class Passing:
    """The outlet of a stage that is fused with the next."""

    def __init__(self, stage: Stage, take: Take) -> None:
        self._type = tuple_type(stage.outputs, stage.name)
        self._take = self._next = take
        self.passed = 0
        self.taps: Sequence[Any] = ()

    def tap(self, taps: Sequence[Any]) -> None:
        for tap in taps:
            tap.fields = self._type._fields
        self.taps, self._take = taps, self._show if taps else self._next

    def _show(self, tup: Tuple) -> None:
        for tap in self.taps:
            if tap.open:
                tap.offer(tup)
        self._next(tup)

    def forward(self, tup: Tuple) -> None:
        self.passed += 1
        self._take(tup)

    def send(self, values: Any, parent: Tuple) -> None:
        self.passed += 1
        self._take(derive(self._type, values, parent))

    def send_bare(self, values: Iterable[Any], parent: Tuple) -> None:
        cls, take = self._type, self._take
        for value in values:
            self.passed += 1
            take(derive(cls, (value,), parent))


class Chain(Bolt):
    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages = stages
        self.outputs = stages[-1].outputs
        self._links: list[Passing] = []

    def open(self) -> None:
        self._join(Emitting(self))

    def process(self, tup: Tuple) -> None:
        self._take(tup)

    def _join(self, last: Outlet) -> None:
        take, links = self.stages[-1].bind(last), []
        for stage in reversed(self.stages[:-1]):
            links.append(Passing(stage, take))
            take = stage.bind(links[-1])
        self._links = links[::-1] + ([last] if isinstance(last, Passing) else [])
        self._take = self.process = take  # type: ignore[method-assign, assignment]

    def _flows(self) -> list[int]:
        return [link.passed for link in self._links]

    def _tap_flows(self, taps: Mapping[int, Sequence[Any]]) -> None:
        for index, link in enumerate(self._links):
            link.tap(taps.get(index, ()))
