"""Times a sample of a bolt's calls, and notes their keys. Timing every call would be too slow."""

import random
from collections import Counter

from rainband.actors.protocol.reports import HotKey
from rainband.actors.wire.transport import Clock
from rainband.topology.core import keyhash
from rainband.topology.core.errors import EmitError
from rainband.topology.core.graph import Rule, Step
from rainband.topology.core.tuples import Tuple

from .. import failures
from .meter import Meter

SPACING = 0.02  # seconds between samples, if calls are closer than that
STALE = 0.1
MAX_STRIDE = 1 << 16
KEY_WINDOW = 5.0
MAX_KEYS = 2000  # in a window
MIN_SAMPLES = 12
SLOW_CALL = 0.001  # below this, a call's time says more about the machine than about its key

Key = tuple[str, int] | None  # as it is shown, and its hash; None for an input with no key


class Sampler:
    """Each sample stands for the calls since the one before, so that every call weighs the same."""

    def __init__(self, step: Step, meter: Meter, clock: Clock, seed: int, *, timed: bool) -> None:
        """`timed` is false if a call only hands its tuple to a batch or a coroutine."""
        self._keys = [i.fields if i.rule is Rule.FIELDS and i.chosen else () for i in step.inputs]
        self._meter, self._clock, self._timed = meter, clock, timed
        self._random = random.Random(seed)
        self._stride, self._calls = 1.0, 0
        self._at = clock.now()
        self.stale_at = self._at + STALE  # from then on, the next call is sampled
        self._windows = _Window(self._at), _Window(self._at)

    def before(self, tup: Tuple, input: int) -> None:
        key = [tup[field] for field in self._keys[input]]
        whole = key[0] if len(key) == 1 else tuple(key)
        try:
            self._key = (failures.show(whole), keyhash.key_hash(whole)) if key else None
        except EmitError:  # the tuple is about to become a dead letter
            self._key = None
        self._began = self._meter.stopwatch.busy()

    def after(self, calls: int, rows: int = 1) -> int:
        """Takes the count of all calls so far, and returns the calls until the next sample.

        A call that has handled several `rows` of a block counts as that many.
        """
        seconds, now = (self._meter.stopwatch.busy() - self._began) / rows, self._clock.now()
        weight, self._calls = calls - self._calls, calls
        if self._timed:
            self._meter.execute.observe(seconds, weight)
        if any(self._keys):
            if now - self._windows[1].began > KEY_WINDOW:
                self._windows = self._windows[1], _Window(now)
            self._windows[1].add(self._key, weight, seconds)
        wanted = weight * SPACING / max(now - self._at, 1e-9)
        self._stride, self._at = max(min(wanted, 2 * self._stride, MAX_STRIDE), 1), now
        self.stale_at = now + STALE
        # The gap is random, so that sampling cannot fall in step with a pattern in the data.
        return 1 + int(self._random.random() * (2 * self._stride - 1))

    def hot_key(self) -> HotKey | None:
        """Returns the key with the most work. Any thread may call this."""
        now = self._clock.now()
        windows = [window for window in self._windows if now - window.began < 3 * KEY_WINDOW]
        if sum(window.samples for window in windows) < MIN_SAMPLES:
            return None
        calls, seconds = Counter[Key](), Counter[Key]()
        for window in windows:
            calls.update(window.calls.copy())
            seconds.update(window.seconds.copy())
        work = seconds if seconds.total() >= SLOW_CALL * calls.total() else calls
        ((key, amount),) = work.most_common(1)
        return None if key is None else HotKey(key[0], amount / work.total())


class _Window:
    def __init__(self, began: float) -> None:
        self.began, self.samples = began, 0
        self.calls: dict[Key, int] = {}
        self.seconds: dict[Key, float] = {}

    def add(self, key: Key, calls: int, seconds: float) -> None:
        if len(self.calls) < MAX_KEYS:
            self.calls[key] = self.calls.get(key, 0) + calls
            self.seconds[key] = self.seconds.get(key, 0.0) + calls * seconds
            self.samples += 1
