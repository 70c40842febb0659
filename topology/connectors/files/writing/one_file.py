"""The output that is one local file, which all tasks append to and which may be rotated."""

import contextlib
import fcntl
import gzip
import logging
import os
import re
from collections.abc import Iterator
from typing import IO

from .appends import MARK_SIZE, Append
from .outputs import FileOutput, sync

_CURRENT, _LOCK, _NEXT = "appending", "lock", "next"
_CLAIMED = 256  # how many of the output's first bytes a claim holds


class OneFile(FileOutput):
    """Appends each commit to one file, under a lock. Nothing that was written is ever removed.

    Before an append, the staged file records where it will begin, and is renamed to a fixed name.
    If the task then dies, whoever takes the lock next can finish the append.

    The claim holds the output's first bytes. It is renewed before each append, so it also covers a
    file that the sink begins after a rotation.
    """

    def __init__(self, path: str, owner: str, log: logging.Logger) -> None:
        super().__init__(path, owner)
        self._log = log
        self._last: tuple[Append, int] | None = None  # with the inode that it went to

    def close(self) -> None:
        if self._last and os.path.exists(self.path):
            with self._locked():
                self._check_last()

    def create(self, staged: str, header: bytes) -> IO[bytes]:
        file = super().create(staged, header)
        file.write(bytes(MARK_SIZE))
        return file

    def existing(self) -> list[str]:
        return [self._name] if _head(self.path) else []

    def is_a_sinks(self) -> bool:
        return self.is_staged(_LOCK)

    def claim(self) -> None:
        with self._locked(), open(self.path, "ab"):
            self._claim(_head(self.path))

    def is_claimed(self) -> bool:
        head, claimed = _head(self.path), _head(self._staged(self._owner))
        return head[: len(claimed)] == claimed[: len(head)]

    def publish(self, staged: str, part: str, header: bytes) -> None:
        with self._locked():
            self._check_last()
            self._finish(header)
            if self.is_staged(staged):
                self._append(staged, header)

    def finish_interrupted(self, header: bytes | None) -> None:
        if self.is_staged(_CURRENT):
            with self._locked():
                self._finish(header)

    def drop_interrupted(self) -> None:
        self.discard(_CURRENT)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        # A lock on the output itself would stay with the old file in a rotation.
        with open(self._staged(_LOCK), "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _append(self, staged: str, header: bytes) -> None:
        with contextlib.ExitStack() as stack, open(self.path, "a+b") as file:
            append = Append(stack.enter_context(open(self._staged(staged), "r+b")), self.compressed)
            while True:
                size, lead = file.seek(0, os.SEEK_END), self._lead(file, header)
                file.seek(0)
                self._claim((file.read(_CLAIMED) + lead + append.head(_CLAIMED))[:_CLAIMED])
                file.write(lead)
                append.begin(file)
                os.rename(self._staged(staged), self._staged(staged := _CURRENT))
                self._sync_folder()
                # Begin again if the file was truncated while the disk was synced.
                if file.seek(0, os.SEEK_END) >= size + len(lead):
                    break
            append.write(file, 0)
            self._last = append, os.fstat(file.fileno()).st_ino
            stack.pop_all()
        self.discard(_CURRENT)

    def _check_last(self) -> None:
        """Restores this task's last append, if it came between a rotation's copy and truncation."""
        if self._last is None:
            return
        (append, inode), self._last = self._last, None
        with contextlib.closing(append), contextlib.suppress(FileNotFoundError):
            with open(self.path, "rb") as file:
                if os.fstat(file.fileno()).st_ino != inode or append.is_in(file):
                    return
            if not append.finish(self.path, self._rotations(), self._staged(_NEXT)):
                self._log.warning(
                    "%s was truncated, and no copy in its folder holds its last lines, so they may "
                    "be lost. Rotate it by renaming, or under `flock %s`.",
                    self.path,
                    self._staged(_LOCK),
                )

    def _finish(self, header: bytes | None) -> None:
        """Finishes an interrupted append in the file that it began in, or else makes it again.

        Making it again may begin a new file, so that is left for a caller who knows the `header`.
        """
        if not self.is_staged(_CURRENT):
            return
        with open(self._staged(_CURRENT), "rb") as source:
            append = Append(source, self.compressed)
            finished = append.finish(self.path, self._rotations(), self._staged(_NEXT))
        if finished:
            self._sync_folder()
            self.discard(_CURRENT)
        elif header is not None:
            self._log.warning(
                "An append to %s was interrupted, and no file in its folder holds any of it. It is "
                "made again, so a rotated file that was moved elsewhere may repeat some lines.",
                self.path,
            )
            self._append(_CURRENT, header)

    def _rotations(self) -> list[str]:
        """Returns the files that are named as the output's rotations are, and are no sink's own."""
        stem, extension = os.path.splitext(self._name)
        after = re.escape(self._name) + r"[._~-].*"  # out.txt.1, out.txt-20250314.gz
        before = rf"{re.escape(stem)}[._-]\d.*{re.escape(extension)}(\.\w+)?"  # out-1.txt
        names = filter(re.compile(f"{after}|{before}").fullmatch, self._names(stem))
        free = (name for name in names if not os.path.exists(f"{self._folder}/.{name}.{_LOCK}"))
        return [f"{self._folder}/{name}" for name in free]

    def _lead(self, file: IO[bytes], header: bytes) -> bytes:
        """Returns what must come before more lines: an empty file's header, or a missing newline.

        Raises if the file has another header.
        """
        if not file.seek(0, os.SEEK_END):
            return self._compress(header)
        file.seek(0)
        text = gzip.GzipFile(fileobj=file, mode="rb") if self.compressed else file
        if header and text.read(len(header)).rstrip(b"\r\n") != header.rstrip(b"\r\n"):
            raise ValueError(
                f"{self.path} does not begin with the header {header!r}, so its rows would not "
                "line up. Write to another file."
            )
        file.seek(-1, os.SEEK_END)
        return b"" if self.compressed or file.read(1) == b"\n" else b"\n"

    def _claim(self, head: bytes) -> None:
        path = self._staged(self._owner)
        if self.is_staged(self._owner) and _head(path) == head:
            return
        with open(self._staged(_NEXT), "wb") as file:
            file.write(head)
            sync(file)
        os.replace(self._staged(_NEXT), path)
        self._sync_folder()


def _head(path: str) -> bytes:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read(_CLAIMED)
    return b""
