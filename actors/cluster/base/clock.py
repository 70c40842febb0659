"""The `Clock` that is used outside the simulator: real time and real threads."""

import queue
import threading
import time
from collections.abc import Callable

from rainband.actors.wire.transport import Queue


class SystemClock:
    now = staticmethod(time.monotonic)
    wall = staticmethod(time.time)

    def queue(self) -> Queue:
        return queue.SimpleQueue()

    def spawn(self, function: Callable[[], object], name: str) -> Callable[[], None]:
        thread = threading.Thread(target=function, name=f"rainband-{name}", daemon=True)
        thread.start()
        return thread.join
