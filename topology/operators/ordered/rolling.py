"""`rolling`: each tuple with aggregates of it and the tuples before it."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from rainband.topology.core.errors import RECORD_ERRORS, as_exception
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import NO_TIME
from rainband.topology.core.tuples import Tuple, values_of

from .. import layouts
from ..agg import Aggregate
from ..base import LATE, untimed
from ..folds import Accumulators, check_unique, key_reader
from ..layouts import Layout
from ..removal.choice import bags_for, kinds_of
from .holding import Holding
from .schedule import Schedule

ACCS, FRAME, COUNT = 1, 2, 3


class Rolling(Holding):
    """Its state maps a key to [the held tuples, accumulators, the frame, how many it has taken].

    The frame has (time, id, what the aggregates read) for each tuple that still counts. With
    neither `rows` nor `within` no tuple ever leaves, so the frame stays empty.
    """

    def __init__(
        self,
        fields: Sequence[str],
        keys: Sequence[str],
        aggregates: Mapping[str, Aggregate],
        rows: int | None,
        within: int | None,
        timed: bool,
    ) -> None:
        self._fold = Accumulators(fields, aggregates)
        layout = {"kind": "rolling()", "keys": tuple(keys), "frame": (rows, within), "timed": timed}
        super().__init__(fields, timed, layout | self._fold.layout | {"bags": kinds_of(aggregates)})
        self._keys, self._aggregates, self._rows, self._within = keys, aggregates, rows, within
        self._slides = rows is not None or within is not None
        self.outputs = {DEFAULT: check_unique([*fields, *aggregates]), LATE: fields}
        if within is None and keys:
            self.unbounded_state = "a frame for each key" if rows else "the aggregates of each key"
        elif not self._slides and self._fold.grows:
            self.unbounded_state = self._fold.grows

    def open(self) -> None:
        self._bags = bags_for(self.fields, self._aggregates)
        self._start = self._bags.start if self._slides else self._fold.start
        super().open()
        self._expiry = Schedule()  # has each key whose frame has a tuple, once
        for key, kept in self.state.items() if self._within is not None else ():
            if kept[FRAME]:
                self._expiry.add(kept[FRAME][-1][0] + self._within, key, kept)

    def adapt(self, saved: Layout) -> None:
        super().adapt(saved)
        places = layouts.match_bags(saved, self.layout, self.log.warning)
        for kept in self.state.values():
            fresh = zip(places, self._start(), strict=True)
            kept[ACCS] = [new if place is None else kept[ACCS][place] for place, new in fresh]
            kept[FRAME] = deque(
                (time, id, [None if place is None else values[place] for place in places])
                for time, id, values in kept[FRAME]
            )

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        state, key_of = self.state, key_reader(self.fields, self._keys)

        def process(tup: Tuple) -> None:
            if self.timed and (
                tup._micros < self.watermark or tup._lateness or tup._micros == NO_TIME
            ):
                if tup._micros == NO_TIME:
                    raise untimed(tup)
                return self.turn_away(tup)
            key = key_of(tup)
            kept = state.get(key) or state.setdefault(key, [{}, self._start(), deque(), 0])
            if self.timed:
                return self.hold(key, kept, tup)
            self._add(key, kept, tup)
            return self._emit(kept, [tup])

        return process

    def on_watermark(self, time: float) -> None:
        super().on_watermark(time)
        due = self.held.due(self.watermark)
        if self._rows is not None:
            for _, number, key, kept in due:
                self._take(key, kept, [kept[0].pop(number)])
        else:  # as in SQL's RANGE, the tuples of one moment all count for each other
            for _, moment in groupby(due, itemgetter(0)):
                peers: dict[Any, list[Tuple]] = {}
                for _, number, key, kept in moment:
                    peers.setdefault(key, []).append(kept[0].pop(number))
                for key, tuples in peers.items():
                    self._take(key, self.state[key], tuples)
        if self._within is not None:
            self._expire(self._within)

    def _take(self, key: Any, kept: list[Any], tuples: list[Tuple]) -> None:
        added = []
        for tup in tuples:
            try:
                self._add(key, kept, tup)
                added.append(tup)
            except RECORD_ERRORS as error:
                self.reject(tup._asdict(), as_exception(error))
        if added:
            self._emit(kept, added)
        elif not kept[0] and not kept[COUNT]:
            del self.state[key]

    def _add(self, key: Any, kept: list[Any], tup: Tuple) -> None:
        bags, (_, accs, frame, count) = self._bags, kept
        if not self._slides:
            self._fold.add(accs, tup)
        else:
            micros, values = tup._micros, bags.read(tup)
            bags.add(accs, count, values)
            if self._within is not None:
                if not frame:
                    self._expiry.add(micros + self._within, key, kept)
                while frame and frame[0][0] < micros - self._within:
                    bags.remove(accs, *frame.popleft()[1:])
            frame.append((micros, count, values))
            if self._rows is not None and len(frame) > self._rows:
                bags.remove(accs, *frame.popleft()[1:])
        kept[COUNT] = count + 1

    def _emit(self, kept: list[Any], tuples: list[Tuple]) -> None:
        try:
            if self._slides:
                results = self._bags.results(kept[ACCS])
            else:
                (row,) = self._fold.rows(kept[ACCS], None, None, None)
                results = list(row)
        except RECORD_ERRORS as error:
            for tup in tuples:
                self.reject(tup._asdict(), as_exception(error))
        else:
            for tup in tuples:
                self.emit_or_reject(values_of(tup) + results, tup)

    def _expire(self, within: int) -> None:
        for _, _, key, kept in self._expiry.due(self.watermark):
            if (until := kept[FRAME][-1][0] + within) >= self.watermark:
                self._expiry.add(until, key, kept)
            elif kept[0]:
                kept[ACCS:] = self._start(), deque(), 0
            else:
                del self.state[key]
