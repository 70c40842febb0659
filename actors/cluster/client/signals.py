"""Ctrl-C and SIGTERM, as news rather than as exceptions."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def signals() -> Iterator[list[int]]:
    """Notes SIGINT and SIGTERM in a list. Only the main thread can."""
    received: list[int] = []
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                previous = signal.signal(number, lambda number, _: received.append(number))
                stack.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield received
