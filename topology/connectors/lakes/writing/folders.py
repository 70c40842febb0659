"""Reads and writes whole files below one folder, on a disk or in a store. A file appears at once.

A name is a path below the folder. Every call is safe to repeat.
"""

import contextlib
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from rainband.topology.connectors.files import remote
from rainband.topology.connectors.files.writing.outputs import sync
from rainband.topology.core.disks import sync_folder

Fill = Callable[[IO[bytes]], object]


class Folder:
    def read(self, name: str) -> bytes:
        """Returns a file's contents, or raises `FileNotFoundError`."""
        raise NotImplementedError

    def write(self, name: str, data: bytes) -> None:
        raise NotImplementedError

    def names(self, folder: str) -> list[str]:
        """Returns the names of the files and folders directly in a folder, without its own."""
        raise NotImplementedError

    def remove(self, name: str) -> None:
        raise NotImplementedError


class FullFolder(Folder):
    """A folder that Parquet files can be published in."""

    def create(self, name: str, data: bytes) -> None:
        """Writes a file, or raises `FileExistsError`."""
        raise NotImplementedError

    def publish(self, name: str, fill: Fill, draft: str) -> None:
        """Has `fill` write a file, unless it exists. It may be at `draft` until it is whole."""
        raise NotImplementedError

    def files(self) -> Iterator[str]:
        """Yields the names of all files below the folder."""
        raise NotImplementedError


class DiskFolder(FullFolder):
    def __init__(self, path: str) -> None:
        self._root = path

    def read(self, name: str) -> bytes:
        with open(f"{self._root}/{name}", "rb") as file:
            return file.read()

    def write(self, name: str, data: bytes) -> None:
        self._put(name, lambda file: file.write(data), _draft(name), os.replace)

    def create(self, name: str, data: bytes) -> None:
        self._put(name, lambda file: file.write(data), _draft(name), _link)

    def publish(self, name: str, fill: Fill, draft: str) -> None:
        if not os.path.exists(f"{self._root}/{name}"):
            self._put(name, fill, draft, os.replace)

    def names(self, folder: str) -> list[str]:
        with contextlib.suppress(FileNotFoundError):
            return os.listdir(f"{self._root}/{folder}")
        return []

    def files(self) -> Iterator[str]:
        for folder, _, names in os.walk(self._root):
            yield from (os.path.relpath(f"{folder}/{name}", self._root) for name in names)

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.remove(f"{self._root}/{name}")

    def _put(self, name: str, fill: Fill, draft: str, move: Callable[[str, str], None]) -> None:
        source, target = f"{self._root}/{draft}", f"{self._root}/{name}"
        _make(os.path.dirname(source))
        try:
            with open(source, "wb") as file:
                fill(file)
                sync(file)
            _make(os.path.dirname(target))
            move(source, target)
        finally:
            self.remove(draft)
        sync_folder(os.path.dirname(target))


class FsspecFolder(FullFolder):
    """`system` returns fsspec's file system. It is asked each time, since one may be dropped."""

    def __init__(self, system: Callable[[], Any], path: str) -> None:
        self._system, self._root = system, path.rstrip("/")

    def read(self, name: str) -> bytes:
        data: bytes = self._system().cat_file(f"{self._root}/{name}")
        return data

    def write(self, name: str, data: bytes) -> None:
        self._put(name, lambda system, path: system.pipe_file(path, data), _draft(name))

    def create(self, name: str, data: bytes) -> None:
        system, path = self._system(), f"{self._root}/{name}"
        if remote.info(system, path):
            raise FileExistsError(name)
        if not system.async_impl:
            return self.write(name, data)
        try:
            system.pipe_file(path, data, mode="create")
        except Exception:  # each store has its own error for a condition that failed
            if remote.info(system, path):
                raise FileExistsError(name) from None
            raise
        return None

    def publish(self, name: str, fill: Fill, draft: str) -> None:
        if remote.info(self._system(), f"{self._root}/{name}"):
            return
        with tempfile.NamedTemporaryFile() as file:
            fill(file.file)
            file.flush()
            self._put(name, lambda system, path: _upload(system, file.name, path), draft)

    def names(self, folder: str) -> list[str]:
        system, path = self._system(), f"{self._root}/{folder}".rstrip("/")
        return [name.rpartition("/")[2] for name, _ in remote.children(system, path)]

    def files(self) -> Iterator[str]:
        for path, info in remote.matches(self._system(), f"{self._root}/**").items():
            if info["type"] == "file":
                yield path.removeprefix(f"{self._root}/")

    def remove(self, name: str) -> None:
        remote.remove(self._system(), f"{self._root}/{name}")

    def _put(self, name: str, put: Callable[[Any, str], object], draft: str) -> None:
        system, source, target = self._system(), f"{self._root}/{draft}", f"{self._root}/{name}"
        if system.async_impl:  # an object store has no folders, and shows only whole files
            put(system, target)
            return
        for path in source, target:
            system.makedirs(path.rpartition("/")[0], exist_ok=True)
        put(system, source)
        system.mv(source, target)


class ArrowFolder(Folder):
    """A folder in an object store. `system` returns pyarrow's file system for it."""

    def __init__(self, system: Callable[[], Any], path: str) -> None:
        self._system, self._root = system, path and f"{path.rstrip('/')}/"

    def read(self, name: str) -> bytes:
        with self._system().open_input_file(self._root + name) as file:
            data: bytes = file.read()
        return data

    def write(self, name: str, data: bytes) -> None:
        # The buffer makes Arrow pass on bytes, which is all that deltalake's file takes.
        with self._system().open_output_stream(self._root + name, None, len(data) + 1) as file:
            file.write(data)

    def names(self, folder: str) -> list[str]:
        from pyarrow.fs import FileSelector

        selector = FileSelector(self._root + folder, allow_not_found=True)
        return [info.base_name for info in self._system().get_file_info(selector)]

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._system().delete_file(self._root + name)


def _draft(name: str) -> str:
    return f"{name}.{secrets.token_hex(4)}.draft"


def _upload(system: Any, source: str, path: str) -> None:
    if system.async_impl:
        system.put_file(source, path)
        return
    with open(source, "rb") as file, system.open(path, "wb") as target:
        shutil.copyfileobj(file, target, 2**20)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # the file exists, or the disk has no hard links
        if os.path.exists(target):
            raise FileExistsError(target) from None
        os.replace(source, target)


def _make(folder: str) -> None:
    if not os.path.isdir(folder):
        _make(os.path.dirname(folder))
        os.makedirs(folder, exist_ok=True)
        sync_folder(os.path.dirname(folder))
