"""What the lake sinks share. This module does not import pyarrow."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from functools import partial, reduce
from operator import iconcat
from typing import TYPE_CHECKING, Any

from rainband.topology.components.stateful import Sink
from rainband.topology.connectors.common import dead_letters
from rainband.topology.core import checks, records
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import Duration, seconds
from rainband.topology.core.tuples import Tuple, values_of

if TYPE_CHECKING:
    from .destination import Destination

Schema = Mapping[str, object] | type | Any  # or a pyarrow.Schema

ROLL_BYTES = 128 * 2**20
ROLL_AFTER = 60
_MAX_ROWS = 8192  # that are held as Python's values
_MAX_BYTES = 4 * 2**20


class Unwritable(BaseException):
    """A table cannot be written to. It is no `Exception`, since the tuple is not at fault."""


class LakeSink(Sink):
    """Gathers tuples into batches for a `Writer`. A subclass says where they go."""

    _key: tuple[str, ...] | None = None  # if the tuples are a table's changes

    def __init__(
        self,
        partition_by: str | Sequence[str],
        schema: Schema,
        roll_bytes: int,
        roll_after: Duration,
        connect_timeout: Duration,
    ) -> None:
        names = [partition_by] if isinstance(partition_by, str) else partition_by
        self._partition_by = checks.fields("partition_by", names) if names else ()
        self._schema = _declared(schema)
        self._types: dict[str, object] = {}
        self._roll_bytes = checks.count("roll_bytes", roll_bytes, least=1)
        self._roll_after = seconds("roll_after", roll_after, zero=True)
        self._connect_timeout = seconds("connect_timeout", connect_timeout, zero=True)

    def take_types(self, types: Mapping[str, object]) -> None:
        """Takes the types that the stream knows. Those in `schema` come before them.

        Args:
            types: an annotation for each field whose type is known.
        """
        self._types = dict(types)

    def open(self) -> None:
        from .batches import Batcher
        from .writer import Writer

        self._writer = Writer(self, self._opened, self._key, self._roll_bytes, self._roll_after)
        self._batcher = Batcher(self._writer.destination, self._types | self._schema, self._key)
        self._held: list[Tuple] = []
        self._kind: type | None = None  # the class of the tuples that are held
        self._row_bytes = 0
        self._hold = self._holder()

    def process(self, tup: Tuple) -> None:
        self._hold(tup)

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        return self._hold if type(self).process is LakeSink.process else self.process

    def flush(self) -> None:
        if not (held := self._held):
            return
        fields = held[0]._fields
        row_of: Callable[[Tuple], list[Any]] = values_of
        if dead_letters.is_dead_letter(held[0]):
            row_of = partial(dead_letters.encoded, encode=_with_texts)
        values: list[Any] = reduce(iconcat, map(row_of, held), [])
        columns = {name: values[index :: len(fields)] for index, name in enumerate(fields)}
        deleted = None if self._key is None else [tup._deleted for tup in held]
        failed: dict[int, Exception] = {}
        with _fatal():
            table = self._batcher.table(columns, deleted, failed)
        for row, error in sorted(failed.items()):
            self.reject(held[row]._asdict(), error)
        held.clear()
        if len(table):
            self._row_bytes = table.nbytes // len(table)
            with _fatal():
                self._writer.add(table)

    def prepare(self, checkpoint: int) -> dict[str, Any] | None:
        self.flush()
        return self._writer.prepare()

    def commit(self, token: dict[str, Any] | None) -> None:
        self._writer.commit(token)

    def recover(self, tokens: list[Any]) -> None:
        self._writer.recover(tokens)

    def holds_output(self) -> bool:
        return self._writer.holds_output()

    def wrap_up(self) -> None:
        self._writer.is_ending = True
        if self.task.index == 0 and self.task.count == 1:
            self._batcher.settle_declared()

    def _destination(self, former: str | None) -> "Destination":
        """Returns the sink's destination, or the one of that name that it had in an earlier run."""
        raise NotImplementedError

    def _opened(self, former: str | None) -> "Destination":
        destination = self._destination(former)
        destination.open()
        return destination

    def _holder(self) -> Callable[[Tuple], None]:
        """Returns what `process` does, as a closure, which reads its variables faster."""
        held, full, kind = self._held, 0, None

        def hold(tup: Tuple) -> None:
            nonlocal full, kind
            if len(held) >= full or type(tup) is not kind:
                full, kind = self._begin_batch(tup), type(tup)
            held.append(tup)

        return hold

    def _begin_batch(self, tup: Tuple) -> int:
        """Writes out what is held. Returns how many tuples like this one make a batch."""
        self.flush()
        if type(tup) is not self._kind:
            with _fatal():
                self._batcher.check(tup._fields, list(self._schema))
            self._kind = type(tup)
        size = max(sum(len(v) if _has_length(v) else 8 for v in tup), self._row_bytes, 1)
        return min(_MAX_BYTES // size + 1, _MAX_ROWS)


@contextlib.contextmanager
def _fatal() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise Unwritable(str(error)) from None


def _has_length(value: Any) -> bool:
    return isinstance(value, Sized) and getattr(value, "ndim", 1) != 0


def _with_texts(tup: Tuple) -> list[Any]:
    """Returns a dead letter's values, which must be text, since its record has no one type."""
    for name in dead_letters.FREE_FIELDS:
        str.encode(tup[name])
    return values_of(tup)


def _declared(schema: Schema) -> dict[str, object]:
    import pyarrow

    from rainband.topology.arrow.types import arrow_type

    if isinstance(schema, pyarrow.Schema):
        return dict(zip(schema.names, schema.types, strict=True))
    if records.is_record_class(schema):
        return records.field_types(schema)
    if schema is not None and not isinstance(schema, Mapping):
        raise TopologyError(
            f"schema must be {{field: type}}, a record class or a pyarrow.Schema, not {schema!r}."
        )
    for name, annotation in (schema or {}).items():
        if arrow_type(annotation) is None and annotation not in (Any, list, dict):
            raise TopologyError(
                f"schema gives {name!r} the type {annotation!r}, which no column can have. Give "
                "one such as int, Decimal, list[str], a record class or a pyarrow type."
            )
    return dict(schema or {})
