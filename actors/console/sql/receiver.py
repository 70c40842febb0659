"""The sink that takes a query's result in the command's own process."""

import heapq
import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from rainband.actors.collect import CollectSink
from rainband.topology import Tuple

from .planning import QueryJob
from .results import Row, Spool

MANY_ROWS = 50_000  # a checkpoint is asked for when so many wait for one


class Receiver(CollectSink):
    """Lets rows out only as their checkpoint commits, so a fault neither repeats nor loses one.

    A plain stream's rows go to `write` at once. Those of a table, or of a stream that is to be
    sorted, wait for `final_rows`. `late` counts the rows that the query has dropped as late.
    """

    def __init__(self, job: QueryJob, write: Callable[[list[Row]], None]) -> None:
        self._shape, self._write = job.shape, write
        self._late_from = 0 if job.rows is None else 1  # the index of the first input of late rows
        self._enough = min(job.limit or MANY_ROWS, MANY_ROWS)
        self._staged, self._staged_late = Spool(), 0
        self._prepared: deque[tuple[int, Spool, int]] = deque()
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._table: dict[Any, Row] = {}
        self._unsorted = Spool()
        self.late = self.changes = 0
        super().__init__([*([] if job.rows is None else [job.rows]), *job.late])

    def process(self, tup: Tuple) -> None:
        if tup._input >= self._late_from:
            self._staged_late += 1
            return
        self._staged.add(tuple(tup) if self._shape.key is None else (tuple(tup), tup._deleted))
        if self._staged.size == self._enough:
            self.ask_for_checkpoint()

    def prepare(self, checkpoint: int) -> Any:
        self._prepared.append((number := next(self._numbers), self._staged, self._staged_late))
        self._staged, self._staged_late = Spool(), 0
        return number

    def commit(self, token: Any) -> None:
        while self._prepared and self._prepared[0][0] <= token:
            _, rows, late = self._prepared.popleft()
            self.late += late
            for chunk in rows.chunks():
                self._take(chunk)

    def recover(self, tokens: list[Any]) -> None:
        self.commit(max(tokens, default=-1))
        self.prepare(0)
        while self._prepared:
            self._prepared.pop()[1].close()

    def committed(self) -> dict[Any, list[Tuple]]:
        return {}

    def glimpse(self, count: int) -> tuple[list[Row], int]:
        """Returns the table's first rows if it has an order, or else its newest, and its size.

        Any thread may ask.
        """
        with self._lock:
            rows = self._table.values()
            if self._shape.order:
                some = heapq.nsmallest(count, rows, key=self._shape.rank_of)
            else:
                some = list(itertools.islice(reversed(rows), count))[::-1]
            return list(self._shape.shown(some)), len(rows)

    def final_rows(self) -> Iterator[Row]:
        return self._shape.shown(
            self._unsorted if self._shape.key is None else self._table.values()
        )

    def _take(self, chunk: list[Any]) -> None:
        if self._shape.key is not None:
            with self._lock:
                for row, deleted in chunk:
                    if deleted:
                        self._table.pop(self._shape.key_of(row), None)
                    else:
                        self._table[self._shape.key_of(row)] = row
                self.changes += len(chunk)
        elif self._shape.order:
            for row in chunk:
                self._unsorted.add(row)
        else:
            self._write(chunk)
