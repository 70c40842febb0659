"""What a lake sink needs of the folder or the table that it writes to."""

import itertools
import random
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import pyarrow as pa

from rainband.topology.arrow import schemas
from rainband.topology.components.base import Component
from rainband.topology.connectors.common.outages import Outage, Unreachable
from rainband.topology.connectors.common.urls import scrubbed, shown
from rainband.topology.core.storage_errors import is_passing

from .folders import Folder
from .spool import Spool

T = TypeVar("T")

_PATIENT = 10  # lost races in a row, after which the status shows them
_SECRET = re.compile(r"secret|password|token|key|credential|authorization", re.IGNORECASE)
# Arrow's and Delta's clients are not written in Python, and give their cause only as text.
_PASSING = re.compile(
    r"error sending request|error decoding response|NETWORK_CONNECTION|SERVICE_UNAVAILABLE|"
    r"SLOW_DOWN|INTERNAL_FAILURE|REQUEST_TIMEOUT|HTTP status 5(?!01)\d\d|"
    r"status code: (5(?!01)\d\d|429|408)"
)


class Conflict(Exception):
    """Another writer committed first, or it is unknown whether a commit took effect."""


class Destination:
    """A table, whose columns only grow. A subclass makes one attempt at each step.

    `columns` is a struct type. Each *writer* has a *mark* in the table: the number of its last
    chunk that the table holds.
    """

    keeps_nulls = False  # whether a column that has only nulls can be written with no type

    def __init__(
        self,
        sink: Component,
        name: str,
        options: Mapping[str, Any],
        connect_timeout: float,
        partition_by: Sequence[str],
    ) -> None:
        self.name, self._sink, self._options = shown(name), sink, options
        self._urls = [name, *(value for value in options.values() if isinstance(value, str))]
        self._outage = Outage(sink, self.name, connect_timeout)
        self.columns = pa.struct([])
        self.partition_by = tuple(partition_by)
        self._wanted_partitions = self.partition_by
        self._folder: Folder | None = None

    def folder(self) -> Folder | None:
        """Returns the table's folder, or None if that is not known until the table exists."""
        return self._folder

    def open(self) -> None:
        self.persist(self._refresh)

    def settle(self, wanted: Any) -> None:
        """Adds the fields of a struct type that the table lacks. Another task may be first."""

        def attempt() -> None:
            self._refresh()
            grown = schemas.union(self.columns, wanted)
            if grown != self.columns or self.folder() is None:
                self._extend(grown)
                self._refresh()

        if schemas.union(self.columns, wanted) != self.columns or self.folder() is None:
            self.persist(attempt)

    def mark(self, writer: str) -> int:
        self.persist(self._refresh)
        return self.persist(lambda: self._mark(writer))

    def write(self, spool: Spool, writer: str, first: int, last: int) -> None:
        """Writes the chunks from `first` to `last`, unless the mark has moved meanwhile."""

        def attempt() -> None:
            self._refresh()
            if self._mark(writer) < first:
                self._write(spool, writer, first, last)

        self.persist(attempt)

    def persist(self, action: Callable[[], T]) -> T:
        """Calls `action` until it meets neither an outage nor another writer."""
        for lost in itertools.count(1):
            try:
                result = self._outage.persist(lambda: self._explained(action))
            except Conflict as error:
                if lost >= _PATIENT:
                    why = f"{lost} commits to {self.name} in a row have failed: {error}"
                    self._sink.set_problem(why)
                self._sink.sleep(random.uniform(0, min(0.05 * 2 ** min(lost, 8), 5)))
            else:
                if lost > _PATIENT:
                    self._sink.set_problem(None)
                return result
        raise AssertionError

    def storable(self, kind: Any) -> Any:
        """Returns the type in which the table keeps the values of a type that holds no other."""
        return kind

    def check_partition(self, value: Any) -> None:
        """Raises `ValueError` if the table cannot have a partition for a value."""

    def _check_layout(self, found: Sequence[str]) -> None:
        if self._wanted_partitions and set(found) != set(self._wanted_partitions):
            raise ValueError(
                f"it is partitioned by {list(found)}, and not by {list(self._wanted_partitions)}. "
                "Change partition_by, or write elsewhere"
            )

    def _explained(self, action: Callable[[], T]) -> T:
        try:
            return action()
        except (FileNotFoundError, Conflict):
            raise
        except Exception as error:  # each library raises its own types
            text = scrubbed(error, self._urls)
            for name, value in self._options.items():
                if _SECRET.search(name) and isinstance(value, str) and len(value) > 3:
                    text = text.replace(value, "***")
            if self._is_conflict(error):
                raise Conflict(text) from None
            if self._is_passing(error):
                raise Unreachable(text) from None
            cause = "" if type(error) is ValueError else f"{type(error).__name__}: "
            raise OSError(f"{self.name} cannot be written: {cause}{text}.") from None

    def _is_passing(self, error: Exception) -> bool:
        return is_passing(error) or bool(_PASSING.search(str(error)))

    def _is_conflict(self, error: Exception) -> bool:
        return False

    def _refresh(self) -> None:
        """Reads the table's latest `columns` and `partition_by`, if it exists."""
        raise NotImplementedError

    def _extend(self, columns: Any) -> None:
        """Creates the table with these columns, or adds the new ones."""
        raise NotImplementedError

    def _mark(self, writer: str) -> int:
        raise NotImplementedError

    def _write(self, spool: Spool, writer: str, first: int, last: int) -> None:
        """Writes the rows, and sets the mark to `last`. It must fail if the mark has moved."""
        raise NotImplementedError
