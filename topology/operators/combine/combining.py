"""An aggregate in two halves: a chain that ends in the first, and the merging in the second."""

import copy
from collections.abc import Callable, Sequence
from operator import attrgetter

from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import watermark_micros
from rainband.topology.core.tuples import Tuple, slot_name

from ..adders import Combining, Feed
from ..base import LATE
from ..chains import Chain, Line, Stage
from ..folds import key_reader
from ..totals import Totals
from .counting import Counting
from .partials import MAX_PARTIALS, Partials, Splittable


def line_into(partials: Partials, stages: Sequence[Stage]) -> Line:
    """`partials` must be open."""
    end = Combining(partials.name, partials.feed, partials.keeps_values)
    if not (stages and partials.only_counts):
        return Line(end, []).after(stages)
    last = stages[-1]
    link = Counting(last.name, last.outputs, end, partials.tallies, MAX_PARTIALS, partials.flush)
    return Line(last.bind(link), [link]).after(stages[:-1])


class Combiner(Chain):
    def __init__(self, stages: Sequence[Stage], partials: Partials) -> None:
        super().__init__(stages)
        self.partials = partials
        self.outputs = {DEFAULT: partials.fields, LATE: stages[-1].outputs}

    def open(self) -> None:
        self.partials.open(self.emit, lambda tup: self.emit(tup, stream=LATE))
        self._use(line_into(self.partials, self.stages))

    def on_watermark(self, time: float) -> None:
        self.partials.advance(watermark_micros(time))

    def flush(self) -> None:
        self.partials.flush()

    def on_tick(self) -> None:
        self.partials.flush()


class _Merging:
    def __init__(self, whole: Splittable, partials: Partials) -> None:
        self._whole = whole
        self._key_of = key_reader(partials.keys, partials.keys)
        rest = range(len(partials.keys), len(partials.fields))
        self._rest = attrgetter(*[slot_name(index) for index in rest])

    def taker(self) -> Callable[[Tuple], None]:
        """Asked once the state is restored."""
        whole, keys = self._whole, len(self._whole.keys)
        if not isinstance(whole, Totals) or whole.every or not whole.fold.numeric:
            return self._merge
        state, merger = whole.state, whole.fold.merger(keys + 1)
        return Feed(state, self._key_of, 0 if keys == 1 else -1, 0, merger, self._merge).process

    def _merge(self, tup: Tuple) -> None:
        if tup._input == LATE:
            return self._whole.turn_away(tup)
        pane, *partial = self._rest(tup)
        return self._whole.merge(self._key_of(tup), pane, partial)


def second_half(whole: Splittable, partials: Partials) -> Splittable:
    """Its state is the same as the whole's, so a plan may change between runs."""
    half = copy.copy(whole)
    half.merges = _Merging(half, partials).taker
    return half
