"""The bolt behind `map`, `filter`, `assign`, `union`, `with_time` and their like."""

from collections.abc import Callable

from ..components.base import Bolt
from ..components.outlets import Outlet
from ..components.pipeline import Stage
from ..core.tuples import Tuple


class Stateless(Bolt):
    """Runs one stage and emits its results. The planner may fuse the stage into another task."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.outputs = stage.outputs

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        return self.stage.bind(Outlet(self.emit, self.emit_delete)).take
