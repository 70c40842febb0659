"""Matches a spout's fields to a file's columns and folders, and gives them their declared types."""

import base64
import contextlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from rainband.topology.arrow import casting, rows
from rainband.topology.arrow.types import annotation_of, arrow_type, family_of, widened
from rainband.topology.connectors.common.values.fields import Fields, plain_name
from rainband.topology.connectors.common.values.nesting import candidates
from rainband.topology.connectors.files import hive
from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError

SCHEMA_KEY = b"rainband.schema"  # in a footer: the schema with the columns that are in folders

Failures = dict[int, Exception]
_PLAIN = (bool, int, float, str, bytes, Decimal, date, datetime, time, timedelta)
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Source(NamedTuple):
    """Where a field is in one file: at `route` in its columns, or else in a folder's name."""

    route: tuple[str, ...]
    kind: Any
    text: str | None = None


def file_columns(schema: Any, path: str, guessed: Mapping[str, Any]) -> dict[str, Source]:
    """Returns a file's columns, and those of its folders. `guessed` has the folders' types."""
    found = {field.name: Source((field.name,), field.type) for field in schema}
    if len(found) < len(schema):
        raise ValueError("it has two columns of one name")
    stored = (schema.metadata or {}).get(SCHEMA_KEY)
    whole = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored))) if stored else ()
    kinds = {field.name: field.type for field in whole}
    for name, text in hive.partitions(path).items():
        found.setdefault(name, Source((), kinds.get(name, guessed.get(name, pa.string())), text))
    return {name: found[name] for name in (*kinds, *found) if name in found}


def guess_folder_types(paths: Iterable[str]) -> dict[str, Any]:
    """Takes a folder's values for integers or dates if all of them are, and otherwise for text."""
    texts: dict[str, set[str]] = {}
    for path in paths:
        for name, text in hive.partitions(path).items():
            texts.setdefault(name, set()).update([] if text is None else [text])
    guessed = {}
    for name, values in texts.items():
        for pattern, kind in (_WHOLE, pa.int64()), (_DAY, pa.date32()):
            if values and all(map(pattern.fullmatch, values)):
                with contextlib.suppress(ValueError):
                    guessed[name] = pa.array(list(values)).cast(kind).type
    return guessed


