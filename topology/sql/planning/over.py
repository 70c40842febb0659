"""Plans the functions with OVER: aggregates of a rolling frame, and `row_number()`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlglot import exp

from rainband.topology.arrow.compute.operations import NOW
from rainband.topology.core.times import PER_SECOND

from ..binding import operations, terms
from ..binding.aggregates import bind_aggregate, is_aggregate
from ..binding.binder import Binder
from ..binding.terms import INTEGER, Term
from ..relations import Ranked, Relation, Rolled
from ..syntax import Node, Refused, function_name, is_named, only, shown
from .context import Context
from .grouping import Calls

Ordering = list[tuple[Term, bool]]  # each term, and whether the least comes first

_UNLIMITED = (
    "One new row could change the row_number() of all the others. Keep only the first rows, with "
    "QUALIFY or with WHERE ... <= 10 around this query, or ORDER BY just the event time."
)
_FRAMES = (
    "A frame must end at the current row, and begin some rows, an interval or UNBOUNDED before it."
)


@dataclass
class _Over:
    node: Node
    keys: list[Term]
    order: Ordering
    frame: tuple[str, Term | None]  # ROWS or RANGE, and how far back
    calls: Calls
    rank: str | None = None  # the column of its row_number()


class Overs:
    """The windows of one SELECT. Bind its results with `special`, and then `apply` them."""

    def __init__(self, select: Node, binder: Binder, context: Context) -> None:
        self._named, self._binder, self._context = select.args.get("windows") or [], binder, context
        self._found: dict[Any, _Over] = {}

    def special(self, node: Node, binder: Binder) -> Term | None:
        if not isinstance(node, exp.Window):
            return self._binder.special(node, binder)
        name = function_name(node.this)
        if name == "row_number" and not node.this.expressions:
            over = self._over(node, is_rank=True)
            over.rank = over.rank or self._context.name("row_number")
            return terms.column(over.rank, INTEGER)
        if name == "lag":
            return self._lag(node)
        if name in ("rank", "dense_rank", "lead") or not is_aggregate(node.this, binder.functions):
            raise Refused(node, "OVER takes an aggregate, lag() or row_number(), and nothing else.")
        return bind_aggregate(node.this, self._binder, self._over(node).calls.collect)

    def apply(self, relation: Relation) -> Relation:
        for over in sorted(self._found.values(), key=lambda one: one.rank is not None):
            if over.rank:
                text = shown(over.node)
                relation = ranked(
                    relation, over.keys, over.order, over.rank, over.node, self._context, text
                )
            else:
                relation = self._rolled(relation, over)
        return relation

    def _over(self, node: Node, *, is_rank: bool = False, frame: Any = None) -> _Over:
        parts = self._parts(node)
        keys = [as_key(one, self._binder.typed(one)) for one in parts.get("partition_by") or ()]
        given = parts["order"].expressions if parts.get("order") else ()
        order = [one for item in given for one in ordering(item, self._binder.typed(item.this))]
        frame = frame or self._frame(None if is_rank else parts.get("spec"))
        texts = [key.text for key in keys], [(term.text, rises) for term, rises in order]
        identity = repr([is_rank, texts, frame[0], frame[1] and frame[1].text])
        over = _Over(node, keys, order, frame, Calls(self._context))
        return self._found.setdefault(identity, over)

    def _parts(self, node: Node, seen: int = 0) -> dict[str, Any]:
        """Returns the clauses of an OVER, with those of the WINDOW that it names."""
        only(node, "this", "partition_by", "order", "spec", "alias", "over")
        own = {name: part for name, part in node.args.items() if part}
        if not (name := own.get("alias")):
            return own
        base = next((one for one in self._named if is_named(name, one.name)), None)
        if base is None or seen > len(self._named):
            raise Refused(name, f"No WINDOW clause defines {name.name!r}.")
        return self._parts(base, seen + 1) | own

    def _frame(self, spec: Node | None) -> tuple[str, Term | None]:
        if spec is None:
            return "RANGE", None
        only(spec, "kind", "start", "start_side", "end", "end_side")
        kind, start, end = spec.text("kind").upper(), spec.args["start"], spec.args.get("end")
        looks_back = spec.text("start_side").upper() == "PRECEDING" or start == "CURRENT ROW"
        if kind not in ("ROWS", "RANGE") or end not in (None, "CURRENT ROW") or not looks_back:
            raise Refused(spec, _FRAMES)
        if isinstance(start, str):
            return kind, terms.integer(0) if start == "CURRENT ROW" else None
        return kind, self._binder.typed(start)

    def _lag(self, node: Node) -> Term:
        value, *rest = [*map(self._binder.typed, node.this.expressions)] or [terms.NULL] * 4
        back = rest[0].value() if rest and rest[0].is_constant else None if rest else 1
        if len(rest) > 2 or type(back) is not int or back < 1:
            raise Refused(node, "Write it as lag(value), lag(value, 2) or lag(value, 2, default).")
        calls, value = self._over(node, frame=("ROWS", None)).calls, terms.storable(value)
        found = calls.collect("lag", value, value.type, (back,))
        if not rest[1:]:
            return found
        has_one = operations.compared(">", calls.collect("count", None, INTEGER, ()), rest[0])
        return operations.case([has_one], [found, rest[1]])

    def _rolled(self, relation: Relation, over: _Over) -> Relation:
        if relation.key is not None:
            raise Refused(
                over.node,
                "OVER needs a plain stream, and these rows can change. To aggregate each group's "
                "last rows, keep them with row_number(), and use GROUP BY around that.",
            )
        if len(over.order) != 1 or not over.order[0][1]:
            raise Refused(
                over.node,
                "An aggregate with OVER sees only the rows so far, so ORDER BY just the event "
                "time. For a figure of a whole group, join the result of a GROUP BY.",
            )
        time = over.order[0][0]
        if not (fact := relation.time_of(time)) or not fact.is_exact:
            raise self._context.untimely(over.node, "OVER", time)
        frame, text = _bounds(over, time, fact.unit), shown(over.node)
        given = [*over.keys, *over.calls.arguments()]
        relation, columns = self._context.projected(relation, given, text)
        keys, values = columns[: len(over.keys)], columns[len(over.keys) :]
        return Rolled((relation,), text, tuple(dict.fromkeys(keys)), frame, over.calls.over(values))


def _bounds(over: _Over, time: Term, unit: str) -> tuple[float | None, int | None]:
    """Returns a frame as the `rows` and the `within` of `rolling`."""
    kind, back = over.frame
    if back is None:
        return math.inf if kind == "ROWS" else None, None
    value: Any = back.value() if back.is_constant else None
    if kind == "ROWS" and type(value) is int and value >= 0:
        return value + 1, None
    micros = operations.micros_of(back) if back.family is timedelta else None
    if type(value) in (int, float) and (time.family in (int, float) or value == 0):
        micros = math.floor(value * 10**6 / PER_SECOND[unit])
    if kind == "ROWS" or micros is None or micros < 0:
        raise Refused(over.node, _FRAMES)
    return None, micros


def as_key(node: Node, term: Term) -> Term:
    if term.family in terms.NESTED:
        raise Refused(
            node, f"Rows cannot be grouped or ordered by {term.described}. Use its parts."
        )
    return term


def ordering(item: Node, term: Term) -> Ordering:
    """Returns the order for an item of ORDER BY. The operator itself puts NULL last."""
    only(item, "this", "desc", "nulls_first")
    if NOW in as_key(item, term).reads:
        raise Refused(item, "Many rows have the same now(), so it gives no order. Use a column.")
    is_known = terms.composed("({} IS NOT NULL)", terms.BOOLEAN, [term])
    first = [(is_known, True)] if item.args.get("nulls_first") else []
    return [*first, (term, not item.args.get("desc"))]


def ranked(
    relation: Relation,
    keys: Sequence[Term],
    order: Ordering,
    column: str,
    node: Node,
    context: Context,
    text: str,
) -> Ranked:
    fact = relation.time_of(order[0][0]) if len(order) == 1 and order[0][1] else None
    is_timely = fact is not None and fact.is_exact and relation.key is None
    order = order or [(terms.TRUE, True)]
    relation, columns = context.projected(relation, [*keys, *(term for term, _ in order)], text)
    by: dict[str, bool] = {}
    for name, (_, rises) in zip(columns[len(keys) :], order, strict=True):
        by.setdefault(name, rises)
    refusal = None if is_timely else Refused(node, _UNLIMITED)
    names = tuple(dict.fromkeys(columns[: len(keys)]))
    return Ranked((relation,), text, names, tuple(by.items()), column, None, refusal)
