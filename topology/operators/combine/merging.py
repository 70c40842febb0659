"""The second half of an aggregate, which merges the partial results that `Partials` sends."""

import copy
from collections.abc import Callable
from operator import attrgetter

from rainband.topology.core.tuples import Tuple, slot_name

from ..adders import Feed
from ..base import LATE
from ..keys import key_reader
from ..totals import Totals
from .partials import Partials, Splittable


def second_half(whole: Splittable, partials: Partials) -> Splittable:
    """Returns a copy of an aggregate that reads partial results instead of tuples.

    Its state is laid out as the whole aggregate's, so the plan may change between runs.
    """
    half = copy.copy(whole)
    half.make_merger = _Merger(half, partials).make_handler
    return half


class _Merger:
    def __init__(self, whole: Splittable, partials: Partials) -> None:
        self._whole = whole
        self._key_of = key_reader(partials.keys, partials.keys)
        rest = range(len(partials.keys), len(partials.fields))
        self._rest = attrgetter(*[slot_name(index) for index in rest])

    def make_handler(self) -> Callable[[Tuple], None]:
        whole, keys = self._whole, len(self._whole.keys)
        if not isinstance(whole, Totals) or whole.every or not whole.fold.numeric:
            return self._merge
        state, merger = whole.state, whole.fold.merger(keys + 1)
        return Feed(state, self._key_of, 0 if keys == 1 else -1, None, merger, self._merge).process

    def _merge(self, tup: Tuple) -> None:
        if tup._input == LATE:
            return self._whole.turn_away(tup)
        pane, *partial = self._rest(tup)
        return self._whole.merge(self._key_of(tup), pane, partial)
