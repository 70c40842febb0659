"""The second half of an aggregate, which merges the partial results that the first half sends."""

import copy
from collections.abc import Callable
from operator import attrgetter
from typing import TypeVar

from rainband.topology.core.tuples import Tuple, slot_name

from ..base import Grouped
from ..keys import key_reader
from ..totals import Totals
from ..windows.grid import GridWindows
from ..windows.revised_sessions import RevisedSessions
from .merges import Merges, PaneMerges, SessionMerges, TotalMerges

WHOLE_ROWS = "rows"  # the key of the input whose tuples the first half has left as they were

G = TypeVar("G", bound=Grouped)


def partial_fields(whole: Grouped) -> tuple[str, ...]:
    """Returns the fields of a partial result: the key, the pane and the accumulators."""
    pane = "_" + max([*whole.keys, *whole.fold.outputs], key=len)  # a name that no field has
    return (*whole.keys, pane, *whole.fold.outputs)


def partial_form(whole: Grouped) -> str:
    """Describes the partial results, so that saved ones resume only into the same aggregate."""
    return repr([whole.layout["window"], *whole.layout["aggregates"]])


def second_half(whole: G, *, takes_rows: bool = False) -> G:
    """Returns a copy of an aggregate that reads partial results, and with `takes_rows` tuples too.

    Its state is laid out as the whole aggregate's, so the plan may change between runs.
    """
    half = copy.copy(whole)
    half.make_merger = _Merger(half, takes_rows).make_handler
    return half


class _Merger:
    def __init__(self, whole: Grouped, takes_rows: bool) -> None:
        self._whole, self._takes_rows = whole, takes_rows
        self._key_of = key_reader(whole.keys, whole.keys)
        rest = range(len(whole.keys), len(partial_fields(whole)))
        self._rest = attrgetter(*[slot_name(index) for index in rest])

    def make_handler(self) -> Callable[[Tuple], object]:
        whole = self._whole
        others = whole.make_row_handler() if self._takes_rows else whole.turn_away
        return _merges_for(whole)(whole, self._key_of, self._merge, others).process

    def _merge(self, tup: Tuple) -> None:
        pane, *partial = self._rest(tup)
        self._whole.merge(self._key_of(tup), pane, partial)


def _merges_for(whole: Grouped) -> type[Merges]:
    if isinstance(whole, Totals) and not whole.every:
        return TotalMerges
    if isinstance(whole, RevisedSessions) and not whole.every:
        return SessionMerges
    return PaneMerges if isinstance(whole, GridWindows) else Merges
