"""Gives the server cached access to topologies. Methods block, and any thread may call them."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from rainband.actors.cluster.client import submit
from rainband.actors.cluster.client.handle import Handle
from rainband.actors.cluster.client.watcher import Watcher
from rainband.actors.status.result import Status
from rainband.topology import TopologyError

from ..render import views

FRESH = 0.5  # seconds for which a status is cached, so that many open pages add no load
SAMPLE_RATE, SAMPLE_ROWS = 5, 20
SAMPLE_IDLE = 5.0  # seconds without a request after which a sample is stopped
MAX_SAMPLES = 8
MAX_DROPPED = 16


class NoSuchTopology(LookupError):
    pass


class _Sample:
    def __init__(self, watcher: Watcher) -> None:
        self.watcher = watcher
        self.rows: deque[Any] = deque(maxlen=SAMPLE_ROWS)
        self.asked = time.monotonic()


class Fleet:
    """All the topologies on the connected Ray cluster, or just the one given as `only`."""

    def __init__(self, only: Handle | None = None) -> None:
        self._only = only
        self._lock = threading.RLock()
        self._sampling = threading.Lock()  # separate, since a watcher may be slow to start or end
        self._handles = {only.name: only} if only else {}
        self._dropped: dict[str, Handle] = {}  # of the latest runs that ended, oldest first
        self._statuses: dict[str, tuple[float, Status]] = {}
        self._samples: dict[tuple[str, str], _Sample] = {}

    def statuses(self, left_out: Callable[[str], None] = lambda why: None) -> list[Status]:
        """Returns each topology's status.

        If one cannot be asked, such as one of another version, `left_out` is called with the
        reason.
        """
        names = [self._only.name] if self._only else submit.names()
        with self._lock:
            for name in self._handles.keys() - set(names):
                self._drop(name)
        found = []
        for name in names:
            try:
                found.append(self.status(name))
            except NoSuchTopology:
                continue  # it ended after it was listed
            except TopologyError as error:
                left_out(f"Not shown: {error}")
        return found

    def status(self, name: str) -> Status:
        at, status = self._statuses.get(name, (0.0, None))
        if status is None or time.monotonic() - at > FRESH:
            status = self.handle(name).status()
            if status.is_over and not self._only:  # a new topology may have taken the name
                self._drop(name)
                status = self.handle(name).status()
            self._statuses[name] = time.monotonic(), status
        return status

    def handle(self, name: str) -> Handle:
        with self._lock:
            if name not in self._handles:
                if self._only or name not in submit.names():
                    raise NoSuchTopology(f"There is no topology {name!r}.")
                self._handles[name] = submit.attach(name)
            return self._handles[name]

    def ended(self, only: str | None = None) -> list[Handle]:
        """Returns the handle of each name's latest run, if that run has ended."""
        with self._lock:
            handles = self._dropped | self._handles
        wanted = [handle for name, handle in handles.items() if only in (None, name)]
        return [handle for handle in wanted if handle.status().is_over]

    def serving(self, function: str) -> Handle:
        def serves(status: Status) -> bool:
            steps = status._graph.steps.values() if status._graph and not status.is_over else ()
            return any(step.serves == function for step in steps)

        names = [status.name for status in self.statuses() if serves(status)]
        if not names:
            raise NoSuchTopology(f"No topology that runs has the function {function!r}.")
        if len(names) > 1:
            raise RuntimeError(f"The topologies {names} all serve {function!r}. Rename it in one.")
        return self.handle(names[0])

    def changed(self, name: str) -> None:
        self._statuses.pop(name, None)

    def sample(self, name: str, stream: str) -> dict[str, Any]:
        """Returns a stream's latest tuples, newest first. The first call starts the sampling."""
        with self._sampling:
            sample = self._samples.get((name, stream))
            if sample is None or sample.watcher.ended:
                if sample is None and len(self._samples) >= MAX_SAMPLES:
                    raise RuntimeError(f"At most {MAX_SAMPLES} streams are sampled at once.")
                watcher = self.handle(name)._watch(stream, SAMPLE_RATE, previews=True)
                sample = self._samples[name, stream] = _Sample(watcher)
            sample.asked = time.monotonic()
            while (tup := sample.watcher.get(0)) is not None:
                sample.rows.appendleft(tup)
            fields = list(sample.rows[0]._fields) if sample.rows else []
            found: dict[str, Any] = {"fields": fields, "rows": [list(tup) for tup in sample.rows]}
            if (key := sample.watcher.key) is None:
                return found
            changes = [views.change(tup, key) for tup in sample.rows]
            rows = [[change["row"].get(name) for name in fields] for change in changes]
            return found | {"rows": rows, "key": key, "ops": [change["op"] for change in changes]}

    def tidy(self, idle: float = SAMPLE_IDLE) -> None:
        with self._sampling:
            for key, sample in list(self._samples.items()):
                if time.monotonic() - sample.asked >= idle:
                    self._samples.pop(key).watcher.close()

    def close(self) -> None:
        self.tidy(idle=0)
        for name in [] if self._only else list(self._handles):
            self._drop(name)

    def _drop(self, name: str) -> None:
        with self._lock:
            self._statuses.pop(name, None)
            if handle := self._handles.pop(name, None):
                handle._release()  # only this, since another thread may be in a call on it
                self._dropped.pop(name, None)
                self._dropped[name] = handle
                self._dropped = dict(list(self._dropped.items())[-MAX_DROPPED:])
