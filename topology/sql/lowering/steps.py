"""Adds a step for each relation that has state, and a column step for all that lies between."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any

import pyarrow as pa

from rainband.topology.arrow.compute.chunks import TIMESTAMP
from rainband.topology.arrow.compute.operations import (
    Compute,
    Identify,
    InZones,
    Keep,
    Pick,
    Repeat,
    Shortlist,
    Spell,
)
from rainband.topology.arrow.types import family_of
from rainband.topology.core.sizing import Tasks
from rainband.topology.fluent import joins, keyed, windows
from rainband.topology.fluent.adding import Closing, grouped
from rainband.topology.operators import agg
from rainband.topology.operators.base import BOUNDS
from rainband.topology.operators.folds import Accumulators
from rainband.topology.operators.tables.top import RANK
from rainband.topology.operators.windows.kinds import Calendar

from .. import relations
from ..binding.aggregates import AggregateCall
from ..binding.terms import Term
from ..relations import Relation
from .flows import Flow
from .needs import Needs

_FILLER = "no_column"  # a stream needs a field, although count(*) reads none
_MOST_SHORTLISTED = 100  # each row costs a step for each that its group keeps
_MOMENT = timedelta(microseconds=1)


class Steps:
    """The steps of one query. The last is called `name`, and the others `name/...`."""

    def __init__(self, topology: Any, name: str, tasks: Tasks | None, needs: Needs) -> None:
        self._topology, self._name, self._tasks, self._needs = topology, name, tasks, needs
        self._flows: dict[Relation, Flow] = {}
        self._has_keyed = False

    def result(self, relation: Relation, outputs: Mapping[str, str], note: str) -> Any:
        """Adds all the steps. `outputs` maps each field of the result to its column."""
        types = {name: relation.types[column] for name, column in outputs.items()}
        flow = self._flow(relation).then(Pick(outputs))
        if zoned := [n for n, kind in types.items() if _is_zoned(kind)]:
            flow = flow.then(InZones(zoned))
        names = {column: name for name, column in reversed(list(outputs.items()))}
        key = None if relation.key is None else tuple(names[column] for column in relation.key)
        tasks = None if self._has_keyed or key == () else self._tasks
        added = flow.added(self._name, types, key, tasks, keeps_time=True)
        self._topology._note(added.component, " ".join(dict.fromkeys([*flow.notes, note])))
        return added

    def _flow(self, relation: Relation) -> Flow:
        if relation not in self._flows:
            build = getattr(self, f"_{type(relation).__name__.lower()}")
            self._flows[relation] = build(relation)
        return self._flows[relation]

    def _wanted(self, relation: Relation) -> list[str]:
        return [name for name in relation.types if name in self._needs[relation]]

    def _spare(self, kind: str) -> str:
        names = (f"{self._name}/{kind}{f'-{n}' * (n > 1)}" for n in itertools.count(1))
        return next(name for name in names if name not in self._topology._steps)

    def _stream(
        self,
        relation: Relation,
        *,
        combines: bool = False,
        timed: bool = True,
        shortlist: Shortlist | None = None,
    ) -> Any:
        """Returns a stream of the relation's rows. One that `combines` always has a column step."""
        flow, names = self._flow(relation), self._wanted(relation)
        if flow.is_just(names) and timed and not (combines and relation.key is None):
            return flow.streams[0]
        flow = flow.then(shortlist) if shortlist else flow
        types = {name: relation.types[name] for name in names} or {_FILLER: None}
        flow = flow.then(Pick({name: name for name in names} or {_FILLER: None}))
        added = flow.added(self._spare("select"), types, relation.key, None, keeps_time=timed)
        self._topology._note(added.component, " ".join(flow.notes))
        return added

    def _after(
        self, relation: Relation, stream: Any, fields: Mapping[str, str], *, checks: bool = False
    ) -> Flow:
        """Returns the flow of an operator's results. `fields` has those that it names otherwise."""
        self._topology._note(stream.component, relation.text)
        names = {name: fields.get(name, name) for name in self._wanted(relation)}
        pick = Pick(names, {name: relation.types[name] for name in names}, checks)
        return Flow(
            [stream], (pick,), relation.key is not None, view=getattr(stream, "_view", None)
        )

    def _tasks_for(self, keys: Sequence[str]) -> Tasks | None:
        self._has_keyed = True
        return self._tasks if keys else None

    # The relations without state.

    def _scan(self, scan: relations.Scan) -> Flow:
        names = {name: scan.fields[name] for name in self._wanted(scan)}
        pick = Pick(names, {name: scan.types[name] for name in names}, checks=True)
        view = getattr(scan.stream, "_view", None)
        return Flow([scan.stream], (pick,), scan.key is not None, (scan.text,), view)

    def _renamed(self, renamed: relations.Renamed) -> Flow:
        names = {name: renamed.names[name] for name in self._wanted(renamed)}
        return self._flow(renamed.inputs[0]).then(Pick(names))

    def _filtered(self, filtered: relations.Filtered) -> Flow:
        keep = Keep(*_computing({"": filtered.condition}))
        return self._flow(filtered.inputs[0]).then(keep, filtered.text)

    def _projected(self, projected: relations.Projected) -> Flow:
        flow, needed = self._flow(projected.inputs[0]), self._needs[projected]
        terms = {name: term for name, term in projected.terms.items() if name in needed}
        return flow.then(Compute(*_computing(terms)), projected.text) if terms else flow

    def _repeated(self, repeated: relations.Repeated) -> Flow:
        (rows,), repeat = repeated.inputs, Repeat(repeated.column, repeated.count)
        if not self._flow(rows).changes:
            return self._flow(rows).then(repeat, repeated.text)
        # A table's changes are copied in a step of their own, where no row can become a delete.
        types = {name: repeated.types[name] for name in self._wanted(repeated)}
        names = {name: name for name in types}
        first = Pick({name: name for name in types if name != repeated.column})
        flow = Flow([self._stream(rows)], (first, repeat, Pick(names)), changes=True)
        added = flow.added(self._spare("select"), types, repeated.key, None, keeps_time=True)
        return self._after(repeated, added, {})

    def _identified(self, identified: relations.Identified) -> Flow:
        (rows,), name = identified.inputs, identified.column
        flow = self._flow(rows).then(Identify(name) if rows.key is None else Spell(name, rows.key))
        return replace(flow, view=None)

    def _united(self, united: relations.United) -> Flow:
        streams = [self._stream(one) for one in united.inputs]
        names = {name: name for name in self._wanted(united)}
        pick = Pick(names, {name: united.types[name] for name in names})
        return Flow(streams, (pick,), united.key is not None, (united.text,))

    # The relations with state.

    def _deduplicated(self, distinct: relations.Deduplicated) -> Flow:
        (rows,) = distinct.inputs
        stream, within = self._stream(rows), _MOMENT if rows.closing(rows.types) else None
        name, tasks = self._spare("distinct"), self._tasks_for(stream.fields)
        return self._after(distinct, keyed.distinct(stream, (), within, name, tasks), {})

    def _aggregated(self, groups: relations.Aggregated) -> Flow:
        stream = self._stream(groups.inputs[0], combines=True, timed=not groups.by_clock)
        source, tasks = grouped(stream, groups.keys), self._tasks_for(groups.keys)
        aggregates = self._aggregates(groups, groups.calls)
        if groups.window is None:
            name = self._spare("aggregate")
            return self._after(
                groups, keyed.aggregate(source, aggregates, keyed.CHECKPOINT, name, tasks), {}
            )
        lateness = 0 if groups.bounds and not groups.by_clock else None
        fold, name = Accumulators(stream.fields, aggregates), self._spare("window")
        added = windows.add_window(source, groups.window, lateness, fold, None, name, tasks)
        bounds = dict(zip(groups.bounds, BOUNDS, strict=False))
        return self._after(groups, added, bounds, checks=isinstance(groups.window, Calendar))

    def _aggregates(
        self, relation: Relation, calls: Mapping[str, AggregateCall]
    ) -> dict[str, agg.Aggregate]:
        found = {name: call.made() for name, call in calls.items() if name in self._needs[relation]}
        return found or {"count(*)": agg.count()}

    def _rolled(self, rolled: relations.Rolled) -> Flow:
        if not self._needs[rolled].intersection(rolled.calls):
            return self._flow(rolled.inputs[0])
        aggregates = self._aggregates(rolled, rolled.calls)
        return self._rolling(rolled, rolled.keys, rolled.frame, aggregates)

    def _rolling(
        self, relation: Relation, keys: Sequence[str], frame: Any, aggregates: Any
    ) -> Flow:
        source = grouped(self._stream(relation.inputs[0]), keys)
        name, tasks = self._spare("over"), self._tasks_for(keys)
        return self._after(relation, keyed.rolling(source, frame, aggregates, name, tasks), {})

    def _ranked(self, ranked: relations.Ranked) -> Flow:
        (rows,) = ranked.inputs
        if not ranked.limit:
            if ranked.column not in self._needs[ranked]:
                return self._flow(rows)
            if ranked.refusal:
                raise ranked.refusal
            return self._rolling(
                ranked, ranked.keys, (math.inf, None), {ranked.column: agg.count()}
            )
        stream = self._stream(rows, shortlist=_shortlist(ranked, self._wanted(rows)))
        if closing := rows.closing(ranked.keys):
            stream = replace(stream, _closing=Closing(frozenset([closing]), 0))
        by, ascending = zip(*ranked.order, strict=True)
        name, tasks = self._spare("top"), self._tasks_for(ranked.keys)
        added = keyed.top(grouped(stream, ranked.keys), ranked.limit, by, ascending, name, tasks)
        flow = self._after(ranked, added, {ranked.column: RANK})
        if ranked.limit == 1 and flow.view:
            return replace(flow, view=replace(flow.view, key=ranked.keys))
        return flow

    def _joined(self, joined: relations.Joined) -> Flow:
        left, right = map(self._stream, joined.inputs)
        sides = joins.sides_of(left, right, joined.on, "_right")
        name, tasks, how = self._spare("join"), self._tasks_for(sides.outputs), joined.how
        if joined.kind == "asof":
            added = joins.join_asof(left, right, sides, how, None, name, tasks)
        elif joined.kind == "lookup":
            added = joins.lookup(left, right, sides, how, name, tasks)
        else:
            within: Any = joined.within and tuple(_MOMENT * bound for bound in joined.within)
            added = joins.join(left, right, sides, within, how, name, tasks)  # type: ignore[arg-type]
        return self._after(joined, added, {})


def _computing(terms: Mapping[str, Term]) -> tuple[Any, Any, Any]:
    reads = {name: kind for term in terms.values() for name, kind in term.reads.items()}
    functions = {name: one for term in terms.values() for name, one in term.functions.items()}
    expressions = {name: (term.text, term.type) for name, term in terms.items()}
    return expressions, reads, list(functions.values())


def _shortlist(ranked: relations.Ranked, wanted: Sequence[str]) -> Shortlist | None:
    """Returns what spares a `top` most of its rows, if those are plain and Arrow can order them."""
    (rows,), (by, ascending) = ranked.inputs, ranked.order[0]
    score, *keys = [kind and family_of(kind) for kind in map(rows.types.get, (by, *ranked.keys))]
    if rows.key is not None or not ranked.limit or ranked.limit > _MOST_SHORTLISTED:
        return None
    if any(rows.types[name] is None for name in wanted):  # a row that is kept might fail to be sent
        return None
    if score not in (int, float, datetime) or not {int, str, datetime, date}.issuperset(keys):
        return None
    return Shortlist(ranked.keys, by, ascending, ranked.limit)


def _is_zoned(kind: Any) -> bool:
    return kind is not None and pa.types.is_timestamp(kind) and kind != TIMESTAMP
