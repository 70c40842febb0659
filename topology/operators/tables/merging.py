"""The base of the operators that merge a table's changes, and send them at each checkpoint."""

from typing import Any

from rainband.topology.core.errors import EmitError
from rainband.topology.core.tuples import Tuple

from ..base import Operator
from ..layouts import Layout


class Merging(Operator):
    """Notes each key that changes in `changed`, and publishes those in `flush`.

    A checkpoint never parts a retraction from its new row, so no result shows half an update.

    With `closes_after`, each key belongs to one window of the step before. It is published and
    forgotten once the watermark is that far past the window.
    """

    def __init__(self, layout: Layout, closes_after: int | None = None) -> None:
        super().__init__(closes_after is not None, layout)
        self.closes_after = closes_after

    def publish(self, key: Any, note: Any) -> None:
        """Emits a key's changes. `note` is what `changed` had for the key."""
        raise NotImplementedError

    def open(self) -> None:
        self.changed: dict[Any, Any] = {}
        super().open()

    def flush(self) -> None:
        for key, note in self.changed.items():
            self.publish(key, note)
        self.changed.clear()

    def forget_with_window(self, key: Any, tup: Tuple) -> None:
        if self.closes_after is not None:
            self.wake(key, tup._micros + 1 + self.closes_after)

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        if key in self.changed:
            self.publish(key, self.changed.pop(key))
        self.state.pop(key, None)

    def withdraw(self, values: list[Any]) -> None:
        """Emits a delete. If that cannot be routed then neither could its row, so none is lost."""
        try:
            self.emit_delete(values)
        except EmitError:
            if not self.task.has_subscribers("errors"):
                raise
