"""`join_asof`: each tuple with the other side's version at its event time."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import NO_TIME, to_datetime, watermark_micros
from rainband.topology.core.tuples import Tuple, values_of

from ..base import LATE, untimed
from ..layouts import Layout, match_fields
from ..ordered.holding import Holding
from ..ordered.schedule import Schedule
from .sides import Sides

TIMES, PARTS, JOINED = 1, 2, 3


class AsOfJoin(Holding):
    """Holds each left tuple until the right side's watermark has passed its time.

    Its state maps a key to [the held tuples, its versions' times in order, what each version adds
    to a result or None for a delete, the greatest time that has been joined].

    A left tuple may be late by `tolerates`. So a version is dropped once a later one is that far
    behind the watermark, and `shared["floor"]` is the time before which that may have happened.
    """

    paces_sources = True
    awaited_input = "right"
    unbounded_state = "the latest version for each key of the right side"

    def __init__(self, sides: Sides, how: str, allowed_lateness: int | None) -> None:
        layout = {"kind": "an as-of join", "right_fields": sides.right_fields}
        super().__init__(sides.fields[0], True, layout | sides.layout)
        self._sides = sides
        self._missing = sides.right_part(None) if how == "left" else None
        self.tolerates, self.follows_tolerance = allowed_lateness or 0, allowed_lateness is None
        self.outputs = {DEFAULT: sides.outputs, LATE: sides.fields[0]}

    def open(self) -> None:
        super().open()
        self._ready = NO_TIME  # the right side's watermark
        self._floor: int = min(self.shared.get("floor", NO_TIME), self.watermark)  # if reset
        self._unmatched = NO_TIME  # the greatest time that was joined while its key had no state
        self._has_warned = False
        self._pruning = Schedule()
        for key, kept in self.state.items():
            for time, part in zip(kept[TIMES], kept[PARTS], strict=True):
                if part is None or len(kept[TIMES]) > 1:
                    self._pruning.add(time, key)

    def adapt(self, saved: Layout) -> None:
        super().adapt(saved)
        self._sides.converters(saved)
        now = self._sides.right_fields
        rearranged = match_fields("its right side", saved["right_fields"], now)
        for kept in self.state.values():
            kept[PARTS] = [None if old is None else list(rearranged(old)) for old in kept[PARTS]]

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        state, key_of, tolerates = self.state, self._sides.key_readers[0], self.tolerates

        def process(tup: Tuple) -> None:
            micros = tup._micros
            if micros == NO_TIME:
                raise untimed(tup)
            if tup._input == "right":
                return self._add_version(tup, micros)
            if tup._lateness > tolerates or micros < self._floor:
                return self.turn_away(tup)
            key = key_of(tup)
            kept = state.get(key)
            if micros < self._ready:
                return self._join(tup, kept)
            return self.hold(key, kept or state.setdefault(key, [{}, [], [], NO_TIME]), tup)

        return process

    def on_input_watermark(self, time: float) -> None:
        self._ready = watermark_micros(time)
        for _, number, key, kept in self.held.due(self._ready):
            self._join(kept[0].pop(number), kept)
            if not kept[TIMES] and not kept[0]:
                self._forget(key)

    def on_watermark(self, time: float) -> None:
        super().on_watermark(time)
        if time == float("inf"):
            return self.on_input_watermark(time)
        self._floor = self.shared["floor"] = max(self._floor, self.watermark - self.tolerates)
        for key in {key for _, _, key, _ in self._pruning.due(self._floor + 1)}:
            self._prune(key)
        return None

    def _join(self, tup: Tuple, kept: list[Any] | None) -> None:
        micros, part = tup._micros, None
        if kept is None:
            self._unmatched = max(self._unmatched, micros)
        else:
            if place := bisect_right(kept[TIMES], micros):
                part = kept[PARTS][place - 1]
            if micros > kept[JOINED]:
                kept[JOINED] = micros
        if part is None:
            part = self._missing
        if part is not None:
            self.emit_or_reject(values_of(tup) + part, tup)

    def _add_version(self, tup: Tuple, micros: int) -> None:
        key = self._sides.key_readers[1](tup)
        if self._sides.is_null(key):
            return
        kept = self.state.get(key) or self.state.setdefault(key, [{}, [], [], NO_TIME])
        times, part = kept[TIMES], None if tup._deleted else self._sides.right_part(values_of(tup))
        place = bisect_right(times, micros)
        if micros <= (kept[JOINED] if times else max(kept[JOINED], self._unmatched)):
            self._warn_of_old_version(key, micros)
        times.insert(place, micros)
        kept[PARTS].insert(place, part)
        if part is None or len(times) > 1:
            self._pruning.add(times[max(place, 1)] if len(times) > 1 else micros, key)

    def _prune(self, key: Any) -> None:
        if (kept := self.state.get(key)) is None:
            return
        times, parts = kept[TIMES], kept[PARTS]
        passed = bisect_right(times, self._floor)
        over = passed if passed and parts[passed - 1] is None else passed - 1
        if 4 * over >= len(times):  # or a hot key's long lists would be moved for each version
            del times[:over], parts[:over]
        if not times and not kept[0]:
            self._forget(key)

    def _forget(self, key: Any) -> None:
        self._unmatched = max(self._unmatched, self.state.pop(key)[JOINED])

    def _warn_of_old_version(self, key: Any, micros: int) -> None:
        if not self._has_warned:
            self._has_warned = True
            self.log.warning(
                "The version of %r at %s came after later tuples had been joined. It counts from "
                "now on, but those may have lacked it. To have them wait, raise the right side's "
                "lag or idle_after.",
                key,
                to_datetime(micros),
            )
