"""Builds the topology that runs a query over files."""

import fnmatch
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from rainband.topology import Sink, Stream, Table, Topology, TopologyError
from rainband.topology.connectors import CsvSink, JsonLinesSink, ParquetSink
from rainband.topology.connectors.files.paths import resolve
from rainband.topology.core.checks import choices
from rainband.topology.sql import syntax
from rainband.topology.sql.query import NeedsEventTime, Query, tables_in
from rainband.topology.streams import stream_of

from .files import FORMATS, FileTable, extension_of, open_table
from .results import ChangeLog, FinalRows, Shape

NEVER_LATE = 3.2e11  # a lag of 10,000 years, so the watermark passes no row before the end
IDLE_AFTER = 10.0
KEPT_BYTES = 256 << 20  # of a result that waits to be written; the rest is on disk
WRITER, ERRORS_WRITER = "into", "bad-rows"


@dataclass(frozen=True)
class Request:
    """What the user has asked for. `settings` has arguments of the spouts and of event time."""

    query: str
    follow: bool = False
    into: str | None = None
    if_exists: Any = "refuse"
    types: Mapping[str, Any] = field(default_factory=dict)
    event_times: Sequence[str] = ()
    lag: float = 0.0
    settings: Mapping[str, Any] = field(default_factory=dict)
    is_live: bool = False  # a table is shown as it stands, and not as its changes
    errors: str | None = None  # the file for dead letters


@dataclass(frozen=True)
class QueryJob:
    """A topology to run. `rows` is the stream to show, unless a sink writes the result.

    With a `limit`, the run is to be ended once that many rows have been shown.
    """

    topology: Topology
    rows: Stream | None
    shape: Shape
    late: Sequence[Stream]
    limit: int | None = None


def plan(request: Request, tell: Callable[[str], object]) -> QueryJob:
    """`tell` gets the notes on the columns' types, which may also explain a refusal."""
    tables = _tables(request)
    try:
        if not request.into and (parted := _part_limit(request.query)):
            job = _job(replace(request, query=parted[0], is_live=True), tables)
            if job.shape.key is None:
                return replace(job, limit=parted[1])
        return _job(request, tables)
    finally:
        for table in tables.values():
            for note in table.notes:
                tell(note)


def _part_limit(query: str) -> tuple[str, int] | None:
    """Parts a query from the LIMIT at its end, if it has no ORDER BY.

    Any rows will then do, so those of a plain stream need not wait for the end of the input.
    """
    node, tokens = syntax.parse(query), syntax.RainbandSql().tokenize(query)
    *_, word, count = [None, *(token for token in tokens if token.text != ";")]
    if not node.args.get("limit") or node.args.get("order") or not word or not count:
        return None
    is_plain = word.text.upper() == "LIMIT" and count.text.isdecimal() and int(count.text) > 0
    return (query[: word.start], int(count.text)) if is_plain else None


def _job(request: Request, tables: Mapping[str, FileTable]) -> QueryJob:
    times = {name: _event_time(table, request) for name, table in tables.items()}
    while True:
        try:
            # This plan has every column, so that an error can suggest the one that was meant.
            _query(request, tables, times, whole=True)
            break
        except NeedsEventTime as needs:
            if times[needs.table] is not None:
                raise TopologyError(
                    f"The query goes by both {times[needs.table]!r} and {needs.field!r} of "
                    f"{needs.table!r}, and a table has one event time."
                ) from None
            times[needs.table] = needs.field
    topology, query = _query(request, tables, times, whole=False)
    result = query.add("query", None)
    late = [
        stream_of(topology, step.name, "late", step.streams)
        for step in topology._steps.values()
        if "late" in step.streams
    ]
    if request.errors:
        _refuse_a_source(request, "--errors", request.errors)
        spouts = [step for step in topology._steps.values() if step.is_spout]
        letters = [stream_of(topology, step.name, "errors", step.streams) for step in spouts]
        sink = JsonLinesSink(request.errors, if_exists=request.if_exists)
        topology.bolt(ERRORS_WRITER, sink, inputs=[*letters, result.errors])
    place, is_table = result.fields.index, isinstance(result, Table)
    key = tuple(map(place, result.key)) if is_table else None
    shape = Shape(query.listed, key, tuple((place(name), rises) for name, rises in query.order))
    if request.follow and shape.order and not is_table:
        raise TopologyError(
            "With --follow this result has no last row, so it cannot be sorted. Leave ORDER BY "
            "out, or add LIMIT for a table of the first rows."
        )
    if is_table and request.follow and not request.is_live:
        result = _then(result, "changes", ChangeLog(shape), shape)
        shape = Shape(result.fields, None, ())
    elif request.into and (is_table or shape.order):
        result = _then(result, "rows", FinalRows(shape), shape)
    if request.into:
        result.into(_sink(request, request.into), name=WRITER)
    return QueryJob(topology, None if request.into else result, shape, late)


