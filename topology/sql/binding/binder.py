"""Turns a parsed expression into a typed term. Whatever it does not know, it refuses."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any

import pyarrow as pa
from sqlglot import exp

from rainband.topology.arrow.compute.chunks import TIMESTAMP
from rainband.topology.arrow.compute.evaluation import Function, function_names
from rainband.topology.core.errors import TopologyError
from rainband.topology.operators.windows.kinds import Calendar

from ..syntax import Node, Refused, function_name, is_named, only, shown
from . import calls, operations, terms
from .scopes import Scope
from .terms import BOOLEAN, Mistyped, Term, applied, composed

_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}
_COMPARISONS = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
_TYPES = {
    "BIGINT": pa.int64(),
    "INT": pa.int32(),
    "SMALLINT": pa.int16(),
    "TINYINT": pa.int8(),
    "BOOLEAN": BOOLEAN,
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "VARBINARY": pa.binary(),
    **dict.fromkeys(["DOUBLE", "FLOAT"], terms.DOUBLE),
    **dict.fromkeys(["TEXT", "VARCHAR"], terms.TEXT),
    **dict.fromkeys(["TIMESTAMP", "TIMESTAMPTZ", "DATETIME"], TIMESTAMP),
}
_TRIMS = {"LEADING": "ltrim", "TRAILING": "rtrim"}
_SUBQUERY = (
    "A subquery is supported only in FROM and WITH. Put it there and join it, with DISTINCT in "
    "place of IN, or with LEFT JOIN ... IS NULL in place of NOT EXISTS."
)


@dataclass(frozen=True)
class Binder:
    """`special` is asked first about each node, and binds aggregates and the like.

    A name that the scope lacks may be one of `aliases`, those of the SELECT list.
    """

    scope: Scope
    functions: Mapping[str, Function]
    aliases: Mapping[str, Node] = field(default_factory=dict)
    special: Callable[[Node, "Binder"], Term | None] = lambda node, binder: None

    def bind(self, node: Node) -> Term:
        """Returns a term, which may be a column whose type is not known."""
        try:
            return self.special(node, self) or self._bound(node)
        except Mistyped as error:
            raise Refused(node, str(error)) from None

    def typed(self, node: Node) -> Term:
        if (term := self.bind(node)).type is None:
            name = node.unnest().name
            keyword = f"{name}=..." if name.isidentifier() else f"**{{{name!r}: ...}}"
            raise Refused(
                node,
                f"The type of {name!r} is not known. Give it in the spout's fields=, or with "
                f"stream.typed({keyword}).",
            )
        return term

    def condition(self, node: Node, where: str) -> Term:
        try:
            return operations.condition(self.typed(node), where)
        except Mistyped as error:
            raise Refused(node, str(error)) from None

    def conjuncts(self, node: Node | None, where: str) -> list[Term]:
        """Returns the conditions that must all hold."""
        if node is None:
            return []
        if isinstance(node, exp.Paren | exp.Where | exp.Having | exp.Qualify):
            return self.conjuncts(node.this, where)
        if isinstance(node, exp.And):
            return [*self.conjuncts(node.this, where), *self.conjuncts(node.expression, where)]
        if isinstance(node, exp.Between) and not self.special(node, self):
            try:
                return self._bounds(node)
            except Mistyped as error:
                raise Refused(node, str(error)) from None
        return [self.condition(node, where)]

    def alias_in(self, node: Node) -> "tuple[Node, Binder] | None":
        """Returns the expression that a name stands for, if it is an alias and no column."""
        if not isinstance(node, exp.Column) or node.table or self.scope.find(node.this):
            return None
        for name, meant in self.aliases.items():
            if is_named(node.this, name):
                others = {n: one for n, one in self.aliases.items() if n != name}
                return meant, replace(self, aliases=others)
        return None

    def _bound(self, node: Node) -> Term:
        kind = type(node)
        if kind in _ARITHMETIC:
            return operations.arithmetic(_ARITHMETIC[kind], *self._sides(node))
        if kind in _COMPARISONS:
            return operations.compared(_COMPARISONS[kind], *self._sides(node))
        if isinstance(node, exp.Query | exp.Exists | exp.Any | exp.All):
            raise Refused(node, _SUBQUERY)
        if isinstance(node, exp.Window):
            raise Refused(node, "OVER can stand only in the SELECT list, QUALIFY or ORDER BY.")
        method = getattr(self, f"_of_{kind.__name__.lower()}", None)
        if method is None:
            raise Refused(node, f"The expression {shown(node)} is not supported here.")
        term: Term = method(node)
        return term

    def _sides(self, node: Node) -> tuple[Term, Term]:
        return self.typed(node.this), self.typed(node.expression)

    def _call(self, name: str, *arguments: Node | None) -> Term:
        return calls.called(name, [self.typed(one) for one in arguments if one], self.functions)

    def _of_column(self, node: Node) -> Term:
        if isinstance(node.this, exp.Star):
            raise Refused(node, "* can stand only in the SELECT list, or in count(*).")
        if alias := self.alias_in(node):
            return alias[1].bind(alias[0])
        parts = node.parts
        for table, rest in ((parts[0], parts[1:]), (None, parts)):
            dotted = exp.to_identifier(".".join(part.name for part in rest), quoted=False)
            if len(rest) > 1 and (entry := self.scope.find(dotted, table)):
                return entry.term
            if rest and (entry := self.scope.find(rest[0], table)):
                return self._members(entry.term, rest[1:])
        raise self.scope.missing(parts[-1], parts[0] if len(parts) > 1 else None)

    def _members(self, term: Term, names: list[Node]) -> Term:
        for name in names:
            if term.type is None or term.family is not tuple:
                raise Refused(
                    name, f"What comes before {name.name!r} is no struct of a known type."
                )
            member = next((one for one in term.type.names if is_named(name, one)), name.name)
            term = applied("({})[{}]", term, terms.string(member))
        return term

    def _of_dot(self, node: Node) -> Term:
        return self._members(self.typed(node.this), [node.expression])

    def _of_bracket(self, node: Node) -> Term:
        if len(node.expressions) != 1:
            raise Refused(node, "Brackets take one index, which counts from 1, or one key.")
        return applied("({})[{}]", self.typed(node.this), self.typed(node.expressions[0]))

    def _of_paren(self, node: Node) -> Term:
        return self.bind(node.this)

    def _of_null(self, node: Node) -> Term:
        return terms.NULL

    def _of_boolean(self, node: Node) -> Term:
        return terms.TRUE if node.this else terms.FALSE

    def _of_literal(self, node: Node) -> Term:
        text = str(node.this)
        if node.is_string:
            return terms.string(text)
        if text.isdecimal():
            if len(text) < 20 and int(text) < 2**63:
                return terms.integer(int(text))
            return terms.checked_cast(terms.string(text), pa.decimal128(38, 0))
        if not re.fullmatch(r"\d*\.?\d*([eE][+-]?\d+)?", text) or math.isinf(float(text)):
            raise Refused(node, f"{text} is no number that a float can hold.")
        return terms.constant(repr(float(text)), terms.DOUBLE, text)

    def _of_interval(self, node: Node) -> Term:
        unit = node.args.get("unit")
        if not isinstance(node.this, exp.Literal) or (unit and not isinstance(unit, exp.Var)):
            raise Refused(node, "Write an interval like INTERVAL '5 minutes'.")
        written = f"{node.this.this} {unit.name if unit else ''}".strip()
        return applied("(INTERVAL {})", terms.string(written))

    def _of_neg(self, node: Node) -> Term:
        return operations.negated(self.typed(node.this))

    def _of_not(self, node: Node) -> Term:
        return _negation(self.condition(node.this, "NOT"))

    def _of_and(self, node: Node) -> Term:
        operands = [self.condition(one, "AND") for one in (node.this, node.expression)]
        return composed("({} AND {})", BOOLEAN, operands)

    def _of_or(self, node: Node) -> Term:
        operands = [self.condition(one, "OR") for one in (node.this, node.expression)]
        return composed("({} OR {})", BOOLEAN, operands)

    def _of_is(self, node: Node) -> Term:
        if isinstance(node.expression, exp.Null):
            term = composed("({} IS NULL)", BOOLEAN, [self.typed(node.this)])
        elif isinstance(node.expression, exp.Boolean):
            template = f"({{}} IS {shown(node.expression)})"
            term = composed(template, BOOLEAN, [self.condition(node.this, "IS")])
        else:
            raise Refused(node, "IS takes NULL, TRUE, FALSE or DISTINCT FROM.")
        return _negation(term) if node.args.get("negate") else term

    def _bounds(self, node: Node) -> list[Term]:
        only(node, "this", "low", "high")
        value, low, high = (self.typed(node.args[part]) for part in ("this", "low", "high"))
        return [operations.compared(">=", value, low), operations.compared("<=", value, high)]

    def _of_between(self, node: Node) -> Term:
        return composed("({} AND {})", BOOLEAN, self._bounds(node))

    def _of_in(self, node: Node) -> Term:
        if not node.expressions:
            raise Refused(node, _SUBQUERY)
        given = [self.typed(one) for one in (node.this, *node.expressions)]
        return operations.among(*terms.unified(given, "IN cannot compare"))

    def _of_like(self, node: Node) -> Term:
        only(node, "this", "expression", "negate")
        operands, word = self._sides(node), type(node).__name__.upper()
        if odd := next((one for one in operands if one.family not in (str, None)), None):
            raise Mistyped(f"{word} needs text, and has {odd.described}. Use CAST.")
        term = applied(f"({{}} {word} {{}})", *(terms.cast(one, terms.TEXT) for one in operands))
        return _negation(term) if node.args.get("negate") else term

    _of_ilike = _of_like

    def _of_dpipe(self, node: Node) -> Term:
        operands = self._sides(node)
        if not any(one.family in (list, bytes) for one in operands):
            return applied("({} || {})", *(terms.checked_cast(o, terms.TEXT) for o in operands))
        return applied("({} || {})", *operands)

    def _of_case(self, node: Node) -> Term:
        branches, default = node.args["ifs"], node.args.get("default")
        if node.this:
            value = self.typed(node.this)
            tests = [operations.compared("=", value, self.typed(one.this)) for one in branches]
        else:
            tests = [self.condition(one.this, "WHEN") for one in branches]
        results = [self.typed(one.args["true"]) for one in branches]
        return operations.case(tests, [*results, self.typed(default) if default else terms.NULL])

    def _of_if(self, node: Node) -> Term:
        results = [self.typed(node.args.get(part) or exp.Null()) for part in ("true", "false")]
        return operations.case([self.condition(node.this, "if()")], results)

    def _of_cast(self, node: Node) -> Term:
        only(node, "this", "to", "safe")
        tries = isinstance(node, exp.TryCast)
        return operations.converted(self.typed(node.this), _data_type(node), tries=tries)

    _of_trycast = _of_cast

    def _of_attimezone(self, node: Node) -> Term:
        term, zone = self.typed(node.this), node.args["zone"]
        if term.family not in (date, datetime) or not zone.is_string:
            raise Refused(node, "Write it like t AT TIME ZONE 'Europe/Paris', where t is a time.")
        try:
            Calendar("day", tz=zone.name)
        except TopologyError as error:
            raise Refused(zone, str(error)) from None
        return terms.cast(term, pa.timestamp("us", zone.name))

    def _of_extract(self, node: Node) -> Term:
        part = terms.string(node.this.name.lower())
        return calls.called("date_part", [part, self.typed(node.expression)], {})

    def _of_substring(self, node: Node) -> Term:
        start = node.args.get("start") or exp.Literal.number(1)
        return self._call("substr", node.this, start, node.args.get("length"))

    def _of_trim(self, node: Node) -> Term:
        only(node, "this", "expression", "position")
        name = _TRIMS.get(node.text("position").upper(), "btrim")
        return self._call(name, node.this, node.args.get("expression"))

    def _of_strposition(self, node: Node) -> Term:
        only(node, "this", "substr")
        return self._call("strpos", node.this, node.args["substr"])

    def _of_currenttimestamp(self, node: Node) -> Term:
        return self._call("now")

    def _of_currentdate(self, node: Node) -> Term:
        return self._call("current_date")

    def _of_array(self, node: Node) -> Term:
        items = terms.unified(list(map(self.typed, node.expressions)), "A list cannot hold both")
        return calls.called("make_array", items, {})

    def _of_filter(self, node: Node) -> Term:
        self.bind(node.this)
        raise Refused(node, "FILTER can follow only an aggregate, such as count(*).")

    def _of_anonymous(self, node: Node) -> Term:
        name = function_name(node) or ""
        if name in function_names()[1] and name not in self.functions:
            raise Refused(
                node,
                f"{name}() cannot stand here. An aggregate belongs in the SELECT list or HAVING, "
                "and not inside another. A window function needs OVER.",
            )
        return self._call(name, *node.expressions)


def _negation(term: Term) -> Term:
    return composed("(NOT {})", BOOLEAN, [term])


def _data_type(node: Node) -> Any:
    name, sizes = node.to.this.name, [size.name for size in node.to.expressions]
    if name == "DECIMAL" and 0 < len(sizes) < 3 and all(size.isdecimal() for size in sizes):
        precision, scale = [*map(int, sizes), 0][:2]
        if 0 < precision <= 38 and scale <= precision:
            return pa.decimal128(precision, scale)
    if name in _TYPES and not sizes:
        return _TYPES[name]
    raise Refused(
        node,
        f"CAST cannot give {shown(node.to)}. It gives BIGINT, INT, DOUBLE, TEXT, BOOLEAN, DATE, "
        "TIME, TIMESTAMP, or a decimal of up to 38 digits, written like DECIMAL(18, 2).",
    )
