"""Steps that are fused into one task, so that no tuple crosses the wire between them.

A pipeline is some stateless stages and the bolt that the last of them feeds. That bolt is the
step's own component, unless the step `combines`. Then its component feeds the first stage, and the
bolt is the first half of an aggregate:

    most steps:           input queue > filter > map > the step's bolt > emit
    one that combines:    a spout or an operator > filter > map > a partial aggregate > emit

The planner builds a pipeline, and the task's executor connects and owns it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..core.tuples import Tuple
from .base import Bolt
from .outlets import FunctionInput, FusedOutlet, Outlet, StageInput


@dataclass(frozen=True)
class Stage:
    """One stateless step. With `bare`, its function gives single values instead of rows."""

    kind: Callable[[str, Any, bool, Outlet], StageInput]
    name: str
    outputs: tuple[str, ...]
    function: Any
    bare: bool

    def bind(self, outlet: Outlet) -> StageInput:
        return self.kind(self.name, self.function, self.bare, outlet)


class Pipeline:
    """Stages and their bolt. They are pickled together, so an object they share is loaded once."""

    def __init__(self, stages: Sequence[Stage], bolt: Bolt) -> None:
        self.stages = stages
        self.bolt = bolt
        self._outlets: list[FusedOutlet] = []

    def connect(self, handler: Callable[[Tuple], object]) -> StageInput:
        """Joins the stages to each other and to the bolt's `handler`. Returns the first input."""
        owner = getattr(handler, "__self__", None)  # a `take` method can be called from C
        first = owner if isinstance(owner, StageInput) else FunctionInput(handler)
        outlets: list[FusedOutlet] = []
        for stage in reversed(self.stages):
            outlets.insert(0, FusedOutlet(stage.name, stage.outputs, first))
            first = stage.bind(outlets[0])
        self._outlets = outlets
        return first

    def passed(self) -> list[int]:
        """How many tuples each stage has passed on. Any thread may ask."""
        return [outlet.passed for outlet in self._outlets]

    def tap(self, taps: Mapping[str, Sequence[Any]]) -> None:
        """Shows each stage's results to the watchers that are listed under its name."""
        for stage, outlet in zip(self.stages, self._outlets, strict=True):
            outlet.tap(taps[stage.name])
