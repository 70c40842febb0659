"""Plans a query: WITH, UNION and the clauses of each SELECT, in the order that SQL applies them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from ..binding import terms
from ..binding.aggregates import AggregateCall
from ..binding.binder import Binder
from ..binding.scopes import Entry, Scope
from ..binding.terms import Mistyped, Term
from ..relations import (
    Aggregated,
    Deduplicated,
    Identified,
    Order,
    Projected,
    Relation,
    Renamed,
    United,
)
from ..syntax import Node, Refused, is_named, only, shown
from .context import Context, Selection, filtered
from .grouping import Grouping, aggregates_in, closed, ungrouped
from .over import Ordering, Overs, as_key, ordering, ranked
from .sources import From, Named, aliased

_ENDING = ("with_", "order", "limit")
_CLAUSES = ("expressions", "distinct", "from_", "joins", "where", "group", "having", "windows")


class Planned(NamedTuple):
    """A query's plan. With LIMIT it has the column of its `rank`, and otherwise its `order`."""

    selection: Selection
    order: Order = ()
    rank: str | None = None


class _Result(NamedTuple):
    """An item of a SELECT list: an expression, or one column of a `*`."""

    name: str
    node: Node
    entry: Entry | None = None


def plan(query: Node, named: Named, context: Context) -> Planned:
    if with_ := query.args.get("with_"):
        only(with_, "expressions")
        for one in with_.expressions:
            named = {**named, one.alias: aliased(plan(one.this, named, context).selection, one)}
    if isinstance(query, exp.Select):
        selection, order = _Select(query, named, context).plan()
    else:
        selection = _compound(query, named, context)
        types = selection.relation.types
        entries = [Entry(None, name, terms.column(c, types[c])) for name, c in selection.outputs]
        binder = Binder(Scope(entries), context.functions)
        order = _order(query, [(entry.name, entry.term) for entry in entries], binder)
    return _limited(query, selection, order, context)


