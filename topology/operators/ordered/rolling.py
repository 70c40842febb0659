"""`rolling`: each tuple with aggregates of it and the tuples before it."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.tuples import Tuple

from .. import layouts
from ..agg import Aggregate
from ..base import LATE
from ..folds import Accumulators, check_unique
from ..keys import key_reader
from ..layouts import Layout
from ..removal.choice import bags_for, kinds_of
from .holding import Holding
from .paths import Frames

ACCS, FRAME = 1, 2


class Rolling(Holding):
    """Its state maps a key to [the held tuples, accumulators, the frame, how many it has taken].

    `Frames` describes the frame. A tuple's id in the bags is the count before it was taken.
    """

    def __init__(
        self,
        fields: Sequence[str],
        keys: Sequence[str],
        aggregates: Mapping[str, Aggregate],
        rows: float | None,
        within: int | None,
        timed: bool,
    ) -> None:
        self._fold = Accumulators(fields, aggregates)
        layout = {"kind": "rolling()", "keys": tuple(keys), "frame": (rows, within), "timed": timed}
        super().__init__(fields, timed, layout | self._fold.layout | {"bags": kinds_of(aggregates)})
        self._has_peers, rows = rows is None, None if rows in (None, math.inf) else int(rows or 0)
        self._keys, self._aggregates, self._rows, self._within = keys, aggregates, rows, within
        self._slides = rows is not None or within is not None
        self.outputs = {DEFAULT: check_unique([*fields, *aggregates]), LATE: fields}
        if within is None and keys:
            self.unbounded_state = "a frame for each key" if rows else "the aggregates of each key"
        elif not self._slides and self._fold.grows:
            self.unbounded_state = self._fold.grows

    def open(self) -> None:
        bags = bags_for(self.fields, self._aggregates)
        self._start = bags.start if self._slides else self._fold.start
        super().open()
        bounds = [-1 if bound is None else bound for bound in (self._rows, self._within)]
        key = key_reader(self.fields, self._keys)
        self._frames = Frames(self, key, bags, self._fold, bounds[0], bounds[1], self._begin)
        self._frames.watermark, self._frames.has_peers = self.watermark, self._has_peers
        for key, kept in self.state.items() if self._within is not None else ():
            if kept[FRAME]:
                self._frames.expiry.add(self._expires(kept), key)

    def adapt(self, saved: Layout) -> None:
        super().adapt(saved)
        places = layouts.match_bags(saved, self.layout, self.log.warning)
        width = 1 + len(saved["aggregates"])
        for kept in self.state.values():
            fresh = zip(places, self._start(), strict=True)
            kept[ACCS] = [new if place is None else kept[ACCS][place] for place, new in fresh]
            old, kept[FRAME] = kept[FRAME], deque()
            for time, *values in zip(*[iter(old)] * width, strict=True):
                kept[FRAME] += time, *[None if at is None else values[at] for at in places]

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        return self._frames.process

    def on_watermark(self, time: float) -> None:
        super().on_watermark(time)
        self._frames.watermark = self.watermark
        self._frames.release()
        while due := self._frames.expiry.due(self.watermark):
            for _, _, key in due:
                self._expire(key)

    def _expire(self, key: Any) -> None:
        kept = self.state[key]
        if (until := self._expires(kept)) >= self.watermark:
            self._frames.expiry.add(until, key)
        elif kept[0]:
            kept[ACCS:] = self._begin()[ACCS:]
        else:
            del self.state[key]

    def _begin(self) -> list[Any]:
        return [{}, self._start(), deque(), 0]

    def _expires(self, kept: list[Any]) -> int:
        """Returns the last time whose frame has the key's latest tuple."""
        return int(kept[FRAME][-1 - len(self._aggregates)] + self._within)
