"""An aggregate in two halves: a chain that ends in the first, and the merging in the second."""

import copy
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from ..core.errors import blame
from ..core.graph import DEFAULT
from ..core.times import watermark_micros
from ..core.tuples import Tuple, derive, slot_name
from .chains import Chain, Passing
from .feeds import IMMUTABLE, tally_all
from .folds import key_reader
from .keyed import LATE
from .partials import MAX_PARTIALS, Partials, Splittable
from .stages import Stage


class Counting(Passing):
    """For counting the rows of each value, a whole list at a time."""

    def __init__(self, stage: Stage, combiner: "Combiner") -> None:
        super().__init__(stage, combiner.take)
        self._partials = combiner.partials

    def send_bare(self, values: Iterable[Any], parent: Tuple) -> None:
        if type(values) is not list:
            return super().send_bare(values, parent)
        counts = self._partials.counts
        try:
            tally_all(counts, values)
        except TypeError:  # the run ends, and the slow way names the value
            return super().send_bare(values, parent)
        self.passed += len(values)
        for tap in self.taps:
            for value in values:
                if not tap.open:
                    break
                tap.offer((value,))
        return self._partials.flush() if len(counts) >= MAX_PARTIALS else None


class Combiner(Chain):
    def __init__(self, stages: Sequence[Stage], partials: Partials) -> None:
        super().__init__(stages)
        self.partials = partials
        self.outputs = {DEFAULT: partials.fields, LATE: stages[-1].outputs}

    def open(self) -> None:
        self.partials.open(self.emit, lambda tup: self.emit(tup, stream=LATE))
        last = self.stages[-1]
        self._join(Counting(last, self) if self.partials.only_counts else Passing(last, self.take))

    def take(self, tup: Tuple) -> None:
        try:
            if self.partials.keeps_values and not IMMUTABLE.issuperset(map(type, tup)):
                tup = derive(type(tup), copy.deepcopy(list(tup)), tup)  # as an emit would capture
            self.partials.feed.process(tup)
        except Exception as error:
            blame(error, self.partials.name, tup)
            raise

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

    def __call__(self, tup: Tuple) -> None:
        if tup._input == LATE:
            return self._whole.turn_away(tup)
        pane, *partial = self._rest(tup)
        return self._whole.merge(self._key_of(tup), pane, partial)


def second_half(whole: Splittable, partials: Partials) -> Splittable:
    """Its state is the same as the whole's, so a plan may change between runs."""
    half = copy.copy(whole)
    half.merges = _Merging(half, partials)
    return half