def _tables(request: Request) -> dict[str, FileTable]:
    """Opens the query's tables, and finds the types of the columns that it may read."""
    names, named = tables_in(request.query)
    # An alias such as t(a, b) goes by the columns' places.
    has_places = any(one.columns for one in syntax.parse(request.query).find_all(exp.TableAlias))
    tables = {n: open_table(n, request.follow, request.settings, request.types) for n in names}
    for option, columns in ("--type", request.types), ("--event-time", request.event_times):
        for column in columns:
            if tables and not any(table.column(column) for table in tables.values()):
                known = [name for table in tables.values() for name in table.columns]
                raise TopologyError(
                    f"{option} names {column!r}, which is no column. {choices(column, known)}"
                )
    for table in tables.values():
        table.is_starred = named is None or has_places
        wanted = {*(named or ()), *map(str.lower, request.event_times)}
        table.settle([c for c in table.columns if table.is_starred or c.lower() in wanted])
    return tables


def _event_time(table: FileTable, request: Request) -> str | None:
    found = list(dict.fromkeys(filter(None, map(table.column, request.event_times))))
    if len(found) > 1:
        raise TopologyError(f"--event-time names {found} of one table, which has one event time.")
    return found[0] if found else None


def _query(
    request: Request,
    tables: Mapping[str, FileTable],
    times: Mapping[str, str | None],
    *,
    whole: bool,
) -> tuple[Topology, Query]:
    topology, streams = Topology(f"sql-{os.getpid()}", guarantee="exactly_once"), {}
    for number, (name, table) in enumerate(tables.items(), 1):
        timing: dict[str, Any] = {}
        if column := times[name]:
            table.use_as_time(column)
            timing = _timing(request) | {"event_time": column}
        stream = topology.spout(f"files-{number}", table.spout(whole=whole), **timing)
        streams[name] = stream.typed(**nested) if (nested := table.nested()) else stream
    return topology, Query(request.query, streams, sorts=True)


def _timing(request: Request) -> dict[str, Any]:
    given = request.settings
    timing = {"lag": NEVER_LATE, "time_unit": given.get("time_unit", "s")}
    if request.follow:
        timing |= {"lag": request.lag, "idle_after": given.get("idle_after", IDLE_AFTER)}
        timing |= {"advance_when_idle": given.get("advance_when_idle", False)}
    return timing


def _then(result: Stream, name: str, bolt: ChangeLog | FinalRows, shape: Shape) -> Stream:
    types = [result.types.get(column) for column in shape.listed]
    added: Stream = result._topology.bolt(
        name, bolt, inputs=result.global_(), state_memory=KEPT_BYTES
    )
    known = zip(added.fields[-len(types) :], types, strict=True)
    return added.typed(**{column: kind for column, kind in known if kind is not None})


def _refuse_a_source(request: Request, option: str, path: str) -> None:
    target = resolve(path)
    for name in tables_in(request.query)[0]:
        source = resolve(name)
        is_within = f"{source}/".startswith(f"{target}/") or target.startswith(f"{source}/")
        if is_within or fnmatch.fnmatchcase(target, source.replace("**/", "*")):
            raise TopologyError(f"The query reads {name!r}, so give {option} a path outside that.")


def _sink(request: Request, path: str) -> Sink:
    """Chooses the sink by the path's extension."""
    _refuse_a_source(request, "--into", path)
    extension = extension_of(path)
    form = FORMATS.get(extension) if extension else "parquet"
    if form == "parquet":
        return ParquetSink(path, if_exists=request.if_exists)
    if form is None or path.lower().endswith((".bz2", ".xz", ".zst")):
        raise TopologyError(
            "--into takes a file that ends in .csv, .tsv or .jsonl, which .gz may follow, or a "
            f"folder for Parquet files; not {path!r}."
        )
    if form == "json":
        return JsonLinesSink(path, if_exists=request.if_exists)
    delimiter = {".tsv": "\t", ".psv": "|"}.get(extension, ",")
    return CsvSink(path, delimiter=delimiter, if_exists=request.if_exists)
