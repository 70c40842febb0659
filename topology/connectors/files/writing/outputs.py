"""Publishes a sink's staged bytes at a commit, by appending to one file or as a new file."""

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
_OFFSET = 20  # bytes reserved at the start of a staged file, for its offset in the output


class FileOutput:
    """A sink's output, and the staged files beside it, whose names begin with a dot."""

    def __init__(self, path: str, options: Options) -> None:
        self.path = path
        self._system, inner = (
            filesystem(path, options) if is_url(path) else (LocalFileSystem(), path)
        )
        self._folder, _, self._name = inner.rpartition("/")
        self._prefix = f".{self._name.replace(PART, 'part')}."
        self.compressed = path.endswith(".gz")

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
        # An object store has no folders, and this would create a bucket.
        if not self._system.async_impl:
            self._system.makedirs(self._folder or "/", exist_ok=True)

    def claim(self, owner: str) -> None:
        """Writes a hidden file by which a resumed run recognises the output as its own."""
        self._system.pipe_file(self._staged(owner), self._head())

    def is_claimed(self, owner: str) -> bool:
        noted = self.is_staged(owner)
        return noted and self._head().startswith(self._system.cat_file(self._staged(owner)))

    def existing(self) -> list[str]:
        """Returns the names of the output files that already exist and hold data."""
        raise NotImplementedError

    def clear(self) -> None:
        for name in self.existing():
            self._system.rm_file(f"{self._folder}/{name}")

    def publish(self, staged: str, part: str, header: bytes) -> None:
        raise NotImplementedError

    def finish_interrupted(self) -> None:
        """Finishes any publication that a task left half done when it died."""

    def _head(self) -> bytes:
        return b""

    def _compress(self, data: bytes) -> bytes:
        return gzip.compress(data, mtime=0) if self.compressed and data else data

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


class Parts(FileOutput):
    """Publishes each commit of each task as a new file, which appears atomically."""

    def create(self, staged: str, header: bytes) -> IO[bytes]:
        file = super().create(staged, header)
        file.write(self._compress(header))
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


class OneFile(FileOutput):
    """Appends each commit to one file, under a lock. Nothing that was written is ever removed.

    Before an append, the staged file records the offset at which it will begin, and is renamed to a
    fixed name. If the task then dies, whoever takes the lock next can finish the append.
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

    def finish_interrupted(self) -> None:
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
        """Writes the header to an empty file, or checks that an existing file has the same one."""
        if not file.seek(0, os.SEEK_END):
            file.write(self._compress(header))
        elif header:
            file.seek(0)
            found = (gzip.GzipFile(fileobj=file, mode="rb") if self.compressed else file).read(
                len(header)
            )
            if found.rstrip(b"\r\n") != header.rstrip(b"\r\n"):
                raise ValueError(
                    f"{shown(self.path)} does not begin with the header {header!r}, so its rows "
                    "would not line up. Write to another file."
                )
        if not self.compressed and file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            file.write(b"" if file.read(1) == b"\n" else b"\n")
        file.flush()

    def _complete(self, file: IO[bytes]) -> None:
        if not self.is_staged(self._CURRENT):
            return
        with open(self._staged(self._CURRENT), "rb") as source:
            written = file.seek(0, os.SEEK_END) - int(source.read(_OFFSET))
            source.seek(_OFFSET + max(written, 0))
            if self.compressed:
                shutil.copyfileobj(source, file)
            # Write whole lines, since a reader may look at the file between two writes.
            while data := source.read(2**20) + source.readline():
                file.write(data)
                file.flush()
        file.flush()
        os.fsync(file.fileno())
        self.discard(self._CURRENT)


def output(path: str, options: Options) -> FileOutput:
    return (Parts if PART in path else OneFile)(path, options)
