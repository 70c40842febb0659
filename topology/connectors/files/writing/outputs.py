"""Where a file sink's staged bytes go at a commit: the end of one file, or a file of their own."""

import contextlib
import fcntl
import gzip
import os
import re
import shutil
from collections.abc import Iterator
from typing import IO

from fsspec.implementations.local import LocalFileSystem

from rainband.topology.connectors.common.urls import is_url, shown

from ..remote import Options, filesystem, info

PART = "{part}"
_OFFSET = 20  # bytes at the start of a staged file, for where it is being appended


class Output:
    """Staged files lie beside the output, under names that begin with a dot."""

    def __init__(self, path: str, options: Options) -> None:
        self.path = path
        self._system, inner = (
            filesystem(path, options) if is_url(path) else (LocalFileSystem(), path)
        )
        self._folder, _, self._name = inner.rpartition("/")
        self._prefix = f".{self._name.replace(PART, 'part')}."
        self.packed = path.endswith(".gz")

    def create(self, staged: str, header: bytes) -> IO[bytes]:
        file: IO[bytes] = self._system.open(self._staged(staged), "wb")
        return file

    def seal(self, file: IO[bytes]) -> None:
        if not is_url(self.path):
            file.flush()
            os.fsync(file.fileno())
            self._sync_folder()
        file.close()

    def is_staged(self, staged: str) -> bool:
        return info(self._system, self._staged(staged)) is not None

    def staged(self, start: str) -> list[str]:
        names = [name for name in self._names() if name.startswith(self._prefix + start)]
        return [name.removeprefix(self._prefix) for name in names]

    def discard(self, staged: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._system.rm_file(self._staged(staged))

    def make_folder(self) -> None:
        if not self._system.async_impl:  # an object store has none, and would make a bucket
            self._system.makedirs(self._folder or "/", exist_ok=True)

    def claim(self, owner: str) -> None:
        """Leaves a note by which a resumed run knows the output for its own."""
        self._system.pipe_file(self._staged(owner), self._head())

    def is_claimed(self, owner: str) -> bool:
        noted = self.is_staged(owner)
        return noted and self._head().startswith(self._system.cat_file(self._staged(owner)))

    def existing(self) -> list[str]:
        """The names of the output's files that hold something."""
        raise NotImplementedError

    def clear(self) -> None:
        for name in self.existing():
            self._system.rm_file(f"{self._folder}/{name}")

    def publish(self, staged: str, part: str, header: bytes) -> None:
        raise NotImplementedError

    def mend(self) -> None:
        """Completes what a dead task was publishing."""

    def _head(self) -> bytes:
        return b""

    def _pack(self, data: bytes) -> bytes:
        return gzip.compress(data, mtime=0) if self.packed and data else data

    def _staged(self, staged: str) -> str:
        return f"{self._folder}/{self._prefix}{staged}"

    def _names(self) -> list[str]:
        self._system.invalidate_cache()
        try:
            return [
                p.rpartition("/")[2] for p in self._system.ls(self._folder or "/", detail=False)
            ]
        except FileNotFoundError:
            return []

    def _sync_folder(self) -> None:
        folder = os.open(self._folder or "/", os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


class Parts(Output):
    """Each commit of each task makes a file, which appears whole."""

    def create(self, staged: str, header: bytes) -> IO[bytes]:
        file = super().create(staged, header)
        file.write(self._pack(header))
        return file

    def existing(self) -> list[str]:
        ours = re.compile(r"\d{13,}-\d+-\w{8}".join(map(re.escape, self._name.split(PART))))
        return sorted(filter(ours.fullmatch, self._names()))

    def publish(self, staged: str, part: str, header: bytes) -> None:
        source, target = self._staged(staged), f"{self._folder}/{self._name.replace(PART, part)}"
        if is_url(self.path):
            try:
                self._system.cp_file(source, target)
            except NotImplementedError:  # SFTP and FTP can only rename
                self._system.mv(source, target)
            else:
                self.discard(staged)
        else:
            os.rename(source, target)
            self._sync_folder()


class OneFile(Output):
    """Commits are appended under a lock. Nothing that was written is ever taken back.

    A staged file is first given the offset where it will begin, and one fixed name. So whoever
    has the lock next can complete it.
    """

    _CURRENT = "appending"

    def create(self, staged: str, header: bytes) -> IO[bytes]:
        file = super().create(staged, header)
        file.write(bytes(_OFFSET))
        return file

    def existing(self) -> list[str]:
        return [self._name] if os.path.exists(self.path) and os.path.getsize(self.path) else []

    def clear(self) -> None:
        super().clear()
        self.discard(self._CURRENT)

    def mend(self) -> None:
        with self._locked():
            pass

    def publish(self, staged: str, part: str, header: bytes) -> None:
        with self._locked() as file:
            if not self.is_staged(staged):
                return
            self._begin(file, header)
            with open(self._staged(staged), "r+b") as source:
                source.write(b"%*d" % (_OFFSET, file.seek(0, os.SEEK_END)))
                source.flush()
                os.fsync(source.fileno())
            os.rename(self._staged(staged), self._staged(self._CURRENT))
            self._sync_folder()
            self._complete(file)

    def _head(self) -> bytes:
        with contextlib.suppress(FileNotFoundError), open(self.path, "rb") as file:
            return file.read(256)
        return b""

    @contextlib.contextmanager
    def _locked(self) -> Iterator[IO[bytes]]:
        with open(self.path, "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self._complete(file)
            yield file

    def _begin(self, file: IO[bytes], header: bytes) -> None:
        """Writes the header, or checks that what is there can be carried on."""
        if not file.seek(0, os.SEEK_END):
            file.write(self._pack(header))
        elif header:
            file.seek(0)
            found = (gzip.GzipFile(fileobj=file, mode="rb") if self.packed else file).read(
                len(header)
            )
            if found.rstrip(b"\r\n") != header.rstrip(b"\r\n"):
                raise ValueError(
                    f"{shown(self.path)} does not begin with the header {header!r}, so its rows "
                    "would not line up. Write to another file."
                )
        if not self.packed and file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            file.write(b"" if file.read(1) == b"\n" else b"\n")
        file.flush()

    def _complete(self, file: IO[bytes]) -> None:
        if not self.is_staged(self._CURRENT):
            return
        with open(self._staged(self._CURRENT), "rb") as source:
            written = file.seek(0, os.SEEK_END) - int(source.read(_OFFSET))
            source.seek(_OFFSET + max(written, 0))
            if self.packed:
                shutil.copyfileobj(source, file)
            # Each write ends with a line, since a reader may come between two.
            while data := source.read(2**20) + source.readline():
                file.write(data)
                file.flush()
        file.flush()
        os.fsync(file.fileno())
        self.discard(self._CURRENT)


def output(path: str, options: Options) -> Output:
    return (Parts if PART in path else OneFile)(path, options)
