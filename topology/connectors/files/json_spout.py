"""The spout for JSON Lines files."""

import contextlib
import json
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import partial
from typing import Any, Literal

import msgspec

from rainband.topology.components.base import Outputs
from rainband.topology.core.errors import TopologyError

from ..common.urls import shown
from ..common.values.fields import ABSENT, NULLS, FieldConverter, Fields, FieldSpec
from ..common.values.nesting import candidates, reach
from ..common.values.spellings import Spellings
from .batches import Batches
from .cursor import LineCursor
from .opened import UnreadableFile
from .paths import Path
from .plain_columns import PlainColumns
from .plain_objects import PlainObjects
from .remote import Options
from .spout import FileSpout

_decode = msgspec.json.Decoder().decode

_Layout = tuple[list[FieldConverter], Spellings]


class JsonLinesSpout(FileSpout):
    """Emits a tuple for each line of JSON Lines files. Each line must be a JSON object.

    Guarantee: exactly once under checkpoints, as long as the files are kept for it to rewind.

    Args:
        paths: a path, a glob, an fsspec URL, or a list of them. Files compressed with gzip, bzip2,
            xz or zstd are decompressed.
        fields: the keys to read, as names, or as `{key: type}` or a record class to convert them.
            "address.city" reaches into a nested object. A missing key gives None. By default the
            fields are the keys of the first lines, and a later object with another key is an error.
        nulls: the strings that mean None in a field that is a number, a `bool` or a date.
        decimal: the decimal mark, "." or ",". By default it is inferred from each file's first
            rows.
        day_first: whether 03/04/2025 is 3 April. By default it is inferred in the same way.
        follow: whether to wait for new lines and new files, and follow logs through rotation.
        encoding: the encoding of files that have no byte-order mark. The default is UTF-8, with
            Windows-1252 as a fallback.
        shared: whether every node sees the local paths. If not, tasks run on the driver's node.
        storage_options: what fsspec needs to open the URLs.
    """

    _needs_a_field = True  # whether an object with none of the fields is a bad record

    def __init__(
        self,
        paths: Path | Iterable[Path],
        *,
        fields: FieldSpec | None = None,
        nulls: Iterable[str] = NULLS,
        decimal: Literal[".", ","] | None = None,
        day_first: bool | None = None,
        follow: bool = False,
        encoding: str | None = None,
        shared: bool = False,
        storage_options: Options = None,
    ) -> None:
        super().__init__(
            paths, follow=follow, encoding=encoding, shared=shared, storage_options=storage_options
        )
        self._all_keys = fields is None
        if fields is None and not (fields := self._first_layout(_first_keys)):
            raise TopologyError(
                "There is no JSON object yet to take the fields from. Give fields=."
            )
        self._fields = Fields(fields, nulls, decimal, day_first)
        self._dotted = [] if self._all_keys else [key for key in self._fields.keys if "." in key]
        self.outputs: Outputs = list(self._fields.names)

    def output_types(self) -> Mapping[str, object]:
        """Returns the types that `fields` gives."""
        return self._fields.types()

    def open(self) -> None:
        super().open()
        self._plain_objects = PlainObjects(self._fields, self._all_keys)
        optional = [field.default is None for field in self._fields.declared]
        self._plain_columns = PlainColumns(self._fields.keys, optional, self._all_keys)
        types = dict(zip(self._fields.names, self._fields.kinds, strict=True))
        self._batches = Batches(types, self._emit_batch, self._emit_all, self.now)

    def _emit_lines(
        self, lines: list[str], cursor: LineCursor, partition: Any, *, last: bool
    ) -> int:
        columns, spellings = cursor.layout or self._lay_out(cursor)
        if records := self._plain_objects.records(lines):
            cells = self._plain_objects.cells(records)
            self._emit_rows(columns, cells, enumerate(lines), cursor, partition)
        else:
            self._emit_each(lines, (columns, spellings), cursor, partition)
        return len(lines)

    def _read_block(self, partition: Any, cursor: LineCursor) -> bool:
        are_flat = self._batches.takes_types and not self._dotted
        by_columns = are_flat and self._plain_columns.is_usable and self.wants_batches()
        if cursor.layout is None or not (by_columns or self._is_quick):
            return False
        if lines := cursor.buffered():
            cursor.take(self._emit_lines(lines, cursor, partition, last=False))
            return True
        converters = cursor.layout[0]
        rows_of = partial(self._plain_objects.rows, converters)
        if by_columns:
            columns_of = partial(self._plain_columns.read, [one.quick for one in converters])
            return self._batches.emit_next(cursor, partition, columns_of, rows_of)
        if (rows := cursor.take_block(rows_of)) is not None:
            self._emit_all(rows, partition)
        return rows is not None

    def _emit_each(
        self, lines: list[str], layout: _Layout, cursor: LineCursor, partition: Any
    ) -> None:
        records, origins, names = [], [], self._fields.keys
        keys, (columns, spellings) = set(names).union(*map(candidates, self._dotted)), layout
        for origin in enumerate(lines):
            line = origin[1]
            try:
                record = self._flattened(_parse(line)) if self._dotted else _parse(line)
            except ValueError as error:
                if line.strip():
                    self._refuse(cursor, *origin, str(error))
                continue
            if not record.keys() <= spellings.settled:
                record = spellings.respelled(record)
            if self._all_keys and not record.keys() <= keys:
                extra = min(record.keys() - keys)
                self._refuse(
                    cursor, *origin, f"the first lines had no key {extra!r}. Give fields=."
                )
            elif record and self._needs_a_field and keys.isdisjoint(record):
                why = f"it has none of the fields {list(names)}, but {list(record)[:20]}."
                self._refuse(cursor, *origin, why)
            else:
                records.append(record)
                origins.append(origin)
        exact = [
            spellings.respelled(self._flattened(json.loads(line, parse_float=Decimal)))
            for _, line in (origins if any(self._fields.exact) else ())
        ]
        cells = []
        for key, column, is_exact in zip(names, columns, self._fields.exact, strict=True):
            missing = ABSENT if column.default else None
            cells.append([record.get(key, missing) for record in (exact if is_exact else records)])
        self._emit_rows(columns, cells, origins, cursor, partition)

    def _flattened(self, record: dict[str, Any]) -> dict[str, Any]:
        """Gives an object the keys with dots that are nested in it. The fast path notes where."""
        found = {key: one for key in self._dotted if (one := reach(record, key))}
        if found and len(found) == len(self._dotted):
            routes = [found[key][0] if key in found else (key,) for key in self._fields.keys]
            self._plain_objects.expect(tuple(routes))
        record.update({key: value for key, (_, value) in found.items()})
        return record

    def _lay_out(self, cursor: LineCursor) -> _Layout:
        (lines, complete), names = cursor.head(), self._fields.keys
        sample = _sample(lines)
        for record in sample if self._dotted else ():
            with contextlib.suppress(ValueError):  # the line is refused when the spout reads it
                self._flattened(record)
        spellings = Spellings(names, sample)
        sample = list(map(spellings.respelled, sample))
        required = [field.key for field in self._fields.declared if not field.default]
        absent = [name for name in required if not any(name in record for record in sample)]
        if sample and absent and not cursor.taken:
            self.log.warning("The first lines of %s have no %s", shown(cursor.path), absent)
        for name, key in spellings.doubtful.items() if not cursor.taken else ():
            doubt = "The first lines of %s have no %r, so %r is read for it"
            self.log.warning(doubt, shown(cursor.path), name, key)
        rows = [[record.get(name) for name in names] for record in sample]
        layout = self._fields.columns(rows, text=False), spellings
        # Do not cache the layout of a short file that is still growing: more lines may change it.
        cursor.layout = layout if complete else None
        return layout


