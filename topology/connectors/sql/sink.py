"""Writes tuples to a SQL table, exactly once."""

import contextlib
import copy
import itertools
import os
import reprlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import Duration, seconds
from rainband.topology.core.tuples import Tuple

from ..common.outages import Outage
from ..common.table_keys import check_key
from ..common.write_ahead import MAX_HELD, MarkedSink
from .addresses import locate
from .batches import Change, Row, batches, deletes_by, in_key_order, merged
from .database import MARKS, Busy, Database, Refused
from .postgres import Postgres
from .refusals import Sieve, Undone
from .sqlite import Sqlite
from .table import TargetTable

if TYPE_CHECKING:
    from sqlalchemy import Connection

T = TypeVar("T")

_NAP = 0.05
_brief = reprlib.Repr()
_brief.maxstring, _brief.maxdict = 200, 50


class SqlSink(MarkedSink):
    """Writes each tuple as a row of a SQLite or PostgreSQL table.

    Under checkpoints each tuple is written exactly once, when its checkpoint has committed. Under
    tuple trees each is written at least once. A `Table` is upserted and deleted by its own key.

    Args:
        url: the path of a SQLite file, or `postgresql://user:password@host/database`.
        table: the table's name. If it does not exist, it is created from the first tuple.
        key: one field or several. With a key, a tuple updates the row that has the same key. A
            `Table` needs none.
        schema: the PostgreSQL schema, by default the first on the search path.
        shared: whether every node sees the SQLite file. If not, tasks run on the driver's node.
        skip_refused: whether to log and skip a row that the database refuses at a commit, instead
            of failing the run.
        max_held: how many bytes a task may hold while it waits for checkpoints to commit.
        connect_timeout: how long to wait for a server that has not yet answered in this run.
    """

    def __init__(
        self,
        url: str | os.PathLike[str],
        table: str,
        *,
        key: str | Sequence[str] | None = None,
        schema: str | None = None,
        shared: bool = False,
        skip_refused: bool = False,
        max_held: int = MAX_HELD,
        connect_timeout: Duration = 10,
    ) -> None:
        super().__init__(max_held)
        self._address = locate(url, shared=shared)
        is_file = isinstance(self._address, str)
        if is_file and schema is not None:
            raise TopologyError("SQLite has no schemas. Leave schema out.")
        kind = Sqlite if is_file else Postgres
        self._table_name = _checked_name("table", table, kind)
        self._schema = None if schema is None else _checked_name("schema", schema, kind)
        if self._table_name.lower() == MARKS:
            raise TopologyError(f"The table {MARKS} is the sink's own. Name another.")
        self._key = (
            None if key is None else checks.fields("key", [key] if isinstance(key, str) else key)
        )
        self._reads_table = False
        self.on_driver_node: bool = is_file and not shared
        self._skip_refused = skip_refused
        self._connect_timeout = seconds("connect_timeout", connect_timeout, zero=True)

    def open(self) -> None:
        super().open()
        self._database = database = (
            Sqlite(self._address, self._table_name)
            if isinstance(self._address, str)
            else Postgres(self._address, self._table_name, self._schema, self._on_silence)
        )
        self._outage = Outage(self, database.name, self._connect_timeout)
        self._table = TargetTable(
            database, self._table_name, self._key or (), self._transact, mirrors=self._reads_table
        )
        try:
            self._table.inspect()
            self._transact(database.create_marks)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def for_table(self, key: tuple[str, ...]) -> Self:
        """Returns a copy that upserts and deletes by a table's key.

        Args:
            key: the fields of the table's key.
        """
        check_key("The SqlSink", self._key, key)
        sink = copy.copy(self)
        sink._key, sink._reads_table = tuple(key), True
        return sink

    def upsert_key(self) -> tuple[str, ...]:
        """Returns the fields of `key`."""
        return self._key or ()

    def process(self, tup: Tuple) -> None:
        if not tup._deleted:
            super().process(tup)
        elif (key := self._table.key_to_delete(tup)) is not None:
            self._hold((self._key, key, True), _size(key))

    def prepare(self, checkpoint: int) -> dict[str, Any] | None:
        self._table.may_have_changed = True
        return super().prepare(checkpoint)

    def _record(self, tup: Tuple) -> tuple[Any, int]:
        row = self._table.row(tup)
        return (tup._fields, row), _size(row)

    def _write_once(self, writer: str, checkpoint: int, records: list[Any]) -> None:
        """Tries up to three ways to write the records, each in a transaction of its own."""

        def write(make_changes: Callable[["Connection"], None]) -> None:
            def action(connection: "Connection") -> None:
                if self._database.move_mark(connection, writer, self._owner, checkpoint):
                    make_changes(connection)

            while True:
                with contextlib.suppress(Undone):
                    return self._transact(action)

        changes = list(itertools.starmap(Change, records))
        merges = self._reads_table or (self._key and self._database.locks_rows)
        if merges and deletes_by(changes, self._key or ()):
            with contextlib.suppress(Refused):
                return write(partial(self._write_merged, changes))
        sieve = Sieve(changes, self._key)
        with contextlib.suppress(Refused):
            return write(partial(self._write_what_fits, sieve, False))
        # A deferred constraint is broken. To find the rows at fault, check it after each batch.
        write(partial(self._write_what_fits, sieve, True))

    def _write_merged(self, changes: list[Change], connection: "Connection") -> None:
        """Writes each key's last row. Constraints between rows may refuse this order."""
        key = self._key or ()
        if self._database.locks_rows:
            changes = in_key_order(changes, key)
        for batch in batches(merged(changes, key)):
            self._database.write(connection, batch, key)
        self._database.check_deferred(connection)

    def _write_what_fits(self, sieve: Sieve, check: bool, connection: "Connection") -> None:
        """Makes every change that the database accepts.

        No upsert is dropped as overwritten, since a key's last one may be the one that is refused.
        """
        write = partial(self._database.write, connection, key=self._key, check=check)
        skipped = []
        for (fields, row, deletes), cause in sieve.sift(write):
            shown = _brief.repr(dict(zip(fields, row, strict=True)))
            what = "to delete the row" if deletes else "the row"
            skipped.append(f"{self._table.name} refused {what} {shown}: {cause}.")
            if not self._skip_refused:
                raise ValueError(
                    f"{skipped[0]} A resumed run will meet it again. Change the table so that it "
                    "takes the change, or pass skip_refused=True to log and skip such rows."
                )
        self._database.check_deferred(connection)
        for refusal in skipped:  # logged before the commit, or a crash could hide it
            self.log.warning("%s It is skipped.", refusal)

    def _forget(self, before: int, needed: set[str]) -> None:
        self._transact(lambda c: self._database.forget(c, self._owner, before, needed))

    def _transact(self, action: Callable[["Connection"], T]) -> T:
        """Runs `action` in a transaction, and retries until that commits.

        If the reply to COMMIT is lost, `action` runs again although it has taken effect.
        """

        def attempt() -> T:
            with self._database.transaction() as connection:
                return action(connection)

        self._reported_problem = False
        while True:
            try:
                result = self._outage.persist(attempt)
            except Busy as busy:
                self._outage.answered()
                self._wait(f"is busy with another client: {busy}")
            else:
                if self._reported_problem:
                    self.set_problem(None)
                return result

    def _on_silence(self, seconds: float) -> None:
        self._wait(f"has not answered a statement for {seconds:.0f} s")

    def _wait(self, why: str) -> None:
        """Reports `why` in the status, and sleeps briefly so that a stop or rollback can happen."""
        self._reported_problem = True
        self.set_problem(f"{self._database.name} {why}")
        self.sleep(_NAP)


def _size(row: Row) -> int:
    return sum(len(value) for value in row if isinstance(value, str | bytes)) + 32 * len(row)


def _checked_name(setting: str, name: object, kind: type[Database]) -> str:
    if not isinstance(name, str) or not name:
        raise TopologyError(f"{setting} must be a name, not {name!r}.")
    if problem := kind.name_problem(name):
        raise TopologyError(f"The {setting} {name!r} {problem}. Choose another name.")
    return str.__str__(name)
