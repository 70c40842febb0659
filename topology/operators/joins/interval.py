"""The interval join."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Mapping, Sequence
from datetime import timedelta
from operator import itemgetter
from typing import Any, Literal, get_args

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import END_OF_TIME, Duration, offset, span, to_datetime
from rainband.topology.core.tuples import Tuple

from ..base import LATE, Operator
from ..folds import key_reader
from ..layouts import Changed, Layout, match_fields

How = Literal["inner", "left", "right", "outer"]
On = str | Sequence[str] | Mapping[str, str]
Within = Duration | tuple[Duration, Duration]

SIDES = ("left", "right")
_time = itemgetter(0)


def pairs(on: On, left: Sequence[str], right: Sequence[str]) -> dict[str, str]:
    """Maps each key field of the left side to that of the right, or raises `TopologyError`."""
    names = [on] if isinstance(on, str) else on
    if not names or not isinstance(names, (list, tuple, Mapping)):
        raise TopologyError(f"on must be a field, a list, or a dict of left to right, not {on!r}.")
    found = dict(names) if isinstance(names, Mapping) else {name: name for name in names}
    for side, wanted, fields in zip(SIDES, (found, found.values()), (left, right), strict=True):
        for name in wanted:
            if name not in fields:
                hint = checks.choices(name, fields)
                raise TopologyError(f"The {side} side of the join has no field {name!r}. {hint}")
    return found


def _interval(within: Within) -> tuple[int, int]:
    if not isinstance(within, (tuple, list)):
        return -span("within", within, zero=True), span("within", within, zero=True)
    bounds = [offset("within", bound) for bound in within]
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise TopologyError(f"within must be (low, high), with low first, not {within!r}.")
    return bounds[0], bounds[1]


class Join(Operator):
    """Joins the tuples of two streams that have equal keys and are near in time.

    Its state maps a key to [the left rows, the right rows, when the key's timer is due]. A row is
    [time, values, whether it has matched]. Rows are kept in order of time, until no tuple that
    could match them can still arrive.
    """

    paces_sources = True

    def __init__(
        self,
        left: Sequence[str],
        right: Sequence[str],
        on: Mapping[str, str],
        within: Within,
        how: How,
        suffix: str,
        timed: bool,
        sources: tuple[list[str], list[str]],
    ) -> None:
        """`sources` names each side's spouts, by which a later run tells the sides apart."""
        if how not in get_args(How):
            raise TopologyError(f"how must be one of {get_args(How)}, not {how!r}.")
        low, high = _interval(within)
        layout = {"kind": "a join", "sides": (tuple(left), tuple(right)), "sources": sources}
        settings = {"on": sorted(on.items()), "within": (low, high), "how": how, "timed": timed}
        super().__init__(timed, layout | settings)
        self._reach = (low, high), (-high, -low)  # for each side, the offsets that it matches
        self._keeps = how in ("left", "outer"), how in ("right", "outer")
        # An unmatched row is emitted with its own time, but only once no match can arrive.
        waits = [wait for wait, keeps in zip((high, -low), self._keeps, strict=True) if keeps]
        self.watermark_delay = timedelta(microseconds=max([0, *waits]))
        self._key_readers = key_reader(left, list(on)), key_reader(right, list(on.values()))
        self._compound = len(on) > 1
        # As with SQL's USING, a key that has one name on both sides comes once.
        shared = {name for name, other in on.items() if name == other}
        self._from_right = [index for index, name in enumerate(right) if name not in shared]
        self._left_from_right = [right.index(name) if name in shared else None for name in left]
        renamed = [f"{name}{suffix}" if name in left else name for name in right]
        outputs = [*left, *(renamed[index] for index in self._from_right)]
        if len(set(outputs)) < len(outputs):
            raise TopologyError(f"The join would have the fields {outputs}. Give another suffix=.")
        self.outputs = {DEFAULT: outputs, LATE: ["side", "record"]}

    def adapt(self, saved: Layout) -> None:
        sources = self.layout["sources"]
        if sources[0] != sources[1] and saved.get("sources") == sources[::-1]:
            raise Changed("its left and right sides have changed places")
        for side, (old, new) in enumerate(zip(saved["sides"], self.layout["sides"], strict=True)):
            if old != new:
                rearranged = match_fields(f"its {SIDES[side]} side", old, new)
                for kept in self.state.values():
                    for row in kept[side]:
                        row[1] = rearranged(row[1])

    def process(self, tup: Tuple) -> None:
        side, micros = SIDES.index(tup._input), self.time_of(tup)
        if self.timed and (tup._late or micros < self.watermark):
            return self.turn_away([tup._input, tup._asdict()])
        key, values = self._key_readers[side](tup), tuple(tup)
        if key is None or (self._compound and any(part is None for part in key)):
            return self._emit_alone(side, values, micros)
        low, high = self._reach[side]
        due = micros + high + 1
        kept = self.state.get(key) or [[], [], END_OF_TIME]
        if due < kept[2]:
            self.wake(key, due)
            kept[2], self.state[key] = due, kept
        others = kept[1 - side]
        first = bisect_left(others, micros + low, key=_time)
        matches = others[first : bisect_right(others, micros + high, key=_time)]
        for other in matches:
            other[2] = True
            left, right = (other[1], values) if side else (values, other[1])
            self._emit(left, [right[i] for i in self._from_right], max(micros, other[0]))
        return insort(kept[side], [micros, values, bool(matches)], key=_time)

    def on_timer(self, key: Any, at: Any, name: str) -> None:
        self._expire(key, self.reached(at))

    def finish(self) -> None:
        for key in list(self.state):
            self._expire(key, END_OF_TIME)

    def _expire(self, key: Any, reached: int) -> None:
        kept = self.state[key]
        kept[2] = END_OF_TIME
        for side, (_, high) in enumerate(self._reach):
            rows = kept[side]
            over = bisect_left(rows, reached - high, key=_time)
            for micros, values, matched in rows[:over]:
                if not matched:
                    self._emit_alone(side, values, micros)
            del rows[:over]
            if rows:
                kept[2] = min(kept[2], rows[0][0] + high + 1)
        if kept[2] == END_OF_TIME:
            del self.state[key]
        else:
            self.wake(key, kept[2])

    def _emit_alone(self, side: int, values: tuple[Any, ...], micros: int) -> None:
        if self._keeps[side] and side == 0:
            self._emit(values, [None] * len(self._from_right), micros)
        elif self._keeps[side]:
            left = [None if index is None else values[index] for index in self._left_from_right]
            self._emit(left, [values[index] for index in self._from_right], micros)

    def _emit(self, left: Sequence[Any], right: Sequence[Any], micros: int) -> None:
        self.emit_or_reject([*left, *right], to_datetime(micros) if self.timed else None)
