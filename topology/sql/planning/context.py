"""What the planning of one query shares: its streams, its functions and its columns' names."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rainband.topology.arrow.compute.evaluation import Function
from rainband.topology.arrow.compute.operations import NOW
from rainband.topology.operators.base import BOUNDS
from rainband.topology.operators.tables.top import RANK

from ..binding import operations, terms
from ..binding.terms import Term
from ..relations import Filtered, Projected, Relation, Renamed, with_limit
from ..syntax import Node, Refused


class Selection(NamedTuple):
    """A planned SELECT. `outputs` has the name of each result, and its column in the relation."""

    relation: Relation
    outputs: Sequence[tuple[str, str]]


class Untimely(Refused):
    """A part of a query needs a column to be the event time.

    `source` is the table and the field that it comes from, if it is one.
    """

    def __init__(self, node: Node, needs: str, source: tuple[str, str] | None) -> None:
        cure = (
            f"Give its spout event_time={source[1]!r}, or use with_time() on {source[0]}."
            if source
            else "Use a column that is a spout's event_time=, or the bound of a window."
        )
        super().__init__(node, f"{needs} must go by the event time, and this is not that. {cure}")
        self.source = source


@dataclass
class Context:
    streams: Mapping[str, Any]
    functions: Mapping[str, Function]
    sources: dict[str, tuple[str, str]] = field(default_factory=dict)  # by column, as above
    # The operators have these fields of their own.
    _taken: set[str] = field(default_factory=lambda: {*BOUNDS, RANK, NOW})

    def name(self, wanted: str) -> str:
        """Returns a name that no other column of the query has."""
        return spare(wanted, self._taken)

    def untimely(self, node: Node, needs: str, term: Term) -> Untimely:
        return Untimely(node, needs, term.shift and self.sources.get(term.shift.column))

    def projected(
        self, relation: Relation, given: Iterable[Term], text: str, stem: str = "value"
    ) -> tuple[Relation, list[str]]:
        """Returns the relation with a column for each term, and the names of those columns."""
        names: dict[str, str] = {}
        added, found = {}, []
        for term in given:
            if term.column is None and term.text not in names:
                names[term.text] = self.name(stem)
                added[names[term.text]] = terms.storable(term)
            found.append(term.column or names[term.text])
        return Projected((relation,), text, added) if added else relation, found

    def copied(self, selection: Selection) -> Selection:
        """Returns a selection under new names, so that a query can use it twice."""
        new = {name: self.name(name) for name in selection.relation.types}
        self.sources |= {new[name]: self.sources[name] for name in new if name in self.sources}
        relation = Renamed((selection.relation,), "", {name: old for old, name in new.items()})
        return Selection(relation, [(name, new[column]) for name, column in selection.outputs])


def spare(wanted: str, taken: set[str]) -> str:
    """Returns a name that is not taken, and takes it."""
    numbered = (f"{wanted}_{number}" for number in itertools.count(2))
    name = next(one for one in itertools.chain([wanted], numbered) if one not in taken)
    taken.add(name)
    return name


def filtered(relation: Relation, conditions: Sequence[Term], text: str) -> Relation:
    """Returns the rows for which all the conditions hold. A bound on a rank becomes its limit."""
    rest = []
    for condition in conditions:
        column, limit, is_all = _rank_bound(condition)
        limited = with_limit(relation, column, max(limit, 1)) if column else None
        relation = limited or relation
        rest += [] if limited and is_all and limit >= 1 else [condition]
    return Filtered((relation,), text, operations.all_of(rest)) if rest else relation


def _rank_bound(condition: Term) -> tuple[str | None, int, bool]:
    """Returns a column, the most that it may be, and whether that is all the condition says."""
    if condition.comparison:
        operator, left, right = condition.comparison
        is_number = right.is_constant and right.family is int
        if left.column and is_number and operator in ("<", "<=", "="):
            most = right.value() or -math.inf
            most = int(max(most - (operator == "<"), 0))
            return left.column, most, operator != "=" or most == 1
    return None, 0, False