class _Select:
    def __init__(self, select: Node, named: Named, context: Context) -> None:
        only(select, *_CLAUSES, "qualify", *_ENDING)
        self._select, self._context = select, context
        self._tables = From(select, named, context, lambda q: plan(q, named, context).selection)
        aliases = {one.alias: one.this for one in select.expressions if isinstance(one, exp.Alias)}
        self._rows = Binder(self._tables.scope, context.functions, aliases)
        self._results = [result for one in select.expressions for result in self._expanded(one)]

    def plan(self) -> tuple[Selection, Ordering]:
        select, context, clause = self._select, self._context, self._select.args.get
        where = self._rows.conjuncts(clause("where"), "WHERE")
        grouping = self._grouping()
        groups = replace(self._rows, special=grouping.special) if grouping else self._rows
        overs = Overs(select, groups, context)
        binder = replace(groups, special=overs.special)
        results = [(one.name, self._bound(one, binder, grouping)) for one in self._results]
        having = groups.conjuncts(clause("having"), "HAVING")
        qualify = binder.conjuncts(clause("qualify"), "QUALIFY")
        order = _order(select, results, binder)
        listed = f"SELECT {', '.join(map(shown, select.expressions))}"
        if grouping:
            relation = grouping.relation(where, self._text("where"), self._grouped_text())
        else:
            relation = self._tables.relation(where, self._text("where"))
        relation = overs.apply(filtered(relation, having, self._text("having")))
        relation = filtered(relation, qualify, self._text("qualify"))
        relation, columns = context.projected(relation, (term for _, term in results), listed)
        outputs = [(name, column) for (name, _), column in zip(results, columns, strict=True)]
        if distinct := clause("distinct"):
            only(distinct)
            relation = _distinct(select, relation, columns, context)
            order = _among(select, order, [term for _, term in results], columns)
        return Selection(relation, outputs), order

    def _text(self, clause: str) -> str:
        return shown(node).strip() if (node := self._select.args.get(clause)) else ""

    def _grouped_text(self) -> str:
        calls = dict.fromkeys(map(shown, self._aggregates()))
        return f"{', '.join(calls)} {self._text('group')}".strip()

    def _aggregates(self) -> list[Node]:
        parts = [self._select.args.get(name) for name in ("having", "qualify", "order")]
        nodes = [*self._select.expressions, *filter(None, parts)]
        return [
            found
            for node in nodes
            for found in aggregates_in(node, Binder(Scope([]), self._rows.functions))
        ]

    def _expanded(self, node: Node) -> list[_Result]:
        scope = self._tables.scope
        star = node.this if isinstance(node, exp.Column) else node
        if not isinstance(star, exp.Star):
            if isinstance(node, exp.Column) and (found := self._entry(node)):
                return [_Result(found.name, node)]
            name = node.alias_or_name if isinstance(node, exp.Alias | exp.Column) else shown(node)
            return [_Result(name or '""', node.unalias())]
        only(star, "except_")
        table = node.args.get("table")
        if not (entries := scope.starred(table)):
            raise scope.missing(star, table)
        for left_out in star.args.get("except_") or ():
            if not any(is_named(left_out.this, entry.name) for entry in entries):
                raise scope.missing(left_out.this, table)
            entries = [
                entry
                for entry in entries
                if not is_named(left_out.this, entry.name)
                or (left_out.table and not is_named(left_out.args["table"], entry.table or ""))
            ]
        if not entries and len(self._select.expressions) == 1:
            raise Refused(star, "EXCLUDE leaves no column.")
        return [_Result(entry.name, node, entry) for entry in entries]

    def _entry(self, column: Node) -> Entry | None:
        return self._tables.scope.find(column.this, column.args.get("table"))

    def _bound(self, result: _Result, binder: Binder, grouping: Grouping | None) -> Term:
        if result.entry is None:
            others = {name: one for name, one in binder.aliases.items() if one is not result.node}
            term = replace(binder, aliases=others).bind(result.node)
            try:
                return terms.storable(term)
            except Mistyped:
                raise Refused(result.node, "A result cannot be an interval of months.") from None
        if grouping is None:
            return result.entry.term
        if found := grouping.key_for(result.entry.term):
            return found
        raise ungrouped(result.node, result.name)

    def _grouping(self) -> Grouping | None:
        group = self._select.args.get("group")
        if not group and not self._aggregates() and not self._select.args.get("having"):
            return None
        chosen: list[_Result] = []
        if group:
            only(group, "expressions", "all")
            for node in group.expressions:
                is_place = isinstance(node, exp.Literal) and node.is_int
                chosen.append(_at(node, self._results) if is_place else _Result("", node))
            if group.args.get("all"):
                chosen += [r for r in self._results if not any(aggregates_in(r.node, self._rows))]
        keys = [
            as_key(r.node, r.entry.term if r.entry else self._rows.typed(r.node)) for r in chosen
        ]
        if group and group.args.get("all"):
            keys = [key for key in keys if not key.is_constant]
        return Grouping(keys, self._tables, self._rows, self._context)


def _at(node: Node, results: Sequence[Node]) -> Node:
    if not 1 <= int(node.name) <= len(results):
        raise Refused(node, f"The SELECT list has no item {node.name}, but only {len(results)}.")
    return results[int(node.name) - 1]


def _order(query: Node, results: Sequence[tuple[str, Term]], binder: Binder) -> Ordering:
    """Binds ORDER BY, in which a result's name comes before a column's."""
    found: Ordering = []
    for item in query.args["order"].expressions if query.args.get("order") else ():
        node, term = item.this, None
        if isinstance(node, exp.Literal) and node.is_int:
            term = _at(node, results)[1]
        elif isinstance(node, exp.Column) and not node.table:
            term = next((term for name, term in results if is_named(node.this, name)), None)
        found += ordering(item, term if term and term.type is not None else binder.typed(node))
    return found


def _among(query: Node, order: Ordering, results: list[Term], columns: list[str]) -> Ordering:
    """Returns an order in terms of the results, which are all that DISTINCT leaves."""
    known = {}
    for term, name in zip(results, columns, strict=True):
        known[term.text] = one = terms.column(name, term.type)
        known[f"({term.text} IS NOT NULL)"] = terms.composed(
            "({} IS NOT NULL)", terms.BOOLEAN, [one]
        )
    if any(term.text not in known for term, _ in order):
        raise Refused(query.args["order"], "With DISTINCT, ORDER BY can use only the results.")
    return [(known[term.text], rises) for term, rises in order]