def _parse(line: str) -> dict[str, Any]:
    if type(line) is not str:
        raise ValueError
    try:
        record = _decode(line)
    except (msgspec.DecodeError, RecursionError):
        try:
            record = json.loads(line)  # unlike msgspec, this accepts the NaN that Python writes
        except json.JSONDecodeError as error:
            why = error.msg.lower().removesuffix(" at")
            raise ValueError(
                f"it is not JSON ({why} at column {error.colno}). Each line must be "
                "one whole object; `jq -c '.[]'` turns an array into such lines."
            ) from None
        except RecursionError:
            raise ValueError("it is nested too deeply.") from None
    if type(record) is not dict:
        raise ValueError(
            "it is JSON, but not an object. `jq -c '.[]'` turns an array into lines of objects."
        )
    return record


def _sample(lines: list[str]) -> list[dict[str, Any]]:
    records = []
    for line in lines:
        try:
            records.append(_parse(line))
        except ValueError:
            continue  # the line is refused later, when the spout reads it
    return records


def _first_keys(cursor: LineCursor) -> list[str] | None:
    keys = list(dict.fromkeys(key for record in _sample(cursor.head()[0]) for key in record))
    for number, line in enumerate([] if keys else cursor.head()[0], 1):
        try:
            _parse(line if line.strip() else "{}")
        except ValueError as error:
            why = getattr(line, "why", error)
            raise UnreadableFile(f"{shown(cursor.path)}, line {number}: {why}") from None
    return keys or None
