"""The checkpoint store as a simulated task sees it: each chunk takes time, and may meet a fault."""

import contextlib
from collections.abc import Callable, Iterator

from ..store.folders import Files, Write
from .clock import VirtualClock

CHUNK_TIME = 0.0002  # seconds


class SlowFiles:
    """`on_chunk` is called before each chunk, and raises if the store is to fail."""

    def __init__(self, files: Files, clock: VirtualClock, on_chunk: Callable[[], None]) -> None:
        self._files, self._clock, self._on_chunk = files, clock, on_chunk
        self.shown = files.shown

    def read(self, name: str, start: int = 0, size: int | None = None) -> bytes:
        self._wait()
        return self._files.read(name, start, size)

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Write]:
        with self._files.writing(name) as write:
            yield write
            self._wait()

    def _wait(self) -> None:
        self._on_chunk()
        self._clock.sleep(CHUNK_TIME)
