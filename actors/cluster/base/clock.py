"""The `Clock` that is used outside the simulator: real time and real threads."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable

from rainband.actors.wire.transport import Queue

_CROWDING_INTERVAL = 0.5


class SystemClock:
    now = staticmethod(time.monotonic)
    wall = staticmethod(time.time)

    def __init__(self) -> None:
        self._crowding, self._running, self._queued, self._read_at = 1.0, 0, 0, 0.0

    def crowding(self) -> float:
        """Compares the main thread's time on a core with its time in the queue for one."""
        if time.monotonic() - self._read_at >= _CROWDING_INTERVAL:
            self._read_at = time.monotonic()
            with contextlib.suppress(OSError), open("/proc/self/schedstat") as file:  # Linux only
                running, queued = map(int, file.read().split()[:2])
                self._crowding = 1 + (queued - self._queued) / max(running - self._running, 1)
                self._running, self._queued = running, queued
        return self._crowding

    def queue(self) -> Queue:
        # On Python 3.11, SimpleQueue.get() waits for ever if its timeout ends just as it begins.
        return queue.Queue()

    def spawn(self, function: Callable[[], object], name: str) -> Callable[[], None]:
        thread = threading.Thread(target=function, name=f"rainband-{name}", daemon=True)
        thread.start()
        return thread.join
