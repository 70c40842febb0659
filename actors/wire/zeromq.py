"""The transport over ZeroMQ: ipc within a node, tcp between nodes."""

import contextlib
import errno
import sys
import threading
from collections.abc import Iterable

import zmq
from zmq.utils import z85

from .codec import max_tuple
from .frames import RunKey
from .sockets import ZeroMqConnection, ZeroMqInbox

LINGER_MS = 100
# The most messages that a socket may queue. Credits keep real traffic far below this, so it only
# bounds the heartbeats to a peer that never reads.
SEND_LIMIT = 1 << 18
# Linux's abstract sockets leave no file behind, even after a kill. Other systems use tcp within a
# node too.
HAS_IPC = sys.platform == "linux"

Socket = zmq.Socket[bytes]


class _Curve:
    """CURVE encryption. The run's listeners share one key pair, and its senders another.

    A client with any other key is refused.
    """

    def __init__(self, context: "zmq.Context[Socket]", key: RunKey) -> None:
        from zmq.auth.thread import ThreadAuthenticator  # slow to import, and seldom needed

        self._server = z85.encode(key.derive("curve server"))
        self._client = z85.encode(key.derive("curve client"))
        self._client_public = zmq.curve_public(self._client)
        # Without a handler, CURVE lets in any client that knows the server's public key.
        self.handler = ThreadAuthenticator(context)
        self.handler.configure_curve_callback("*", self)
        self.handler.start()

    def callback(self, domain: str, public_key: bytes) -> bool:
        return public_key == self._client_public

    def listen(self, socket: Socket) -> None:
        socket.curve_secretkey = self._server
        socket.curve_server = True

    def dial(self, socket: Socket) -> None:
        socket.curve_serverkey = zmq.curve_public(self._server)
        socket.curve_publickey = self._client_public
        socket.curve_secretkey = self._client


class ZeroMqTransport:
    """Makes one task's sockets. Listens at `host`, on the first free port of `ports`."""

    def __init__(self, key: RunKey, host: str, ports: Iterable[int], *, encrypt: bool) -> None:
        self._run = key.run.hex()
        self._host = host
        self._ports = ports
        self._context: zmq.Context[Socket] = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, self._context.get(zmq.SOCKET_LIMIT))
        self._curve = _Curve(self._context, key) if encrypt else None
        self._inboxes: list[Socket] = []
        self._wakers: dict[int, Socket] = {}
        self._waking = threading.Lock()

    def bind(self, virtual_port: int) -> ZeroMqInbox:
        for port in self._ports:
            socket = self._socket(zmq.PULL, self._host)
            socket.maxmsgsize = max_tuple() + (16 << 20)  # with room for the rest of its batch
            try:
                self._listen(socket, port)
            except zmq.ZMQError as error:
                socket.close()
                if error.errno in (errno.EADDRINUSE, errno.EACCES):
                    continue
                raise
            self._inboxes.append(socket)
            socket.bind(f"inproc://{virtual_port}")
            waker = self._socket(zmq.PUSH, self._host)
            waker.connect(f"inproc://{virtual_port}")
            self._wakers[virtual_port] = waker
            return ZeroMqInbox(socket, port)
        raise OSError(f"No port of the range is free on {self._host}. Widen Topology(ports=...).")

    def connect(self, host: str, port: int, *, local: bool) -> ZeroMqConnection:
        socket = self._socket(zmq.PUSH, host)
        socket.sndhwm = SEND_LIMIT
        if local and HAS_IPC:
            socket.connect(self._ipc(host, port))
        else:
            if self._curve:
                self._curve.dial(socket)
            socket.connect(tcp_address(host, port))
        return ZeroMqConnection(socket)

    def capture(self, buffer: memoryview) -> memoryview:
        """Returns a view of a message of ZeroMQ's own, which it can free without the GIL."""
        return zmq.Frame(buffer, copy=True).buffer

    def wake(self, virtual_port: int) -> None:
        with self._waking, contextlib.suppress(zmq.Again):
            if waker := self._wakers.get(virtual_port):
                waker.send(b"", zmq.DONTWAIT)

    def term(self) -> None:
        with self._waking:
            for socket in [*self._wakers.values(), *self._inboxes]:
                socket.close(linger=0)
            self._wakers.clear()
        if self._curve:
            self._curve.handler.stop()
        self._context.term()

    def _listen(self, socket: Socket, port: int) -> None:
        # A listener keeps the options in force when it is bound, so only tcp is encrypted.
        if HAS_IPC:
            socket.bind(self._ipc(self._host, port))
        if self._curve:
            self._curve.listen(socket)
        socket.bind(tcp_address(self._host, port))

    def _socket(self, kind: int, host: str) -> Socket:
        try:
            socket = self._context.socket(kind)
        except zmq.ZMQError as error:
            if error.errno != errno.EMFILE:
                raise
            raise OSError(
                "The task has run out of open files, of which each link takes three. Raise the "
                "hard limit (ulimit -Hn) where Ray is started, or use fewer tasks."
            ) from None
        socket.linger = LINGER_MS
        socket.ipv6 = ":" in host
        socket.tcp_keepalive = 1  # frees the connections of a node that has vanished
        return socket

    def _ipc(self, host: str, port: int) -> str:
        return f"ipc://@rainband-{self._run}-{host}-{port}"


def tcp_address(host: str, port: int) -> str:
    return f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"
