"""Works out the watermarks where event time begins: one for each partition, one for the task."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, get_args

from rainband.actors.wire import payload
from rainband.actors.wire.frames import Watermark
from rainband.topology.components.context import PartitionState, Task
from rainband.topology.core import raw, times
from rainband.topology.core.errors import EmitError
from rainband.topology.core.graph import Timing

from .watermarks import combine

MAX_PARTITIONS = 100_000
MAX_SECONDS = times.MAX_SECONDS
NO_TIME = times.NO_TIME
LATE = payload.late_mark()


def to_micros(value: Any) -> int:
    if type(value) is float or type(value) is int:
        seconds = value if type(value) is float or -(10**12) < value < 10**12 else 1e12
        if -MAX_SECONDS < seconds < MAX_SECONDS:
            return raw.nearest(seconds * 1e6) if type(value) is float else int(value) * 1_000_000
    return raw.time_micros(value) if raw.time_kind(value) else times.micros(value)


class Partition:
    def __init__(self, greatest: int) -> None:
        self.greatest = greatest
        self.active = False  # it has had a tuple since it was last found caught up
        self.behind = False
        self.quiet_since: float | None = None
        self.checked = 0.0  # when it was last found caught up
        self.origin = NO_TIME  # the time that the clock would carry on from

    def caught_up(self, now: float, reached: int) -> None:
        if self.active or self.quiet_since is None:
            self.quiet_since, self.origin = now, max(self.greatest, reached)
        self.active, self.checked = False, now

    def quiet_for(self) -> float:
        """Returns how long the partition is known to have been quiet, or -1 if it is not."""
        unknown = self.active or self.behind or self.quiet_since is None
        return -1.0 if unknown else self.checked - (self.quiet_since or 0.0)


class EventTime:
    """A task's partitions. Until the first is named, the task has one called None."""

    def __init__(self, timing: Timing) -> None:
        self._timing = timing
        self._per_second = times.PER_SECOND[timing.unit]
        self._lag = round(timing.lag * 1e6)
        self._partitions: dict[Any, Partition] = {None: Partition(NO_TIME)}
        self._saved: dict[Any, int] = {}
        self._ended: OrderedDict[Any, None] = OrderedDict()
        self._spent = NO_TIME  # the greatest time of the partitions that have ended
        self._last: Partition | None = None
        self._last_key = None
        self.newcomers: list[Any] = []  # partitions that were first met in an emit
        self.announced = NO_TIME
        self.late = 0

    def micros_of(self, value: Any) -> int:
        """Converts the value of the time field to microseconds."""
        try:
            return to_micros(value) if self._per_second == 1 else self._scaled(value)
        except ValueError:
            if not isinstance(value, Real) or isinstance(value, bool) or value != value:
                raise
        unit = self._timing.unit
        raise ValueError(
            f"{value!r} is too far from the epoch for time_unit={unit!r}. Give the field's own "
            f"unit, one of {list(times.PER_SECOND)}"
        )

    def _scaled(self, value: Any) -> int:
        if type(value) is int and raw.fits_i64(value):
            count = value
            seconds, part = count // self._per_second, count % self._per_second
            if count >= 0 and seconds < MAX_SECONDS:
                micros: int = seconds * 1_000_000 + part * 1_000_000 // self._per_second
                return micros
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        return to_micros(value / self._per_second if is_number else value)

    def observe(self, key: Any, micros: int) -> int:
        """Moves a partition's time on for a tuple. Returns LATE if the tuple is late, or else 0."""
        partition = self._last
        if partition is None or key is not self._last_key:
            if key not in self._partitions:
                self.newcomers.append(key)
            partition = self._last = self._partition(key)
            self._last_key = key
        partition.active = True
        if micros > partition.greatest:
            partition.greatest = micros
        if micros < partition.greatest - self._lag or micros < self.announced:
            self.late += 1
            return LATE
        return 0

    def mark(self, key: Any, state: str, now: float) -> None:
        if state not in get_args(PartitionState):
            raise EmitError(f"a partition is one of {get_args(PartitionState)}, not {state!r}.")
        partition = self._partition(key)
        partition.behind = state == "behind"
        if state == "behind":
            partition.quiet_since = None
        elif state == "caught_up":
            partition.caught_up(now, self._reached())
        else:
            self._spent = max(self._spent, partition.greatest)
            self._last = None
            del self._partitions[key]
            self._ended[key] = None
            if len(self._ended) > MAX_PARTITIONS:
                self._ended.popitem(last=False)

    def greatest(self, key: Any) -> int:
        partition = self._partitions.get(key)
        return self._saved.get(key, NO_TIME) if partition is None else partition.greatest

    def expect(self, keys: Iterable[Any]) -> None:
        """Has the watermark wait for these partitions too."""
        for key in keys:
            if key not in self._ended:
                self._partition(key)

    def rest(self, now: float) -> None:
        """Marks the partitions as caught up, since the spout has found nothing to emit."""
        for partition in self._partitions.values():
            if not partition.behind:
                partition.caught_up(now, self._reached())

    def watermark(self) -> Watermark:
        idle_after, follow = self._timing.idle_after, self._timing.advance_when_idle
        marks = [Watermark(self._spent, True)]
        for partition in self._partitions.values():
            quiet, micros = partition.quiet_for(), partition.greatest
            idle = idle_after is not None and quiet >= idle_after
            if idle and follow and micros != NO_TIME:
                micros = partition.origin + round(quiet * 1e6)
            marks.append(Watermark(micros, idle))
        combined = combine(marks)
        if combined.micros != NO_TIME:
            self.announced = max(self.announced, combined.micros - self._lag)
        return Watermark(self.announced, combined.idle)

    def save(self, finished: bool) -> dict[str, Any]:
        greatest = {key: partition.greatest for key, partition in self._partitions.items()}
        idle = finished or self.watermark().idle
        return {
            "partitions": greatest,
            "ended": list(self._ended),
            "watermark": self.announced,
            "idle": idle,
        }

    def restore(
        self, saved: Sequence[tuple[int, int, Any]], task: Task, owned: Iterable[Any]
    ) -> None:
        """Restores from each old task's (index, task count, `save()`)."""
        own = [part for index, count, part in saved if (index, count) == (task.index, task.count)]
        for _, _, part in saved:
            self._saved.update(part["partitions"])
            self._ended.update(dict.fromkeys(part["ended"]))
        self._saved.pop(None, None)
        named = [key for key in owned if key in self._saved]
        if own and all(key in own[0]["partitions"] for key in named):
            self.announced = own[0]["watermark"]
            self._partitions[None].greatest = own[0]["partitions"].get(None, NO_TIME)
        else:  # the tasks or partitions have changed, so go on from the next steps' watermark
            marks = [Watermark(part["watermark"], part["idle"]) for _, _, part in saved]
            self.announced = combine(marks).micros
        self.expect(named or (own[0]["partitions"] if own else ()))

    def _reached(self) -> int:
        return NO_TIME if self.announced == NO_TIME else self.announced + self._lag

    def _partition(self, key: Any) -> Partition:
        if key not in self._partitions:
            if len(self._partitions) >= MAX_PARTITIONS:
                raise EmitError(
                    f"a task has at most {MAX_PARTITIONS:,} partitions. A partition is a file or a "
                    "shard, not a key; mark those that are over as 'ended'."
                )
            if None in self._partitions and self._partitions[None].greatest == NO_TIME:
                del self._partitions[None]
            self._ended.pop(key, None)
            self._partitions[key] = Partition(self._saved.pop(key, NO_TIME))
        return self._partitions[key]
