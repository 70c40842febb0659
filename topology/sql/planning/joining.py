"""Chooses the operator for a join, from its conditions."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from rainband.topology.arrow.compute.operations import NOW
from rainband.topology.operators.joins import Sides
from rainband.topology.operators.tables.join import result_key

from ..binding import operations, terms
from ..binding.terms import Term
from ..relations import Identified, Joined, Projected, Relation
from ..syntax import Node, Refused, shown
from .context import Context, filtered

Kind = Literal["join", "asof", "lookup"]
Comparison = tuple[str, Term, Term]  # with the left side's term first

_SIDES = ("left", "right")


def reads_only(term: Term, *relations: Relation) -> bool:
    known = {NOW, *(name for one in relations for name in one.types)}
    return known.issuperset(term.reads)


class JoinPlanner:
    """Sorts a join's conditions into those of one side, the keys, the bounds in time and the rest.

    A row that fails a condition of its own side must still come out of an outer join. So its key
    becomes NULL, which matches nothing.
    """

    def __init__(
        self, node: Node, left: Relation, right: Relation, how: str, context: Context
    ) -> None:
        self._node, self._sides, self._how, self._context = node, [left, right], how, context
        self._text = shown(node).lstrip(", ")
        self._own: tuple[list[Term], list[Term]] = [], []
        self._pairs: list[Comparison] = []
        self._rest: list[Term] = []

    def join(self, conditions: Sequence[Term]) -> Relation:
        self._sort(conditions)
        are_plain = all(side.key is None for side in self._sides)
        within = self._within() if are_plain else None
        if self._rest and self._how != "inner":
            raise Refused(
                self._node,
                "An outer join can compare its sides only by equal keys, and by a range of their "
                "event times. Put the other condition in WHERE, or use an inner join.",
            )
        if not self._pairs and not within and all(side.key != () for side in self._sides):
            raise Refused(
                self._node,
                "This join would compare every row with every other, for ever. Give it an equality "
                "between its sides, such as ON a.id = b.id, or a range of their event times.",
            )
        on, key = self._keys(), None
        if not are_plain or (self._how != "inner" and not within):
            key = self._as_tables(on)
        joined = Joined(tuple(self._sides), self._text, on, self._how, "join", within, key)
        return filtered(joined, self._rest, self._text)

    def enrich(self, conditions: Sequence[Term], kind: Kind, time: Term | None) -> Relation:
        """Plans an as-of join or a lookup. `time` is that of FOR SYSTEM_TIME AS OF."""
        left, right = self._sides
        if self._how not in ("inner", "left") or left.key is not None:
            raise Refused(
                self._node,
                "This join adds to the rows of a plain stream, so it must be an inner or a left "
                "one, and the rows of its left side must not change.",
            )
        self._sort(conditions)
        if kind == "asof" and time is None:
            self._take_asof_condition()
        elif time is not None and not self._is_event_time(left, time):
            raise self._context.untimely(self._node, "FOR SYSTEM_TIME AS OF", time)
        if self._how == "inner":
            self._rest, self._own = [*self._own[1], *self._rest], (self._own[0], [])
        elif self._rest or self._own[1]:
            raise Refused(
                self._node,
                "This join can have only equal keys in ON, and conditions on its left side. Filter "
                "the right side in a subquery, or the result in WHERE.",
            )
        on = self._keys()
        if right.key is not None and set(right.key) != set(on.values()):
            raise Refused(
                self._node,
                f"This join finds a table's row by its key, {', '.join(right.key)}. Compare just "
                "those columns, as they are.",
            )
        joined = Joined(tuple(self._sides), self._text, on, self._how, kind)
        return filtered(joined, self._rest, self._text)

    def _sort(self, conditions: Sequence[Term]) -> None:
        for one in conditions:
            sides = [at for at in (0, 1) if reads_only(one, self._sides[at])]
            across = self._across(one)
            if sides and (self._how != "inner" or not one.is_risky):
                self._own[sides[0]].append(one)
            elif across and across[0] == "=" and across[1].family not in terms.NESTED:
                self._pairs.append(across)
            else:
                self._rest.append(one)

    def _across(self, condition: Term) -> Comparison | None:
        """Returns a condition as a comparison of the two sides, if it is one."""
        if condition.comparison and all(term.reads for term in condition.comparison[1:]):
            (operator, one, other), (left, right) = condition.comparison, self._sides
            if reads_only(one, left) and reads_only(other, right):
                return operator, one, other
            if reads_only(one, right) and reads_only(other, left):
                return operations.MIRRORED[operator], other, one
        return None

    def _within(self) -> tuple[int, int] | None:
        """Returns the bounds that the conditions put on the right's time minus the left's."""
        low, high, enforced = -math.inf, math.inf, []
        for condition, across in [
            *((None, pair) for pair in self._pairs),
            *((one, self._across(one)) for one in self._rest),
        ]:
            if across and (ends := self._ends(*across)):
                low, high = max(low, ends[0]), min(high, ends[1])
                enforced += [condition] * ends[2]
        if math.isinf(low) or math.isinf(high):
            return None
        self._rest = [one for one in self._rest if one not in enforced]
        if low > high:
            self._own[0].append(terms.FALSE)
        return int(low), int(max(low, high))

    def _ends(self, operator: str, one: Term, other: Term) -> tuple[float, float, bool] | None:
        """Returns the bounds of one comparison, and whether they are all that it says."""
        left, right = self._sides[0].time_of(one), self._sides[1].time_of(other)
        if left is None or right is None or left.unit != right.unit:
            return None
        is_rounded = one.family is not datetime and (one.family is not int or left.unit == "ns")
        margin = -2 if is_rounded else len(operator) == 1 and operator != "="
        low = left.low - right.high + margin if operator[0] != ">" else -math.inf
        high = left.high - right.low - margin if operator[0] != "<" else math.inf
        return low, high, left.is_exact and right.is_exact and not is_rounded

    def _is_event_time(self, side: Relation, term: Term) -> bool:
        return (fact := side.time_of(term)) is not None and fact.low == fact.high == 0

    def _take_asof_condition(self) -> None:
        ranges = [(one, across) for one in self._rest if (across := self._across(one))]
        if len(self._rest) != 1 or not ranges or ranges[0][1][0] != ">=":
            raise Refused(
                self._node,
                "Besides equal keys, ASOF JOIN takes just one condition on both sides, written "
                "like left.time >= right.time.",
            )
        pairs = list(zip(self._sides, ranges[0][1][1:], strict=True))
        facts = [side.time_of(term) for side, term in pairs]
        for fact, (_, term) in zip(facts, pairs, strict=True):
            if not fact or not fact.is_exact or fact[:3] != (facts[0] or fact)[:3]:
                raise self._context.untimely(self._node, "Each side of ASOF JOIN", term)
        self._rest = []

    def _keys(self) -> dict[str, str]:
        """Gives each side its key's columns, and applies its own conditions."""
        pairs = {(one.text, other.text): (one, other) for _, one, other in self._pairs}
        columns = []
        for at, keys in enumerate(zip(*pairs.values() or [(terms.TRUE, terms.TRUE)], strict=True)):
            side, own, given = self._sides[at], self._own[at], list(keys)
            if own and self._how in (_SIDES[at], "outer"):
                given[0] = operations.only_if(operations.all_of(own), given[0])
            elif own:
                side = filtered(side, own, self._text)
            side, names = self._context.projected(side, given, self._text, "key")
            for place, name in enumerate(names):  # each key needs a field of its own
                if name in names[:place]:
                    names[place] = self._context.name(name)
                    side = Projected(
                        (side,), "", {names[place]: terms.column(name, side.types[name])}
                    )
            self._sides[at] = side
            columns.append(names)
        return dict(zip(*columns, strict=True))

    def _as_tables(self, on: dict[str, str]) -> tuple[str, ...]:
        """Gives each side a key, and returns that of the result."""
        left, right = self._sides
        if self._how == "outer" and left.key is not None and right.key is not None:
            # Or a row whose key is NULL could not be told from the other side's missing one.
            marker = {self._context.name("is_left"): terms.TRUE}
            left = Projected((left,), "", marker, extends_key=True)
        left, right = self._sides = [
            Identified((side,), "", self._context.name("row")) if side.key is None else side
            for side in (left, right)
        ]
        sides = Sides(list(left.types), list(right.types), on, "", ([], []))
        return tuple(result_key(sides, left.key or (), right.key or (), self._how))
