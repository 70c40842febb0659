"""Requests and replies over ZeroMQ, encrypted with a run's key. A checkpoint's chunks go this way.

A message is a random nonce and an AES-GCM ciphertext. A reply is bound to its request's nonce.
"""

import errno
import secrets
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import zmq
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .zeromq import HAS_IPC, Socket, tcp_address

MAX_MESSAGE = 8 << 20
TIMEOUT = 30  # seconds for one request
_NONCE = 16


@dataclass(frozen=True)
class Endpoint:
    address: str
    key: bytes = field(repr=False)


class CallServer:
    """Answers requests on a thread of its own, one at a time.

    With `local`, only this node can reach it. Otherwise it takes the first free one of `ports`, in
    which 0 stands for any port.
    """

    def __init__(
        self, answer: Callable[[bytes], bytes], host: str, ports: Iterable[int], *, local: bool
    ) -> None:
        key = AESGCM.generate_key(256)
        self._context: zmq.Context[Socket] = zmq.Context()
        socket = self._context.socket(zmq.REP)
        socket.linger, socket.ipv6, socket.maxmsgsize, socket.rcvhwm = (
            0,
            ":" in host,
            MAX_MESSAGE,
            2,
        )
        socket.tcp_keepalive = 1
        if local and HAS_IPC:
            socket.bind(f"ipc://@rainband-{secrets.token_hex(8)}")
        else:
            _listen(socket, host, ports)
        self.endpoint = Endpoint(socket.get_string(zmq.LAST_ENDPOINT), key)
        arguments = socket, AESGCM(key), answer
        threading.Thread(target=_serve, args=arguments, name="rainband-calls", daemon=True).start()

    def close(self) -> None:
        self._context.term()


def _listen(socket: Socket, host: str, ports: Iterable[int]) -> None:
    for port in ports:
        try:
            socket.bind(tcp_address(host, port))
            return
        except zmq.ZMQError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
    raise OSError(f"No port of the range is free on {host}. Widen Topology(ports=...).")


def _serve(socket: Socket, cipher: AESGCM, answer: Callable[[bytes], bytes]) -> None:
    try:
        while True:
            message = socket.recv_multipart()[0]
            request = _opened(cipher, message, b"")
            socket.send(b"" if request is None else _sealed(cipher, answer(request), message))
    except zmq.ContextTerminated:
        socket.close()


class CallClient:
    """Makes requests from any thread, one at a time. It connects when it is first used."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._address, self._cipher = endpoint.address, AESGCM(endpoint.key)
        self._socket: Socket | None = None
        self._lock = threading.Lock()

    def call(self, request: bytes) -> bytes:
        message = _sealed(self._cipher, request, b"")
        with self._lock:
            socket, self._socket = self._socket or self._connect(), None
            socket.send(message)
            reply = socket.recv() if socket.poll(TIMEOUT * 1000) else b""
            if (opened := _opened(self._cipher, reply, message)) is None:
                socket.close()
                raise TimeoutError(
                    f"the coordinator has not answered at {self._address} for {TIMEOUT} s. Open "
                    "that port to every node, or use a location that every node reaches"
                )
            self._socket = socket
        return opened

    def _connect(self) -> Socket:
        socket: Socket = zmq.Context.instance().socket(zmq.REQ)
        socket.linger, socket.ipv6, socket.maxmsgsize = 0, "[" in self._address, MAX_MESSAGE
        socket.connect(self._address)
        return socket

    def __del__(self) -> None:
        if self._socket:
            self._socket.close()


def _sealed(cipher: AESGCM, data: bytes, request: bytes) -> bytes:
    nonce = secrets.token_bytes(_NONCE)
    return nonce + cipher.encrypt(nonce, data, request[:_NONCE])


def _opened(cipher: AESGCM, message: bytes, request: bytes) -> bytes | None:
    try:
        return cipher.decrypt(message[:_NONCE], memoryview(message)[_NONCE:], request[:_NONCE])
    except (InvalidTag, ValueError):
        return None
