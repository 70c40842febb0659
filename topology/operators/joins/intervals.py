"""The compiled path of the interval join."""

from typing import Any

from rainband.topology.components.containers.schedule import Schedule
from rainband.topology.core import raw, times, tuples
from rainband.topology.core.binary.rows import RowWriter, unpacked
from rainband.topology.core.errors import EmitError
from rainband.topology.core.tuples import Tuple

NO_TIME, END_OF_TIME = times.NO_TIME, times.END_OF_TIME
DUE = 2  # the place in a key's state, after each side's rows
RECENT = 256  # rows
IN_UTC = 2  # as `raw.new_time` has it


class Intervals:
    """`low` and `high` bound the right's time minus the left's.

    In event time, `expiry` has each key at the time when its first row can go. It also has earlier
    such times, which are passed over. By the clock the bolt's timers do that job. A row is packed
    until it matches.
    """

    def __init__(self, bolt: Any, sides: Any, low: int, high: int, keeps: Any) -> None:
        self._bolt, self._state, self._emit, self._sides = bolt, bolt.state, bolt.emit, sides
        self._left_key, self._right_key = sides.key_readers
        self._from_right: list[int] = sides.from_right
        self._timed, self._writer = bolt.timed, RowWriter()
        self._low, self._high = low, high
        self._keeps_left, self._keeps_right = keeps
        self.expiry: Schedule = bolt.make_schedule()
        self.watermark = NO_TIME

    def process(self, tup: Tuple) -> None:
        is_left, micros = tup._input == "left", tup._micros
        if not self._timed or micros == NO_TIME:
            micros = self._bolt.time_of(tup)
        elif self.is_late(tup):
            self._bolt.turn_away([tup._input, tup._asdict()])
            return
        key = self._left_key.read(tup) if is_left else self._right_key.read(tup)
        if self._left_key.is_null(key):
            self._emit_alone(is_left, tuples.row_of(tup), micros)
            return
        low, high = (self._low, self._high) if is_left else (-self._high, -self._low)
        kept = self._kept_until(key, micros + high + 1)
        others, values = kept[is_left], None
        for place in range(count_before(others, micros + low, 0), len(others)):
            other = others[place]
            time = other[0]
            if time > micros + high:
                break
            values = values or tuples.row_of(tup)
            other[1], other[2] = unpacked(other[1]), True
            time = time if time > micros else micros
            self._emit_pair(values if is_left else other[1], other[1] if is_left else values, time)
        row = [micros, values or self._writer.packed(tup), values is not None]
        _insert(kept[not is_left], raw.untracked(row), micros)

    def is_late(self, tup: Tuple) -> bool:
        return tup._lateness != 0 or tup._micros < self.watermark

    def keep(self, is_left: bool, key: Any, micros: int, values: Any) -> None:
        """Keeps a row of an inner join, whose pairs so far have been emitted."""
        kept = self._kept_until(key, micros + (self._high if is_left else -self._low) + 1)
        _insert(kept[not is_left], raw.untracked([micros, values, False]), micros)

    def _kept_until(self, key: Any, expires: int) -> list[Any]:
        """Returns a key's state, for a row that can go at that time."""
        kept: list[Any] = self._state.get(key)
        if kept is None:
            kept = raw.untracked([raw.untracked([]), raw.untracked([]), END_OF_TIME])
            self._state[key] = kept
        due: int = kept[DUE]
        if expires < due:
            self._wake(key, kept, expires)
        return kept

    def expire_due(self) -> None:
        """Frees the rows that the watermark has passed."""
        while due := self.expiry.due(self.watermark + 1):
            for item in due:
                kept = self._state.get(item[2])
                if kept is not None and kept[DUE] == item[0]:
                    self.expire(item[2], kept, self.watermark)

    def expire(self, key: Any, kept: list[Any], reached: int) -> None:
        due = END_OF_TIME
        for side in range(2):
            rows, high = kept[side], -self._low if side else self._high
            over = len(rows) if reached == END_OF_TIME else count_before(rows, reached - high, 0)
            if over and (self._keeps_right if side else self._keeps_left):
                for row in rows[:over]:
                    if not row[2]:
                        self._emit_alone(not side, unpacked(row[1]), row[0])
            if over < len(rows):
                first = rows[over][0]
                due = first + high + 1 if first + high + 1 < due else due
            if over:
                del rows[:over]
        if due == END_OF_TIME:
            del self._state[key]
        else:
            self._wake(key, kept, due)

    def _wake(self, key: Any, kept: list[Any], due: int) -> None:
        kept[DUE] = due
        if self._timed:
            self.expiry.add(due, key)
        else:
            self._bolt.wake(key, due)

    def _emit_pair(self, left: Any, right: Any, micros: int) -> None:
        values = list(left)
        for index in self._from_right:
            values.append(right[index])
        self._send(values, micros)

    def _emit_alone(self, is_left: bool, row: Any, micros: int) -> None:
        if self._keeps_left if is_left else self._keeps_right:
            self._send(self._sides.joined(*((row, None) if is_left else (None, row))), micros)

    def _send(self, values: list[Any], micros: int) -> None:
        try:
            self._emit(values, time=raw.new_time(micros, IN_UTC) if self._timed else None)
        except EmitError as error:
            self._bolt.reject_result(values, error)


def count_before(rows: Any, micros: int, low: int) -> int:
    """Returns how many rows are earlier than a time. It is at least `low`."""
    high = len(rows)
    while low < high:
        middle = (low + high) >> 1
        time = rows[middle][0]
        if time < micros:
            low = middle + 1
        else:
            high = middle
    return low


def _insert(rows: Any, row: list[Any], micros: int) -> None:
    size = len(rows)
    if not size or rows[size - 1][0] <= micros:
        rows.append(row)
        return
    recent = size - RECENT if size > RECENT else 0  # a search of them all would load many pages
    start = recent if recent and rows[recent][0] <= micros else 0
    rows.insert(count_before(rows, micros + 1, start), row)
