"""The compiled paths of `distinct` and `rolling`, which run for each tuple."""

from collections.abc import Callable
from typing import Any

from rainband.topology.components.containers.schedule import Schedule
from rainband.topology.core import times, tuples
from rainband.topology.core.errors import RECORD_ERRORS, EmitError, as_exception
from rainband.topology.core.tuples import Tuple

from ..keys import KeyReader
from ..removal.bags import Bags

NO_TIME = times.NO_TIME
ACCS, FRAME, COUNT = 1, 2, 3  # the places in a key's state, after its held tuples


class Firsts:
    """Emits the first tuple of each key, and with `within` the first after that long."""

    def __init__(self, bolt: Any, key: KeyReader, within: int | None, expiry: Schedule) -> None:
        self._state, self._emit, self._time_of = bolt.state, bolt.emit, bolt.time_of
        self._key, self._within, self._expiry = key, within or 0, expiry
        self._timed = bolt.timed

    def process(self, tup: Tuple) -> None:
        key, now = self._key.read(tup), 0
        if self._within:
            is_known = self._timed and tup._micros != NO_TIME
            now = tup._micros + tup._lateness if is_known else self._time_of(tup)
        first = self._state.get(key)
        if first is not None:
            since = first
            if not self._within or now < since + self._within:
                return
        self._emit(tup)
        self._state[key] = first = now
        if self._within:
            self._expiry.add(first, key)

    def forget(self, now: int) -> None:
        while due := self._expiry.due(now - self._within + 1):
            for item in due:
                if self._state.get(item[2]) == item[0]:
                    del self._state[item[2]]


class Frames:
    """Slides each key's frame along its tuples, and emits each with the frame's aggregates.

    A frame is a flat deque: for each tuple its time, and then what each aggregate reads. It holds
    no list of its own for a tuple, which the garbage collector and each checkpoint would visit.
    With no `rows` and no `within`, which are then -1, `fold` takes the tuples and none is kept.
    """

    def __init__(
        self,
        bolt: Any,
        key: KeyReader,
        bags: Bags,
        fold: Any,
        rows: int,
        within: int,
        begin: Callable[[], list[Any]],
    ) -> None:
        self._bolt, self._state, self._emit, self._timed = bolt, bolt.state, bolt.emit, bolt.timed
        self._key, self._bags, self._rows, self._within = key, bags, rows, within
        self._fold = fold if rows < 0 and within < 0 else None
        self._begin, self._width = begin, 1 + len(fold.outputs)
        self._held: Schedule = bolt.held
        self.expiry: Schedule = bolt.make_schedule()  # has each key whose frame has a tuple, once
        self.watermark = NO_TIME
        self.has_peers = False  # whether the tuples of one moment are in each other's frames

    def process(self, tup: Tuple) -> None:
        if self._timed and (
            tup._micros == NO_TIME or tup._micros < self.watermark or tup._lateness
        ):
            self._bolt.time_of(tup)
            self._bolt.turn_away(tup)
            return
        key = self._key.read(tup)
        kept = self._state.get(key)
        if kept is None:
            kept = self._state[key] = self._begin()
        if self._timed:
            held = kept[0]
            held[self._held.add(tup._micros, key)] = tup
        else:
            self._add(key, kept, tup)
            self._emit(tuples.values_of(tup) + self._results(kept))

    def release(self) -> None:
        """Emits the tuples that the watermark has passed."""
        while due := self._held.due(self.watermark):
            # As in SQL's RANGE, the tuples of one moment all count for each other.
            while self.has_peers and (rest := self._held.due(due[-1][0] + 1)):
                due += rest
            start = 0
            while start < len(due):
                end = start + 1
                while self.has_peers and end < len(due) and due[end][0] == due[start][0]:
                    end += 1
                for index in range(start, end):
                    item = due[index]
                    kept = self._state[item[2]]
                    self._take(item, kept)
                for index in range(start, end):
                    item = due[index]
                    self._send(item, kept if end == start + 1 else self._state.get(item[2]))
                start = end

    def _take(self, item: tuple[Any, ...], kept: list[Any]) -> None:
        held = kept[0]
        try:
            self._add(item[2], kept, held[item[1]])
        except RECORD_ERRORS as error:
            self._bolt.reject(held.pop(item[1])._asdict(), as_exception(error))
            if not held and not kept[COUNT]:
                del self._state[item[2]]

    def _send(self, item: tuple[Any, ...], kept: list[Any] | None) -> None:
        if kept is None:
            return
        held = kept[0]
        tup = held.pop(item[1], None)
        if tup is None:
            return
        try:
            values = tuples.values_of(tup) + self._results(kept)
        except RECORD_ERRORS as error:
            self._bolt.reject(tup._asdict(), as_exception(error))
            return
        try:
            self._emit(values, time=tup)
        except EmitError as error:
            self._bolt.reject_result(values, error)

    def _add(self, key: Any, kept: list[Any], tup: Tuple) -> None:
        count = kept[COUNT]
        if self._fold is not None:
            self._fold.add(kept[ACCS], tup)
            kept[COUNT] = count + 1
            return
        frame, values = kept[FRAME], self._bags.read(tup)
        self._bags.add(kept[ACCS], kept[COUNT], values)
        kept[COUNT] = count + 1
        size = len(frame) // self._width + 1
        if size == 1 and self._within >= 0:
            self.expiry.add(tup._micros + self._within, key)
        frame.append(tup._micros if self._within >= 0 else 0)
        frame.extend(values)
        while 0 <= self._rows < size or (
            self._within >= 0 and frame[0] < tup._micros - self._within
        ):
            frame.popleft()
            for index in range(self._width - 1):
                values[index] = frame.popleft()
            self._bags.remove(kept[ACCS], count + 1 - size, values)
            size -= 1

    def _results(self, kept: list[Any]) -> list[Any]:
        if self._fold is None:
            return self._bags.results(kept[ACCS])
        return list(self._fold.rows(kept[ACCS], None, None, None)[0])
