"""Lets a task use a location that only the coordinator's node reaches, a chunk at a time."""

import contextlib
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from ..wire.calls import CallClient, Endpoint
from .folders import Files, Write
from .manifest import StoreError
from .requests import PATIENCE


class _Read(msgspec.Struct, tag=True):
    name: str
    start: int
    size: int | None


class _Append(msgspec.Struct, tag=True):
    name: str
    upload: int  # tells the attempts at one file apart
    start: int
    data: bytes
    is_last: bool


_Outcome = Literal["done", "missing", "lasting", "passing"]
_ERRORS = {"missing": FileNotFoundError, "lasting": StoreError, "passing": OSError}
_encode = msgspec.msgpack.encode
_request = msgspec.msgpack.Decoder(_Read | _Append).decode
_reply = msgspec.msgpack.Decoder(tuple[_Outcome, bytes]).decode


class RelayedFiles:
    """The task's end. It pickles, and connects when it is first used."""

    def __init__(self, endpoint: Endpoint, shown: str) -> None:
        self.shown, self._endpoint = shown, endpoint
        self._client = CallClient(endpoint)

    def __reduce__(self) -> tuple[Any, ...]:
        return RelayedFiles, (self._endpoint, self.shown)

    def connected(self) -> Files:
        return self

    def read(self, name: str, start: int = 0, size: int | None = None) -> bytes:
        return self._ask(_Read(name, start, size))

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Write]:
        # Each chunk waits for the next, so that a file of one chunk takes one request.
        held = _Append(name, secrets.randbits(63), 0, b"", False)

        def write(chunk: bytes) -> None:
            if held.data:
                self._ask(held)
            held.start, held.data = held.start + len(held.data), chunk

        yield write
        held.is_last = True
        self._ask(held)

    def _ask(self, request: _Read | _Append) -> bytes:
        outcome, data = _reply(self._client.call(_encode(request)))
        if outcome != "done":
            raise _ERRORS[outcome](data.decode())
        return data


@dataclass
class _Upload:
    number: int
    file: contextlib.ExitStack
    write: Write
    size: int = 0
    used_at: float = 0.0


class Relay:
    """The coordinator's end. `files` returns the location."""

    def __init__(self, files: Callable[[], Files]) -> None:
        self._files = files
        self._uploads: dict[str, _Upload] = {}
        self._lock = threading.Lock()

    def answer(self, message: bytes) -> bytes:
        request = _request(message)
        try:
            if isinstance(request, _Read):
                return _encode(("done", self._files().read(*msgspec.structs.astuple(request))))
            with self._lock:
                self._append(request)
            return _encode(("done", b""))
        except Exception as error:  # each file system has exceptions of its own
            missing = isinstance(error, FileNotFoundError) and isinstance(request, _Read)
            kind = "lasting" if isinstance(error, StoreError) else "passing"
            return _encode(("missing" if missing else kind, str(error).encode(errors="replace")))

    def _append(self, request: _Append) -> None:
        name, now = request.name, time.monotonic()
        for idle in [name for name, one in self._uploads.items() if now - one.used_at > PATIENCE]:
            self._abandon(idle)  # its task has died
        if request.start == 0:
            self._abandon(name)
            file = contextlib.ExitStack()
            write = file.enter_context(self._files().writing(name))
            self._uploads[name] = _Upload(request.upload, file, write)
        upload = self._uploads.get(name)
        if upload is None or (upload.number, upload.size) != (request.upload, request.start):
            raise OSError(f"the upload of {name} was interrupted")
        try:
            upload.write(request.data)
        except Exception:
            self._abandon(name)
            raise
        upload.size, upload.used_at = upload.size + len(request.data), now
        if request.is_last:
            self._uploads.pop(name).file.close()

    def _abandon(self, name: str) -> None:
        if upload := self._uploads.pop(name, None):
            with contextlib.suppress(Exception), upload.file:
                raise InterruptedError
