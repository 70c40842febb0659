"""What the sink needs from a database, and the SQL that SQLite and PostgreSQL share."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .batches import Change, Fields
from .statements import Statements
from .values import Plain

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

MARKS = "rainband_marks"
_MARK_COLUMNS = (
    "(writer TEXT PRIMARY KEY, sink TEXT NOT NULL, checkpoint BIGINT NOT NULL, "
    "written_at BIGINT NOT NULL)"
)

# The usual cause is a table that was dropped or changed while a checkpoint held rows for it.
FIX_THE_TABLE = "Put the table right and run again, or delete the checkpoints to start afresh."


class Busy(Exception):
    """Another client holds a lock. The transaction was rolled back, and can be tried again."""


class Refused(Exception):
    """The database refuses a row."""

    def __init__(self, cause: str, *, may_pass: bool = False, undone: bool = False) -> None:
        super().__init__(cause)
        self.may_pass = may_pass  # it may take the row once other rows are written
        self.undone = undone  # it has rolled the whole transaction back


@dataclass(frozen=True)
class SqlColumn:
    type: str
    convert: Callable[[Any], Plain]  # takes the result of `simplify`; may raise Misfit
    nullable: bool
    required: bool  # an insert must give it a value
    generated: bool
    provisional: bool = False  # the sink guessed its type, and may widen it
    replaces_null: bool = False  # it stores a new number in place of a null


class Database(ABC):
    """Access to the sink's table and its table of marks.

    Names are always quoted, and values are always bound as parameters.
    """

    placeholder: str
    locks_rows = False  # whether transactions overlap, and so can deadlock
    system_columns: tuple[str, ...] = ()
    max_name: int | None = None
    max_key: int | None = None  # how many bytes of text a unique index is sure to take

    def __init__(self, engine: "Engine", name: str, table: str, schema: str | None) -> None:
        self.name = name
        self._engine = engine
        self._table, self._schema = table, schema
        self.target = self._qualified(table)

    @contextlib.contextmanager
    def transaction(self) -> Iterator["Connection"]:
        from sqlalchemy.exc import DBAPIError

        connected = False
        try:
            with self._engine.begin() as connection:
                connected = True
                self._begin(connection)
                yield connection
        except DBAPIError as error:
            self.close()  # after a failed COMMIT, the connection may still hold its locks
            # SQLAlchemy's own message would reveal the statement's values.
            raise self._explain(error.orig, connected) from None

    def close(self) -> None:
        self._engine.dispose()

    def create(
        self, connection: "Connection", row: Mapping[str, Any], key: Fields, *, null_keys: bool
    ) -> dict[str, SqlColumn]:
        """Creates a table that fits `row`, unless another task just did. Returns the columns."""
        self._lock_definitions(connection)
        if not self.columns(connection):
            parts = [f"{self.quote(name)} {self.type_for(value)}" for name, value in row.items()]
            constraint = self._unique(connection) if null_keys else "PRIMARY KEY"
            parts += [f"{constraint} ({self._list(key)})"] if key else []
            connection.exec_driver_sql(f"CREATE TABLE {self.target} ({', '.join(parts)})")
            self._created(connection, row)
        return self.columns(connection)

    def write(
        self,
        connection: "Connection",
        batch: Sequence[Change],
        key: Fields | None,
        *,
        check: bool = False,
    ) -> None:
        """Makes a batch of like changes, or raises `Refused` and makes none of them.

        Rows are upserted if there is a `key`. With `check`, the changes must also pass the deferred
        constraints.
        """
        (fields, _, deletes), rows = batch[0], [change.row for change in batch]
        sql = Statements(self.target, self.placeholder, self.quote, self._stored(connection))
        if deletes:
            statements = sql.delete(fields, rows)
        else:
            statements = sql.insert(fields, rows) if key is None else sql.upsert(fields, key, rows)
        connection.exec_driver_sql("SAVEPOINT batch")
        try:
            with self._blaming_rows(connection):
                for statement, parameters in statements:
                    connection.exec_driver_sql(statement, parameters)
            if check:
                self.check_deferred(connection)
        except Refused as refused:
            if not refused.undone:
                connection.exec_driver_sql("ROLLBACK TO batch")
                connection.exec_driver_sql("RELEASE batch")
            raise
        connection.exec_driver_sql("RELEASE batch")

    @contextlib.contextmanager
    def _blaming_rows(self, connection: "Connection") -> Iterator[None]:
        """Raises `Refused` in place of a driver's error for which a row is at fault."""
        from sqlalchemy.exc import DBAPIError

        try:
            yield
        except DBAPIError as error:
            if (refused := self._refusal(connection, error.orig)) is None:
                raise
            raise refused from None

    def has_several_rows(self, connection: "Connection") -> bool:
        found = connection.exec_driver_sql(f"SELECT 1 FROM {self.target} LIMIT 2")
        return len(found.all()) > 1

    def index_statement(self, key: Sequence[str]) -> str:
        """Returns the SQL that creates the unique index, for the user to run."""
        index = self.quote("_".join([self._table, *key]))
        return self._unescape_percents(
            f"CREATE UNIQUE INDEX {index} ON {self.target} ({self._list(key)})"
        )

    def create_marks(self, connection: "Connection") -> None:
        # Check first, so that a user who may not create tables can use one made in advance.
        if not self._exists(connection, MARKS):
            self._lock_definitions(connection)
            marks = self._qualified(MARKS)
            connection.exec_driver_sql(f"CREATE TABLE IF NOT EXISTS {marks} {_MARK_COLUMNS}")

    def move_mark(self, connection: "Connection", writer: str, sink: str, checkpoint: int) -> bool:
        """Advances a writer's mark to `checkpoint`. Returns False if it is already there.

        Another task that is writing the same records waits here, on the row's lock.
        """
        places = ", ".join([self.placeholder] * 4)
        moved = connection.exec_driver_sql(
            f"INSERT INTO {self._qualified(MARKS)} AS mark (writer, sink, checkpoint, written_at) "
            f"VALUES ({places}) ON CONFLICT (writer) DO UPDATE "
            "SET checkpoint = excluded.checkpoint, written_at = excluded.written_at "
            "WHERE mark.checkpoint < excluded.checkpoint",
            (writer, sink, checkpoint, int(time.time())),
        )
        return moved.rowcount == 1

    def forget(self, connection: "Connection", sink: str, before: int, needed: set[str]) -> None:
        place = self.placeholder
        connection.exec_driver_sql(
            f"DELETE FROM {self._qualified(MARKS)} WHERE sink = {place} AND written_at < {place}"
            + f" AND writer <> {place}" * len(needed),
            (sink, before, *needed),
        )

    def quote(self, name: str) -> str:
        return self._engine.dialect.identifier_preparer.quote_identifier(name)

    @classmethod
    def name_problem(cls, name: str) -> str | None:
        if "\0" in name:
            return "holds a NUL character"
        if cls.max_name and len(name.encode()) > cls.max_name:
            return f"is over the database's limit of {cls.max_name} bytes"
        return None

    def fold(self, name: str) -> str:
        """Normalises a name, so that all the spellings of one column are equal."""
        return name

    def _unique(self, connection: "Connection") -> str:
        """Returns the constraint for a key that may hold nulls."""
        return "UNIQUE"

    def _stored(self, connection: "Connection") -> Callable[[str], str]:
        """Returns a function that gives the SQL for a parameter, as the named column holds it."""
        return lambda name: self.placeholder

    def _unescape_percents(self, sql: str) -> str:
        """Undoes the doubling of percent signs that `quote` does for a driver that uses `%s`."""
        return sql.replace("%%", "%") if "%" in self.placeholder else sql

    def _list(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.quote, names))

    def _qualified(self, table: str) -> str:
        return ".".join(map(self.quote, [self._schema, table] if self._schema else [table]))

    @abstractmethod
    def columns(self, connection: "Connection") -> dict[str, SqlColumn]:
        """Returns the columns by folded name. The result is empty if the table does not exist."""

    @abstractmethod
    def unique_keys(self, connection: "Connection") -> list[set[str]]:
        """Returns the folded column names of each index that ON CONFLICT can use."""

    @abstractmethod
    def type_for(self, value: Any) -> str:
        """Returns the SQL type for a new column, given one result of `simplify`."""

    @abstractmethod
    def widen(self, connection: "Connection", name: str, value: Any) -> dict[str, SqlColumn]:
        """Changes a provisional column's type so that `value` fits. Returns all the columns."""

    @abstractmethod
    def check_deferred(self, connection: "Connection") -> None:
        """Raises `Refused` if the rows so far break a constraint that COMMIT would check."""

    @abstractmethod
    def _exists(self, connection: "Connection", table: str) -> bool: ...

    @abstractmethod
    def _begin(self, connection: "Connection") -> None: ...

    @abstractmethod
    def _lock_definitions(self, connection: "Connection") -> None:
        """Takes a lock that makes other tasks' CREATE and ALTER wait for this transaction."""

    @abstractmethod
    def _created(self, connection: "Connection", row: Mapping[str, Any]) -> None: ...

    @abstractmethod
    def _refusal(self, connection: "Connection", error: Any) -> Refused | None:
        """Returns the refusal if a row is at fault for the driver's error, and otherwise None."""

    @abstractmethod
    def _explain(self, error: Any, connected: bool) -> Exception:
        """Translates a driver's error to `Busy`, `Unreachable`, or an error that names a fix."""
