"""Plans FROM and WHERE: the tables, their windows and their joins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from rainband.topology.arrow.compute.chunks import query_type
from rainband.topology.arrow.types import arrow_type
from rainband.topology.core import checks
from rainband.topology.fluent.facts import facts_of
from rainband.topology.operators.base import BOUNDS

from ..binding import calls, operations, terms
from ..binding.binder import Binder
from ..binding.scopes import Entry, Scope
from ..binding.terms import Mistyped, Term
from ..relations import Relation, Scan
from ..syntax import Node, Refused, function_name, is_named, only, shown
from .context import Context, Selection, filtered
from .joining import JoinPlanner, reads_only
from .windowing import SIGNATURES, Windowing, windowing

Named = Mapping[str, Selection]  # the queries of WITH

_HOWS = {"": "inner", "LEFT": "left", "RIGHT": "right", "FULL": "outer"}


@dataclass(frozen=True)
class _Item:
    """A table in FROM. `join` joins it to those before it, on `conditions`."""

    relation: Relation
    entries: Sequence[Entry]
    windowing: Windowing | None = None
    join: Node = None
    conditions: Sequence[Term] = ()
    as_of: Term | None = None

    @property
    def how(self) -> str:
        return _HOWS[self.join.side]

    def spread(self) -> Relation:
        return self.windowing.spread(self.relation) if self.windowing else self.relation


class From:
    """The tables of one SELECT. `subquery` plans a query among them."""

    def __init__(
        self, select: Node, named: Named, context: Context, subquery: Callable[[Node], Selection]
    ) -> None:
        self._named, self._context, self._subquery = named, context, subquery
        if not select.args.get("from_"):
            raise Refused(select, "A query needs FROM, with one of its streams.")
        self._items = [self._item(select.args["from_"].this)]
        self.scope = Scope(self._items[0].entries)
        for join in select.args.get("joins") or ():
            self._add(join)
        self.windowings = [item.windowing for item in self._items if item.windowing]
        self.is_single = len(self._items) == 1

    def relation(self, where: Sequence[Term], text: str, *, spreads: bool = True) -> Relation:
        """Joins the tables. Each condition of WHERE applies as early as it safely can."""
        first, *others = self._items
        relation, waiting = first.spread() if spreads else first.relation, list(where)
        for place, item in enumerate(others):
            right, early = item.spread(), []
            if not any(later.how in ("right", "outer") for later in others[place:]):
                early = [one for one in waiting if reads_only(one, relation, right)]
            is_enriching = item.join.method == "ASOF" or item.as_of is not None
            if item.how != "inner" or is_enriching:
                early = [one for one in early if reads_only(one, relation) and not one.is_risky]
            waiting = [one for one in waiting if one not in early]
            if item.how != "inner" or is_enriching:
                relation, early = filtered(relation, early, text), []
            planner = JoinPlanner(item.join, relation, right, item.how, self._context)
            if not is_enriching:
                relation = planner.join([*item.conditions, *early])
            elif item.as_of is operations.NOW_TERM:
                relation = planner.enrich(item.conditions, "lookup", None)
            else:
                relation = planner.enrich(item.conditions, "asof", item.as_of)
        return filtered(relation, waiting, text)

    def _add(self, join: Node) -> None:
        only(join, "this", "on", "using", "side", "kind", "method")
        if join.kind not in ("", "INNER", "OUTER", "CROSS") or join.method not in ("", "ASOF"):
            raise Refused(
                join, f"{join.method or join.kind} JOIN is not supported. Use JOIN ... ON."
            )
        before = [item.join for item in self._items[1:]]
        has_comma = any(not (j.args.get("on") or j.args.get("using") or j.kind) for j in before)
        if has_comma and join.side in ("RIGHT", "FULL"):
            raise Refused(
                join, f"{join.side} JOIN cannot follow a comma. Use JOIN ... ON for that."
            )
        item, left = replace(self._item(join.this, in_join=True), join=join), self.scope
        tables = {entry.table for entry in left.entries} - {None}
        if (table := item.entries[0].table) in tables:
            raise Refused(join.this, f"FROM has two tables called {table!r}. Rename one with AS.")
        self.scope = Scope([*left.entries, *item.entries])
        conditions = self._using(join.args.get("using") or (), left, item)
        binder = Binder(self.scope, self._context.functions)
        conditions += binder.conjuncts(join.args.get("on"), "ON")
        as_of = None
        if version := join.this.args.get("version"):
            if version.text("kind") != "AS OF" or join.method:
                raise Refused(join.this, "Write it as JOIN table FOR SYSTEM_TIME AS OF time.")
            as_of = Binder(left, self._context.functions).typed(version.expression)
        self._items.append(replace(item, conditions=conditions, as_of=as_of))

    def _using(self, names: Sequence[Node], left: Scope, item: _Item) -> list[Term]:
        """Returns the conditions of USING, and gives each of its columns one name in the scope."""
        conditions: list[Term] = []
        merged, covered = [], []
        for name in (one.this if isinstance(one, exp.Column) else one for one in names):
            sides = left, Scope(item.entries)
            one, other = (Binder(side, {}).typed(exp.Column(this=name.copy())) for side in sides)
            is_last = item.join.method == "ASOF" and len(conditions) == len(names) - 1
            try:
                conditions.append(operations.compared(">=" if is_last else "=", one, other))
            except Mistyped as error:
                raise Refused(name, str(error)) from None
            term = other if item.how == "right" else one
            term = calls.called("coalesce", [one, other], {}) if item.how == "outer" else term
            covered += [side.find(name) for side in sides]
            merged.append(Entry(None, covered[-2].name if covered[-2] else name.name, term))
        rest = [e._replace(is_covered=True) if e in covered else e for e in self.scope.entries]
        self.scope = Scope([*merged, *rest])
        return conditions

    def _item(self, node: Node, *, in_join: bool = False) -> _Item:
        only(node, "this", "alias", *["version"] * in_join)
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Query):
            return _item_of(self._subquery(node.this), node, None)
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            return _item_of(self._table(node.this), node, node.name)
        if function_name(node.this) not in SIGNATURES:
            raise Refused(
                node,
                "FROM takes a stream's name, a SELECT in brackets, or a window: "
                f"{', '.join(SIGNATURES.values())}.",
            )
        call = node.this
        table = call.expressions[0] if call.expressions else None
        if isinstance(table, exp.Subquery):
            item = _item_of(self._subquery(table.this), node, None)
        elif isinstance(table, exp.Column | exp.Literal) and len(list(table.walk())) <= 2:
            name = table.this if isinstance(table, exp.Column) else table
            item = _item_of(self._table(name), node, name.name)
        else:
            raise Refused(call, f"Write it as {SIGNATURES[function_name(call) or '']}.")
        binder = Binder(Scope(item.entries), self._context.functions)
        found, owner = windowing(call, item.relation, binder, self._context), item.entries[0].table
        entries = [entry for entry in item.entries if entry.name not in BOUNDS]
        entries += [Entry(owner, BOUNDS[0], found.start), Entry(owner, BOUNDS[1], found.end)]
        return _Item(item.relation, entries, found)

    def _table(self, name: Node) -> Selection:
        context = self._context
        for known in self._named, context.streams:
            names = [one for one in known if is_named(name, one)]
            if name.name in names or len(names) == 1:
                chosen = name.name if name.name in names else names[0]
                if known is self._named:
                    return context.copied(self._named[chosen])
                return _scan(chosen, context)
        hint = checks.choices(name.name, [*self._named, *context.streams])
        cure = f" Give a stream by its name, as in sql(..., {name.name}=stream)."
        cure *= name.name.isidentifier()
        raise Refused(name, f"The query has no table {name.name!r}. {hint}{cure}")


def _scan(table: str, context: Context) -> Selection:
    stream = context.streams[table]
    known = facts_of(stream)
    fields = {context.name(field): field for field in stream.fields}
    context.sources |= {column: (table, field) for column, field in fields.items()}
    types = {field: query_type(arrow_type(kind)) for field, kind in known.types.items()}
    relation = Scan((), f"FROM {table}", stream, fields, types, known.times)
    return Selection(relation, [(field, column) for column, field in fields.items()])


def _item_of(selection: Selection, node: Node, name: str | None) -> _Item:
    relation, outputs = aliased(selection, node)
    table = node.alias or name
    entries = [Entry(table, n, terms.column(c, relation.types[c])) for n, c in outputs]
    return _Item(relation, entries)


def aliased(selection: Selection, node: Node) -> Selection:
    """Gives the first columns the names in an alias such as `t(a, b)`."""
    names, outputs = node.alias_column_names, list(selection.outputs)
    if len(names) > len(outputs):
        raise Refused(node.args["alias"], f"{shown(node.args['alias'])} names too many columns.")
    outputs[: len(names)] = [(n, column) for n, (_, column) in zip(names, outputs, strict=False)]
    return Selection(selection.relation, outputs)
