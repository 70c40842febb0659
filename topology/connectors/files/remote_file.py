"""Reads a file at a URL, with errors that are safe to show."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

from rainband.topology.core.storage_errors import http_status, is_passing

from ..common.urls import is_http, shown
from .remote import Options, cause, filesystem, outages


class RemoteFile(io.RawIOBase):
    """A remote file whose errors name its URL, without the URL's secrets.

    It raises `Unreachable` for a trouble that may pass, and `FileNotFoundError` if the file that
    was opened has been removed or replaced. `opening` is for fsspec's `open`.
    """

    def __init__(self, url: str, options: Options, **opening: Any) -> None:
        self._url = url
        self._file: Any = None
        with self._explained():
            system, path = filesystem(url, options)
            system.invalidate_cache()
            self._file = system.open(path, "rb", **opening)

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
        with outages(self._url):
            try:
                yield
            except Exception as error:  # each store raises its own types
                if is_passing(error):
                    raise
                cure = "Check the store and storage_options, and run again."
                if is_http(self._url) and isinstance(error, ValueError):
                    cure = (
                        "The server must give sizes and ranges. Download the file, and read that."
                    )
                why = f"{shown(self._url)} cannot be read: {cause(error, [self._url])}. {cure}"
                raise (FileNotFoundError if _is_gone(error) else OSError)(why) from None


def _is_gone(error: Exception) -> bool:
    """Whether the file was removed or replaced. For HTTP, any error comes as a missing file."""
    if status := http_status(error.__cause__ or error):
        return status in (404, 410, 412)
    return isinstance(error, FileNotFoundError) or type(error).__name__ == "FileExpired"
