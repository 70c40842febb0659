"""Runs a client library's blocking calls so that they cannot hold up a stop or a rollback."""

import concurrent.futures
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from rainband.topology.components.base import Component

T = TypeVar("T")

SLICE = 0.1  # the longest that a call may block, and so delay a stop or a rollback


def in_a_thread(function: Callable[..., T], *arguments: object) -> Future[T]:
    """Runs a call that may never return, in a daemon thread.

    An executor would not do, since the process waits for an executor's threads before it exits.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="connector", daemon=True).start()
    return future


def interruptibly(component: Component, function: Callable[..., T], *arguments: object) -> T:
    """Returns the result of a call. A stop or a rollback abandons the call."""
    future = in_a_thread(function, *arguments)
    while concurrent.futures.wait([future], SLICE).not_done:
        component.sleep(0.001)
    return future.result()
