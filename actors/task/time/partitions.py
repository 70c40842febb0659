"""Works out the watermarks where event time begins: one for each partition, one for the task."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, get_args

from xxhash import xxh3_64_intdigest

from rainband.actors.wire.frames import Watermark
from rainband.actors.wire.transport import Clock
from rainband.topology.components.context import PartitionState, Task
from rainband.topology.core import raw, times
from rainband.topology.core.errors import EmitError, TopologyError
from rainband.topology.core.graph import Timing

from .watermarks import combine

MAX_PARTITIONS = 100_000
MAX_SECONDS = times.MAX_SECONDS
NO_TIME = times.NO_TIME
UNTIMED = Timing("", 0, None, False, "s")  # for a spout whose event time a later step takes


def to_micros(value: Any) -> int:
    if type(value) is float or type(value) is int:
        seconds = value if type(value) is float or -(10**12) < value < 10**12 else 1e12
        if -MAX_SECONDS < seconds < MAX_SECONDS:
            return raw.nearest(seconds * 1e6) if type(value) is float else int(value) * 1_000_000
    return raw.time_micros(value) if raw.time_kind(value) else times.micros(value)


class Partition:
    def __init__(self, greatest: int) -> None:
        self.greatest = greatest
        self.id = -1  # as `EventTime.id_of` gives it, once that has been asked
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

    def __init__(self, timing: Timing, clock: Clock, task: int) -> None:
        self.timing = timing
        self._clock, self._task = clock, task
        self._limit = NO_TIME  # a time up to this is known not to be too far ahead
        self._per_second = times.PER_SECOND[timing.unit]
        self._lag = round(timing.lag * 1e6)
        self.partitions: dict[Any, Partition] = {None: Partition(NO_TIME)}
        self._saved: dict[Any, int] = {}
        self.ended: OrderedDict[Any, None] = OrderedDict()
        self.spent = NO_TIME  # the greatest time of the partitions that have ended
        self.spent_by: Any = None  # the partition that had it
        self._last: Partition | None = None
        self._last_key = None
        self.newcomers: list[Any] = []  # partitions that were first met in an emit
        self.retired: list[Any] | None = None  # those that have ended, if anything collects them
        self.announced = NO_TIME
        self.late = 0

    def micros_of(self, value: Any) -> int:
        """Converts the value of the time field to microseconds, or raises `ValueError`."""
        micros = self._converted(value)
        if micros > self._limit:
            self._check_ahead(value, micros)
        return micros

    def admits(self, stamps: bytes) -> bool:
        """Whether `micros_of` would take each of some times, which are 64-bit integers."""
        try:
            for at in range(0, len(stamps), 8):
                micros = raw.get_i64(stamps, at)
                if micros > self._limit:
                    self._check_ahead(micros, micros)
        except ValueError:
            return False
        return True

    def _check_ahead(self, value: Any, micros: int) -> None:
        allowed = self.timing.max_ahead
        latest = MAX_SECONDS if allowed is None else self._clock.wall() + allowed
        self._limit = round(latest * 1_000_000)
        if micros > self._limit and allowed is None:
            raise ValueError(f"{value} is past the year 9890")
        if micros > self._limit:
            ahead = micros / 1e6 - self._clock.wall()
            raise ValueError(
                f"{value} is {ahead:,.0f} s ahead of the clock, and max_ahead is {allowed:,g} s"
            )

    def _converted(self, value: Any) -> int:
        try:
            return to_micros(value) if self._per_second == 1 else self._scaled(value)
        except ValueError:
            if not isinstance(value, Real) or isinstance(value, bool) or value != value:
                raise
        unit = self.timing.unit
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

    def tag(self, key: Any) -> int:
        """Notes that a partition has had a tuple, and returns the partition's id."""
        partition = self._touch(key)
        if partition.id < 0:
            partition.id = self.id_of(key)
        return partition.id

    def id_of(self, key: Any) -> int:
        """Returns the number by which later steps know a partition. It is never 0."""
        named = f"{self._task} {key!r}".encode("utf-8", "surrogatepass")
        return xxh3_64_intdigest(named) >> 1 or 1

    def _touch(self, key: Any) -> Partition:
        partition = self._last
        if partition is None or key is not self._last_key:
            if key not in self.partitions:
                self.newcomers.append(key)
            partition = self._last = self._partition(key)
            self._last_key = key
        partition.active = True
        return partition

    def judge(self, micros: int) -> int:
        """Returns how late a tuple of a partition that has ended is, such as a replay."""
        self.late += micros < self.announced
        return self.announced - micros if micros < self.announced else 0

    def observe(self, key: Any, micros: int) -> int:
        """Moves a partition's time on for a tuple. Returns how late it is, in microseconds."""
        partition = self._touch(key)
        if micros > partition.greatest:
            partition.greatest = micros
        watermark = partition.greatest - self._lag
        if micros < watermark or micros < self.announced:
            self.late += 1
            return (watermark if watermark > self.announced else self.announced) - micros
        return 0

    def observe_all(self, key: Any, stamps: bytes) -> bytes:
        """Does as `observe` for each of some 64-bit times, and returns the results as such."""
        partition, lateness = self._touch(key), bytearray(len(stamps))
        greatest, announced, lag = partition.greatest, self.announced, self._lag
        for at in range(0, len(stamps), 8):
            micros = raw.get_i64(stamps, at)
            greatest = max(greatest, micros)
            watermark = max(greatest - lag, announced)
            if micros < watermark:
                self.late += 1
                raw.put_i64(lateness, at, watermark - micros)
        partition.greatest = greatest
        return bytes(lateness)

    def promise(self, micros: int) -> None:
        """Moves the watermark of every partition up to a time, as if its tuples had come."""
        for partition in self.partitions.values():
            partition.greatest = max(partition.greatest, micros + self._lag)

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
            if partition.greatest > self.spent:
                self.spent, self.spent_by = partition.greatest, key
            if self.retired is not None:
                self.retired.append(key)
            self._last = None
            del self.partitions[key]
            self.ended[key] = None
            if len(self.ended) > MAX_PARTITIONS:
                self.ended.popitem(last=False)

    def greatest(self, key: Any) -> int:
        partition = self.partitions.get(key)
        return self._saved.get(key, NO_TIME) if partition is None else partition.greatest

    def open(self, key: Any, id: int, reached: int) -> None:
        """Has the watermark wait for one path of a spout's partition, even if that had ended."""
        self.stand_still(key)
        partition = self._partition(key)
        partition.id, partition.behind = id, False
        partition.greatest = max(partition.greatest, reached)

    def expect(self, keys: Iterable[Any]) -> None:
        """Has the watermark wait for these partitions too."""
        for key in keys:
            if key not in self.ended:
                self._partition(key)

    def rest(self, now: float) -> None:
        """Marks the partitions as caught up, since the spout has found nothing to emit."""
        for partition in self.partitions.values():
            if not partition.behind:
                partition.caught_up(now, self._reached())

    def busy_ids(self) -> set[int]:
        """Returns the ids of which some path is not idle. Their other paths may have tuples too."""
        if self.timing.idle_after is None:
            return set()
        limit = self.timing.idle_after
        return {p.id for p in self.partitions.values() if p.id >= 0 and p.quiet_for() < limit}

    def watermark(self) -> Watermark:
        idle_after, follow = self.timing.idle_after, self.timing.advance_when_idle
        marks = [Watermark(self.spent, True)]
        busy = self.busy_ids()
        for partition in self.partitions.values():
            quiet, micros = partition.quiet_for(), partition.greatest
            idle = idle_after is not None and quiet >= idle_after and partition.id not in busy
            if idle and follow and micros != NO_TIME:
                micros = partition.origin + round(quiet * 1e6)
            marks.append(Watermark(micros, idle))
        combined = combine(marks)
        if combined.micros != NO_TIME:
            self.announced = max(self.announced, combined.micros - self._lag)
        return Watermark(self.announced, combined.idle)

    def save(self, finished: bool) -> dict[str, Any]:
        greatest = {key: partition.greatest for key, partition in self.partitions.items()}
        idle = finished or self.watermark().idle
        return {
            "partitions": greatest,
            "ended": list(self.ended),
            "watermark": self.announced,
            "idle": idle,
            "field": self.timing.field,
        }

    def restore(
        self,
        saved: Sequence[tuple[int, int, Any]],
        task: Task,
        owned: Iterable[Any],
        *,
        expects: bool,
    ) -> None:
        """Restores from each old task's (index, task count, `save()`).

        With `expects`, the watermark waits for the saved partitions that are still this task's.
        """
        for _, _, part in saved:
            self._check_field(part, task)
        own = [part for index, count, part in saved if (index, count) == (task.index, task.count)]
        for _, _, part in saved:
            self._saved.update(part["partitions"])
            self.ended.update(dict.fromkeys(part["ended"]))
        self._saved.pop(None, None)
        named = [key for key in owned if key in self._saved]
        # No task starts behind the next steps, which have passed those that were idle or finished.
        marks = [Watermark(part["watermark"], part["idle"]) for _, _, part in saved]
        self.announced = combine(marks).micros
        if own and all(key in own[0]["partitions"] for key in named):
            self.announced = max(self.announced, own[0]["watermark"])
            self.partitions[None].greatest = own[0]["partitions"].get(None, NO_TIME)
        if expects:
            self.expect(named or (own[0]["partitions"] if own else ()))

    def stand_still(self, key: Any) -> None:
        """Opens a partition at the watermark, unless its own time is known."""
        partition = self._partition(key)
        if partition.greatest == NO_TIME:
            partition.greatest = self._reached()

    def _check_field(self, part: dict[str, Any], task: Task) -> None:
        was = part.get("field", self.timing.field)
        if was != self.timing.field and part["watermark"] != NO_TIME and self.timing.field:
            raise TopologyError(
                f"its event time was in the field {was}, and is now in {self.timing.field}, so its "
                "saved watermark could make sound tuples late. Change it back, or pass "
                f"reset_watermarks=[{task.component!r}] to the Topology for one run."
            )

    def _reached(self) -> int:
        return NO_TIME if self.announced == NO_TIME else self.announced + self._lag

    def _partition(self, key: Any) -> Partition:
        if key not in self.partitions:
            if len(self.partitions) >= MAX_PARTITIONS:
                raise EmitError(
                    f"a task has at most {MAX_PARTITIONS:,} partitions. A partition is a file or a "
                    "shard, not a key; mark those that are over as 'ended'."
                )
            if None in self.partitions and self.partitions[None].greatest == NO_TIME:
                del self.partitions[None]
            self.ended.pop(key, None)
            self.partitions[key] = Partition(self._saved.pop(key, NO_TIME))
        return self.partitions[key]


def without_times(part: dict[str, Any]) -> dict[str, Any]:
    """Returns what `EventTime.save` gave, with its partitions but none of their times."""
    return part | {"partitions": dict.fromkeys(part["partitions"], NO_TIME), "watermark": NO_TIME}