class Columns:
    """A spout's fields. `types` has each one's Arrow type, or None if only a file can tell.

    `samples` are the columns of some of the files. A field whose Python values differ from Arrow's,
    as an enum's or a record's do, has no Arrow type either.
    """

    def __init__(self, spec: Any, samples: Sequence[Mapping[str, Source]]) -> None:
        self._takes_all = spec is None
        if spec is None:
            spec = list(dict.fromkeys(name for sample in samples for name in sample))
        given = dict(spec) if isinstance(spec, Mapping) else {}
        if given:
            spec = {n: None if _is_arrow_only(kind) else kind for n, kind in given.items()}
        self._fields = fields = Fields(spec)
        self.names = fields.names
        self._readers = fields.columns(text=False)
        self.types: list[Any] = []
        self.annotations: dict[str, object] = {}
        self._converters: dict[int, Callable[[Any], Any]] = {}
        for index, field in enumerate(fields.declared):
            seen = [s.kind for sample in samples if (s := _find(field.key, sample))]
            if samples and not seen and field.default is None:
                names = dict.fromkeys(name for sample in samples for name in sample)
                raise TopologyError(
                    f"The files have no column {field.key!r}. {checks.choices(field.key, names)}"
                )
            like = _widest([widened(kind) for kind in seen if not pa.types.is_null(kind)])
            annotation = given.get(field.name, field.annotation)
            annotation = Any if annotation is None else annotation
            is_plain = annotation is Any or _is_arrow_only(annotation) or annotation in _PLAIN
            kind = arrow_type(annotation, like) if is_plain else None
            if annotation is Decimal and (like is None or family_of(like) is not Decimal):
                kind = pa.decimal128(38, 18)  # the column's own scale is not known
            self.types.append(kind)
            if not is_plain:
                self._converters[index] = self._readers[index].read
            if kind is not None or arrow_type(annotation) is not None:
                self.annotations[field.name] = annotation if kind is None else annotation_of(kind)

    def sources(self, columns: Mapping[str, Source]) -> list[Source | None]:
        """Finds each field among a file's columns. It raises `ValueError` if the file is unfit."""
        found = [_find(key, columns) for key in self._fields.keys]
        if self._takes_all and (others := [name for name in columns if name not in self.names]):
            raise ValueError(
                f"it has the column {others[0]!r}, which the first files lack. Name the columns "
                "to read with fields="
            )
        for index, source in enumerate(found):
            if source and not source.route and self._fields.kinds[index] is not None:
                found[index] = source._replace(kind=pa.string())  # its declared type reads it
            elif source and not source.route:
                _folder_value(source)
        if not any(found):
            raise ValueError(f"it has none of the columns {list(self.names)}. Narrow the glob")
        return found

    def cast(self, batch: Any, sources: Sequence[Source | None], failed: Failures) -> Any:
        """Returns a batch of the fields. A value that does not fit is null, and is in `failed`."""
        columns = []
        for index, source in enumerate(sources):
            column, field = _column(batch, source), self._fields.declared[index]
            target = widened(column.type) if self.types[index] is None else self.types[index]
            column = self._cast(index, column, target, failed)
            fills = field.default and (source is None or field.fills_null)
            if fills and column.null_count and self.types[index] is not None:
                column = column.fill_null(pa.scalar(field.default and field.default(), target))
            elif source is None and field.default and index not in self._converters:
                column = pa.array([field.default()] * len(batch))
            columns.append(column)
        return pa.RecordBatch.from_arrays(columns, self.names)

    def values(self, batch: Any, failed: Failures) -> list[list[Any]]:
        """Returns the Python values of each column that `cast` made. It adds to `failed` too."""
        columns = []
        for index, column in enumerate(batch.columns):
            own: Failures = {}
            values = rows.to_values_or_none(column, own)
            for row, error in own.items():
                why = f"field {self.names[index]!r}: Python cannot hold its value: {error}"
                failed.setdefault(row, ValueError(why))
            if convert := self._converters.get(index):
                for row, value in enumerate(values):
                    try:
                        values[row] = convert(value)
                    except ValueError as error:
                        failed.setdefault(row, error)
            columns.append(values)
        return columns

    def record(self, batch: Any, sources: Sequence[Source | None], index: int) -> dict[str, Any]:
        """Returns a row as the file has it, for a dead letter."""
        row = batch.slice(index, 1)
        texts = [s and s._replace(kind=pa.string()) for s in sources]
        values = (rows.to_values_or_none(_column(row, source), {})[0] for source in texts)
        return dict(zip(self._fields.keys, values, strict=True))

    def _cast(self, index: int, column: Any, target: Any, failed: Failures) -> Any:
        name = self._fields.keys[index]
        if casting.can_cast(column.type, target):
            convert = partial(casting.cast, target=target)
        elif self._fields.kinds[index] is not None:
            convert = partial(self._parsed, index, target)
        else:
            convert = partial(_refuse, target)
        try:
            return convert(column)
        except casting.VALUE_ERRORS:
            own = casting.failures(column, convert)
        for row, error in own.items():
            why = str(error) if str(error).startswith("field ") else f"field {name!r}: {error}"
            failed.setdefault(row, ValueError(why))
        sound = pa.array([None if row in own else row for row in range(len(column))], pa.int32())
        return convert(column.take(sound))

    def _parsed(self, index: int, target: Any, column: Any) -> Any:
        """Converts values in Python, by the rules of the other spouts, such as text to a date."""
        values = rows.to_values(column)
        if family_of(column.type) in (date, datetime, time):
            values = [value and value.isoformat() for value in values]
        return pa.array(map(self._readers[index].read, values), target)


def _is_arrow_only(kind: Any) -> bool:
    """Whether a field's type is one that only a file with types of its own can have."""
    return isinstance(kind, pa.DataType) or kind in (bytes, time, timedelta, list, dict)


def _widest(kinds: list[Any]) -> Any:
    """Returns the type that holds the values of all these types, or else the first of them."""
    with contextlib.suppress(pa.ArrowException):
        schemas = [pa.schema([("x", kind)]) for kind in kinds]
        if kinds and family_of(kinds[0]) is not Decimal:
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    decimals = [kind for kind in kinds if family_of(kind) is Decimal]
    return max(decimals, key=lambda kind: kind.scale) if decimals else next(iter(kinds), None)


def _find(key: str, columns: Mapping[str, Source]) -> Source | None:
    """Finds a column by its name, in another spelling, or inside a struct by a name with dots."""
    for name in candidates(key):
        alike = [other for other in columns if plain_name(other) == plain_name(name)]
        if name not in columns and len(alike) != 1:
            continue
        source = columns[name if name in columns else alike[0]]
        if name == key:
            return source
        if family_of(source.kind) is tuple:
            inner = {f.name: Source((*source.route, f.name), f.type) for f in source.kind}
            return _find(key[len(name) + 1 :], inner)
    return None


def _column(batch: Any, source: Source | None) -> Any:
    if source is None:
        return pa.nulls(len(batch))
    if not source.route:
        return pa.repeat(_folder_value(source), len(batch))
    column = batch.column(source.route[0])
    return pc.struct_field(column, list(source.route[1:])) if source.route[1:] else column


def _folder_value(source: Source) -> Any:
    """Returns the scalar that a folder's name stands for, or raises `ValueError`."""
    if source.text is not None and family_of(source.kind) is time:
        return pa.scalar(time.fromisoformat(source.text), source.kind)
    return pa.scalar(source.text, pa.string()).cast(source.kind)


def _refuse(target: Any, column: Any) -> Any:
    if column.null_count < len(column):
        raise ValueError(f"it is {column.type}, and not {target}. Give its type in fields=.")
    return pa.nulls(len(column), target)
