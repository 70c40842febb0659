"""Pickles a task's parts of a checkpoint, and reads them back."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rainband.actors.store.manifest import PartKind
from rainband.actors.store.pickles import Pickles
from rainband.actors.store.requests import SavedPart
from rainband.actors.wire.frames import Barrier
from rainband.topology.core import pickling

from ..failures import Fatal, message, show


class Snapshots:
    def __init__(self, pickles: Pickles) -> None:
        self._pickles = pickles
        self._checkpoint = 0
        self._stored: dict[PartKind, object] = {}  # for each part of the last checkpoint, its mark

    def begin(self, barrier: Barrier) -> None:
        if barrier.committed != self._checkpoint:
            self._stored.clear()
        self._checkpoint = barrier.checkpoint

    def part(self, kind: PartKind, mark: object, make: Callable[[], bytes]) -> bytes | None:
        """Returns `make()`, or None if `mark` shows that the store already has this part."""
        if kind in self._stored and self._stored[kind] == mark:
            return None
        self._stored[kind] = mark
        return make()

    def small_part(self, kind: PartKind, data: bytes) -> bytes | None:
        return self.part(kind, data, lambda: data)

    def omit(self, kind: PartKind) -> None:
        self._stored.pop(kind, None)

    def dumps(self, values: Mapping[str, Any], pieces: Iterable[Any] | None = None) -> bytes:
        """Pickles `values`, or `pieces` if given. The keys of `values` name them in an error."""
        try:
            return self._pickles.dumps(values.values() if pieces is None else pieces)
        except Exception as error:
            raise _unpicklable(self._culprit(values), error) from None

    def shipped(self, key: Any, value: Any) -> bytes:
        """Pickles a value of the state for a query."""
        try:
            return pickling.dumps(value)
        except Exception as error:
            raise _unpicklable(f"self.state[{show(key)}]", error) from None

    def load(self, parts: Sequence[SavedPart]) -> Iterator[tuple[SavedPart, list[Any]]]:
        for part in parts:
            try:
                values = self._pickles.loads(part.data)
            except Exception as error:
                raise Fatal(
                    f"its saved {part.kind} cannot be loaded: {message(error)}. The checkpoint is "
                    "as it was."
                ) from None
            yield part, values

    def _culprit(self, values: Mapping[str, Any]) -> str:
        for name, value in values.items():
            if not self._pickle(value):
                items = value.items() if isinstance(value, dict) else ()
                keys = (key for key, item in items if not self._pickle((key, item)))
                return next((f"{name}[{show(key)}]" for key in keys), name)
        return " or ".join(values)

    def _pickle(self, value: Any) -> bool:
        try:
            self._pickles.dumps([value])
        except Exception:
            return False
        return True


def _unpicklable(what: str, error: Exception) -> Fatal:
    return Fatal(
        f"{what} cannot be pickled: {message(error)}. Keep only data there; connections, locks and "
        "files belong in attributes that open() makes."
    )
