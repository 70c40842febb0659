"""Reads a file at a URL, with errors that are safe to show."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

from ..common.urls import is_http, shown
from .remote import Options, cause, filesystem


class RemoteFile(io.RawIOBase):
    """A remote file whose errors name its URL, without the URL's secrets."""

    def __init__(self, url: str, options: Options) -> None:
        self._url = url
        self._file: Any = None
        system, path = filesystem(url, options)
        system.invalidate_cache()
        with self._explained():
            self._file = system.open(path, "rb")

    def read(self, size: int = -1) -> bytes:
        with self._explained():
            data: bytes = self._file.read(size)
        return data

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        with self._explained():
            self._file.seek(offset, whence)
        return self.tell()

    def tell(self) -> int:
        return int(self._file.tell())

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each store raises its own types
            cure = "Check the store and storage_options, and run again."
            if is_http(self._url) and isinstance(error, ValueError):
                cure = "The server must give sizes and ranges. Download the file, and read that."
            kind = FileNotFoundError if isinstance(error, FileNotFoundError) else OSError
            why = cause(error, [self._url])
            raise kind(f"{shown(self._url)} cannot be read: {why}. {cure}") from None
