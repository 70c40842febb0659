"""Sends a sample of a task's tuples to each watcher, over ZeroMQ."""

import pickle
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from rainband.actors.task.metrics.taps import SetTaps, Tap
from rainband.actors.wire.frames import Kind, RunKey
from rainband.actors.wire.signing import Frame, Signer
from rainband.actors.wire.zeromq import ZeroMqTransport

from ..base.clock import SystemClock

RENEWAL, LEASE = 1.0, 5.0
SEND_INTERVAL = 0.1
MAX_WATCHERS = 16  # of one task


@dataclass(frozen=True)
class Watch:
    places: tuple[tuple[str, str], ...]  # each a step and its stream; several for a query's errors
    rate: float  # tuples a second, at most, from each task
    previews: bool
    key: RunKey
    host: str
    port: int
    encrypt: bool


class Senders:
    """The task's side of watching. Each watcher gets a thread, until its lease expires."""

    def __init__(self, task: int, place: Callable[[SetTaps], None]) -> None:
        self._task, self._place = task, place
        self._lock = threading.Lock()
        self._taps: dict[Watch, Tap] = {}
        self._lease_ends: dict[Watch, float] = {}

    def renew(self, watch: Watch) -> None:
        with self._lock:
            if watch not in self._taps:
                if len(self._taps) >= MAX_WATCHERS:
                    return
                self._taps[watch] = Tap(SystemClock(), watch.rate, previews=watch.previews)
                self._announce()
                SystemClock().spawn(lambda: self._send(watch), "watch")
            self._lease_ends[watch] = time.monotonic() + LEASE

    def _announce(self) -> None:
        self._place(SetTaps([(*p, tap) for w, tap in self._taps.items() for p in w.places]))

    def _send(self, watch: Watch) -> None:
        context = ZeroMqTransport(watch.key, watch.host, (), encrypt=watch.encrypt)
        connection = context.connect(watch.host, watch.port, local=False)
        signer, tap, greeted = Signer(watch.key), self._taps[watch], False
        while True:
            with self._lock:
                if time.monotonic() > self._lease_ends[watch]:
                    del self._taps[watch], self._lease_ends[watch]
                    self._announce()
                    break
            rows = tap.take()
            if tap.fields and (rows or not greeted):
                greeted, payload = True, pickle.dumps((tap.fields, tap.key, rows))
                frame = Frame(Kind.TUPLES, self._task, 0, 0, 0, 0, payload)
                connection.send(signer.sign(frame), None)
            time.sleep(SEND_INTERVAL)
        connection.close()
        context.term()
