"""Receives a sample of a stream's live tuples straight from its tasks, over ZeroMQ.

The watcher listens on a port, and repeats its request every second. So a replacement task starts
sending too, and every task stops soon after the watcher has gone, even if it was killed.
"""

import contextlib
import pickle
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Self

from rainband.actors.wire.frames import RunKey
from rainband.actors.wire.signing import Frame, Signer
from rainband.actors.wire.zeromq import ZeroMqTransport
from rainband.topology.core import pickling
from rainband.topology.core.graph import Settings
from rainband.topology.core.times import Duration, seconds
from rainband.topology.core.tuples import Tuple, as_deleted, make_tuple, tuple_type

from ..base.clock import SystemClock
from ..task_process.tap_sender import RENEWAL, SEND_INTERVAL, Watch

MAX_ROWS, MAX_BYTES = 10_000, 32 << 20  # limits on unread tuples; the oldest are dropped


class Watcher:
    """An iterator over a stream's live tuples, which `Handle.watch` returns.

    The iteration ends when the topology does, or at `close`. Leaving a `with` block closes it.
    A tuple that removes a row from a table has `_deleted` set.
    """

    def __init__(
        self,
        place: tuple[str, str],
        rate: float,
        previews: bool,
        host: str,
        settings: Settings,
        renew: Callable[[Watch], int | None],
        places: tuple[tuple[str, str], ...] = (),
    ) -> None:
        # `renew` asks the stream's tasks to keep sending. It returns how many tasks there are, or
        # None once the run is over. `places` are the streams to tap, if not just `place`.
        key = RunKey(secrets.token_bytes(8), secrets.token_bytes(32))
        # Take a port from the top of the range, since tasks take theirs from the bottom.
        context = ZeroMqTransport(key, host, reversed(settings.ports), encrypt=settings.encrypt)
        with contextlib.ExitStack() as stack:
            stack.callback(context.term)
            inbox = context.bind(0)
            places = places or (place,)
            watch = Watch(places, rate, previews, key, host, inbox.port, settings.encrypt)
            tasks = renew(watch)
            stack.pop_all()
        self._place = place
        self._inbox = shared = _Inbox(Signer(key))
        # The thread must not refer to `self`, so that garbage collection can end the watch.
        self._join = SystemClock().spawn(
            lambda: shared.fill(inbox.receive, lambda: renew(watch), context.term), "watch"
        )
        with shared.news:
            shared.news.wait_for(lambda: len(shared.greeted) >= (tasks or 0) or shared.over, 2.0)

    def __iter__(self) -> Iterator[Tuple]:
        """Returns this watcher."""
        return self

    def __next__(self) -> Tuple:
        """Waits for the next tuple."""
        while (tup := self.get(0.2)) is None:
            if self.ended:
                raise StopIteration
        return tup

    @property
    def ended(self) -> bool:
        """Whether the watch is over and every tuple that arrived has been read."""
        return self._inbox.over and not self._inbox.rows

    @property
    def key(self) -> tuple[str, ...] | None:
        """The key's fields if the stream is a table. It is known by the time a tuple arrives."""
        return self._inbox.key

    def get(self, timeout: Duration) -> Tuple | None:
        """Returns the next tuple, or None if none arrives in time.

        Args:
            timeout: the longest to wait.
        """
        inbox, patience = self._inbox, seconds("timeout", timeout, zero=True)
        with inbox.news:
            inbox.news.wait_for(lambda: inbox.rows or inbox.over, patience)
            if not inbox.rows:
                return None
            task, fields, data, deleted = inbox.rows.popleft()
            inbox.size -= len(data)
        try:
            values = pickling.loads(data)
        except (ImportError, AttributeError) as error:
            raise ImportError(
                f"A tuple holds a class that this program lacks ({error}). Make it importable, or "
                "use `rainband watch`, which shows values as text."
            ) from None
        tup = make_tuple(tuple_type(fields, *self._place), values, task)
        return as_deleted(tup) if deleted else tup

    def close(self) -> None:
        """Stops watching, and frees the port."""
        self._inbox.over = True
        self._join()

    def __enter__(self) -> Self:
        """Returns this watcher."""
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        if inbox := vars(self).get("_inbox"):
            inbox.over = True


class _Inbox:
    def __init__(self, signer: Signer) -> None:
        self._signer = signer
        self.news = threading.Condition()
        self.rows: deque[tuple[int, tuple[str, ...], bytes, bool]] = deque()
        self.key: tuple[str, ...] | None = None
        self.size = 0
        self.greeted: set[int] = set()
        self.over = False

    def fill(
        self,
        receive: Callable[[float], bytes | None],
        renew: Callable[[], Any],
        end: Callable[[], None],
    ) -> None:
        due = time.monotonic() + RENEWAL
        try:
            while not self.over:
                data = receive(SEND_INTERVAL)
                if data and (frame := self._signer.verify(data, lambda: None)):
                    self._put(frame)
                if time.monotonic() >= due:
                    due = time.monotonic() + RENEWAL
                    if renew() is None:
                        break
        finally:
            self.over = True
            end()

    def _put(self, frame: Frame) -> None:
        fields, key, rows = pickle.loads(frame.payload)
        with self.news:
            self.key = self.key if key is None else key  # a greeting may not have it yet
            self.greeted.add(frame.source)
            self.rows += [(frame.source, fields, data, deleted) for data, deleted in rows]
            self.size += sum(len(data) for data, _ in rows)
            while len(self.rows) > MAX_ROWS or self.size > MAX_BYTES:
                self.size -= len(self.rows.popleft()[2])
            self.news.notify_all()
