"""`join_asof`: each tuple with the other side's version at its event time."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any

from rainband.topology.components.containers.long_list import paged
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.times import NO_TIME, to_datetime, watermark_micros
from rainband.topology.core.tuples import Tuple, values_of

from ..base import LATE
from ..layouts import Layout, match_fields
from ..ordered.holding import Holding
from .probes import AsOfProbe
from .sides import Sides

TIMES, PARTS, JOINED = 1, 2, 3


class AsOfJoin(Holding):
    """Holds each left tuple until the right side's watermark has passed its time.

    Its state maps a key to [the held tuples, its versions' times in order, what each version adds
    to a result or None for a delete, the greatest time that has been joined].

    A left tuple may be late by `tolerates`. So a version is dropped once a later one is that far
    behind the watermark, and `shared["floor"]` is the time before which that may have happened.
    """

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
        self._probe = AsOfProbe(self, self._sides.key_readers[0], self._missing)
        self._probe.floor = min(self.shared.get("floor", NO_TIME), self.watermark)  # if it is reset
        self._has_warned = False
        self._pruning = self.make_schedule()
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

    def split_large_value(self, value: Any) -> Any:
        value[TIMES], value[PARTS] = paged(value[TIMES]), paged(value[PARTS])
        return value

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        return self._probe.process

    def process(self, tup: Tuple) -> None:
        micros = self.time_of(tup)
        return self._add_version(tup, micros) if tup._input == "right" else self.turn_away(tup)

    def on_input_watermark(self, time: float) -> None:
        self._probe.ready = watermark_micros(time)
        self._probe.release()

    def on_watermark(self, time: float) -> None:
        super().on_watermark(time)
        if time == float("inf"):
            return self.on_input_watermark(time)
        floor = max(self._probe.floor, self.watermark - self.tolerates)
        self._probe.floor = self.shared["floor"] = floor
        while due := self._pruning.due(floor + 1):
            for key in {key for _, _, key in due}:
                self._prune(key)
        return None

    def _add_version(self, tup: Tuple, micros: int) -> None:
        key = self._sides.key_readers[1](tup)
        if self._sides.is_null(key):
            return
        kept = self.state.get(key) or self.state.setdefault(key, [{}, [], [], NO_TIME])
        times, part = kept[TIMES], None if tup._deleted else self._sides.right_part(values_of(tup))
        place = bisect_right(times, micros)
        if micros <= (kept[JOINED] if times else max(kept[JOINED], self._probe.unmatched)):
            self._warn_of_old_version(key, micros)
        times.insert(place, micros)
        kept[PARTS].insert(place, part)
        if part is None or len(times) > 1:
            self._pruning.add(times[max(place, 1)] if len(times) > 1 else micros, key)

    def _prune(self, key: Any) -> None:
        if (kept := self.state.get(key)) is None:
            return
        times, parts = kept[TIMES], kept[PARTS]
        passed = bisect_right(times, self._probe.floor)
        over = passed if passed and parts[passed - 1] is None else passed - 1
        if 4 * over >= len(times):  # or a hot key's long lists would be moved for each version
            del times[:over], parts[:over]
        if not times and not kept[0]:
            self._probe.forget(key)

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