def _limited(query: Node, selection: Selection, order: Ordering, context: Context) -> Planned:
    relation, outputs = selection
    if not (limit := query.args.get("limit")):
        relation, columns = context.projected(relation, (term for term, _ in order), "")
        by = tuple((name, rises) for name, (_, rises) in zip(columns, order, strict=True))
        return Planned(Selection(relation, outputs), by)
    only(limit, "expression")
    count = limit.args.get("expression")
    if not isinstance(count, exp.Literal) or not count.is_int or int(count.name) < 1:
        raise Refused(limit, "Write it as LIMIT 10, with a whole number from 1.")
    text = " ".join(shown(one).strip() for one in (query.args.get("order"), limit) if one)
    top = ranked(relation, [], order, context.name("row_number"), limit, context, text)
    return Planned(Selection(replace(top, limit=int(count.name)), outputs), rank=top.column)


def _distinct(node: Node, relation: Relation, columns: Sequence[str], context: Context) -> Relation:
    names = tuple(dict.fromkeys(columns))
    for name in names:
        if relation.types[name] is not None:
            as_key(node, terms.column(name, relation.types[name]))
    if relation.key is None:
        return Deduplicated((Renamed((relation,), "", {name: name for name in names}),), "DISTINCT")
    count = {context.name("count"): AggregateCall("count", None, terms.INTEGER)}
    return closed(Aggregated((relation,), "DISTINCT", names, count))


def _compound(query: Node, named: Named, context: Context) -> Selection:
    if isinstance(query, exp.Subquery):
        only(query, "this", *_ENDING)
        return plan(query.this, named, context).selection
    if not isinstance(query, exp.Union):
        cure = "Use a join, with IS NULL to find the rows that have no match."
        raise Refused(query, f"{query.key.upper()} is not supported. {cure}")
    only(query, "this", "expression", "distinct", *_ENDING)
    parts = [plan(part, named, context).selection for part in _branches(query)]
    if len(widths := {len(part.outputs) for part in parts}) > 1:
        raise Refused(query.expression, f"The parts of UNION have {sorted(widths)} columns.")
    columns = [_of_one_type(query, parts, place) for place in range(widths.pop())]
    outputs = [(name, context.name(name)) for name, _ in parts[0].outputs]
    key = context.name("row") if any(part.relation.key is not None for part in parts) else None
    branches = []
    for number, (part, given) in enumerate(zip(parts, zip(*columns, strict=True), strict=True)):
        relation, own = context.projected(part.relation, given, "")
        names = {name: column for (_, name), column in zip(outputs, own, strict=True)}
        if key:
            relation = _numbered(relation, number, context)
            names[key] = (relation.key or ())[0]
        branches.append(Renamed((relation,), "", names))
    united: Relation = United(tuple(branches), "UNION ALL")
    if query.args.get("distinct"):
        united = _distinct(query, united, [column for _, column in outputs], context)
    return Selection(united, outputs)


def _branches(union: Node) -> list[Node]:
    """Returns the parts of a union, with those of a UNION ALL that begins it."""
    first = union.this
    is_plain = isinstance(first, exp.Union) and not any(
        part for name, part in first.args.items() if name not in ("this", "expression")
    )
    return [*(_branches(first) if is_plain else [first]), union.expression]


def _of_one_type(union: Node, parts: Sequence[Selection], place: int) -> list[Term]:
    names = [part.outputs[place][1] for part in parts]
    given = [terms.column(n, p.relation.types[n]) for p, n in zip(parts, names, strict=True)]
    if all(term.type is None for term in given):
        return given
    name = parts[0].outputs[place][0]
    if any(term.type is None for term in given):
        raise Refused(
            union, f"In one part of UNION the type of {name!r} is not known. Use typed()."
        )
    try:
        return terms.unified(given, f"In {name!r}, UNION cannot have both")
    except Mistyped as error:
        raise Refused(union.expression, str(error)) from None


def _numbered(relation: Relation, number: int, context: Context) -> Relation:
    """Gives the rows of one part of a union a key that no other part has."""
    if relation.key is None:
        relation = Identified((relation,), "", context.name("row"))
    part = {context.name("part"): terms.integer(number)}
    return Identified(
        (Projected((relation,), "", part, extends_key=True),), "", context.name("row")
    )
