"""Reads from and writes to ZeroMQ's sockets, which is done for every frame."""

import math
from typing import Any

import zmq
from zmq.backend import zmq_poll

from rainband.topology.core.binary.buffer import large

LARGE = large()
DONTWAIT, MORE, POLLIN = int(zmq.DONTWAIT), int(zmq.SNDMORE), int(zmq.POLLIN)
LONG_WAIT = 1.0  # seconds; a longer wait ends after this, and the caller waits again


class ZeroMqInbox:
    """A read that finds nothing raises, which is slow. So only a long wait reads without a poll."""

    def __init__(self, socket: Any, port: int) -> None:
        self.port = port
        self._socket = socket
        self._read = socket.recv
        socket.rcvtimeo = round(LONG_WAIT * 1000)
        self.watch(None)

    def receive(self, timeout: float) -> Any:
        if timeout < LONG_WAIT or len(self._watched) > 1:
            ready = zmq_poll(self._watched, math.ceil(timeout * 1000) if timeout else 0)
            if not ready or ready[0][0] is not self._socket:
                return None
        try:
            return self._read()
        except zmq.Again:
            return None

    def next_part(self) -> Any:
        return self._read(copy=False).buffer if self._socket.get(zmq.RCVMORE) else None

    def watch(self, descriptor: int | None) -> bool:
        self._watched = [(self._socket, POLLIN)]
        self._watched += [] if descriptor is None else [(descriptor, POLLIN)]
        return True


class ZeroMqConnection:
    def __init__(self, socket: "zmq.Socket[bytes]") -> None:
        self._socket = socket
        self._send: Any = super(zmq.Socket, socket).send  # without pyzmq's wrapper in Python

    def send(self, frame: Any, parts: list[Any] | None) -> None:
        try:
            # A zero-copy send makes pyzmq release the buffer through another thread, which is worth
            # it only for a large frame.
            self._send(frame, DONTWAIT if parts is None else DONTWAIT | MORE, len(frame) < LARGE)
            if parts is not None:
                for count, part in enumerate(parts, 1):  # each is a view of a `zmq.Frame`
                    self._send(part.obj, DONTWAIT | (MORE if count < len(parts) else 0), False)
        except zmq.Again:
            pass

    def close(self) -> None:
        self._socket.close()
