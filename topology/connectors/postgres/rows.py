"""Emits the rows of the snapshot and of the log as changes to the spout's table."""

from collections.abc import Callable, Sequence
from typing import Any

from rainband.topology.components.base import Spout

from .pgoutput import UNCHANGED
from .server import lsn_text

PARTITION = "log"
EXTRAS = {"timestamp": float, "lsn": int}


class RowEmitter:
    """Takes each row as the texts of the spout's columns, in order.

    Every change has the number of the last snapshot as its version. So a truncate with that
    version removes just the rows that the snapshot no longer has.
    """

    def __init__(
        self,
        spout: Spout,
        columns: Sequence[str],
        loaders: Sequence[Callable[[Any], Any]],
        key: Sequence[str],
        extras: Sequence[str],
    ) -> None:
        self.version = 0
        self._spout, self._columns, self._loaders, self._extras = spout, columns, loaders, extras
        self._key = [columns.index(name) for name in key]
        self.enter(0, 0.0)

    def enter(self, lsn: int, timestamp: float) -> None:
        """Says which transaction or snapshot the next rows are from."""
        self._lsn = lsn
        self._more = [{"lsn": lsn, "timestamp": timestamp}[name] for name in self._extras]

    def upsert(self, texts: Sequence[Any], old: Sequence[Any] | None = None) -> None:
        moved = False
        if old is not None:
            # The old row has the key even if that is large, and all values if they are logged.
            pairs = zip(texts, old, strict=True)
            texts = [was if new is UNCHANGED and was is not None else new for new, was in pairs]
            moved = any(texts[at] != old[at] for at in self._key)
        unchanged: list[str] = []
        if UNCHANGED in texts:
            unchanged = [c for c, t in zip(self._columns, texts, strict=True) if t is UNCHANGED]
            texts = [None if text is UNCHANGED else text for text in texts]
        old_row = self._key_only(old) if old and moved else None
        if (values := self._values(texts)) is None:
            self.delete(texts, quietly=True)  # or the table would keep values that are out of date
        else:
            old_key = old_row and [old_row[at] for at in self._key]
            self._emit("upsert", values, unchanged=unchanged, old_key=old_key)
        # Keys whose texts differ may still be equal, like 1.0 and 1.00.
        if old_row and (values is None or any(values[at] != old_row[at] for at in self._key)):
            self._emit("delete", old_row)

    def delete(self, texts: Sequence[Any], *, quietly: bool = False) -> None:
        if values := self._key_only(texts, quietly=quietly):
            self._emit("delete", values)

    def truncate(self, *, only_older: bool = False) -> None:
        values = [*[None] * len(self._columns), *self._more]
        version = self.version if only_older else None
        self._spout.emit_change("truncate", values, version=version, partition=PARTITION)

    def _emit(self, op: Any, values: list[Any], **options: Any) -> None:
        row = values + self._more
        self._spout.emit_change(op, row, version=self.version, partition=PARTITION, **options)

    def _key_only(self, texts: Sequence[Any], *, quietly: bool = False) -> list[Any] | None:
        only = [text if at in self._key else None for at, text in enumerate(texts)]
        return self._values(only, quietly=quietly)

    def _values(self, texts: Sequence[Any], *, quietly: bool = False) -> list[Any] | None:
        """Returns None for a row that has a value which Python cannot hold, and rejects it."""
        values: list[Any] = []
        try:
            for load, text in zip(self._loaders, texts, strict=True):
                values.append(None if text is None else load(text))
        except Exception as cause:
            if not quietly:
                self._reject(texts, self._columns[len(values)], cause)
            return None
        return values

    def _reject(self, texts: Sequence[Any], column: str, cause: Exception) -> None:
        shown = [None if text is None else text.decode(errors="replace") for text in texts]
        error = ValueError(f"field {column!r}, at {lsn_text(self._lsn)}, cannot be read: {cause}")
        error.__cause__ = cause
        self._spout.reject(dict(zip(self._columns, shown, strict=True)), error)
