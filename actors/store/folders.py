"""Gives temporary files, a local disk and fsspec URLs one interface: a flat folder of files."""

import contextlib
import errno
import os
import re
import secrets
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, Protocol, TypeVar

from rainband.topology.core.disks import sync_folder
from rainband.topology.core.storage_errors import is_passing

from .manifest import StoreError
from .requests import StoreFailed

T = TypeVar("T")

_IN_MEMORY = 64 << 10
_UPLOAD_BLOCK = 8 << 20  # what an object store's client holds in memory
_AT_ONCE = 10  # requests to an object store, which is as many connections as botocore keeps
_CONDITIONAL = {"s3", "gcs", "abfs"}  # fsspec's protocols that can create a file only if it is new
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict")  # S3's codes
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


Write = Callable[[bytes], object]


class Files(Protocol):
    """What a task needs of the location. Several threads may use it at once."""

    shown: str  # the location for use in messages, without any password

    def read(self, name: str, start: int = 0, size: int | None = None) -> bytes: ...

    def writing(self, name: str) -> contextlib.AbstractContextManager[Write]:
        """Writes a file in pieces, or writes it again. At the end it would survive a power cut."""


class Folder(Files, Protocol):
    prompt: bool  # True if a failed call cannot still take effect later, as it may over a network

    def names(self) -> list[str]: ...

    def write(self, files: Mapping[str, bytes]) -> None:
        """Writes the files, and returns once they would survive a power cut."""

    def create(self, name: str, data: bytes) -> None:
        """Writes a new file atomically. Raises `FileExistsError` if the name is taken."""

    def remove(self, names: Collection[str]) -> None: ...

    def for_each(self, names: Collection[str], action: Callable[[str], T]) -> list[T]:
        """Returns an action's result for each name. An object store takes several at once."""
        return list(map(action, names))


def open_folder(location: str | None, options: Mapping[str, Any]) -> Folder:
    if location is None:
        return Embedded()
    return Remote(location, options) if "://" in location else Local(location)


def failure_of(error: Exception, *places: str | None) -> StoreFailed:
    """Describes an error of any file system, each of which has exceptions of its own."""
    if isinstance(error, StoreError):
        return StoreFailed(str(error), lasting=True)
    place = " or ".join(show(place) for place in places if place) or "The temporary folder"
    return StoreFailed(f"{place}: {type(error).__name__}: {error}", lasting=False)


def show(location: str) -> str:
    return (
        re.sub(r"://[^/]*@", "://", location).partition("?")[0] if "://" in location else location
    )


class Embedded(Folder):
    """Keeps unnamed temporary files on this node, so none is left behind however the run ends."""

    shown = "the temporary folder"
    prompt = True

    def __init__(self) -> None:
        self._files: dict[str, IO[bytes]] = {}
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        return list(self._files)

    def read(self, name: str, start: int = 0, size: int | None = None) -> bytes:
        with self._lock:
            if name not in self._files:
                raise FileNotFoundError(name)
            self._files[name].seek(start)
            return self._files[name].read(-1 if size is None else size)

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Write]:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY))
            yield file.write
            file.flush()
            stack.pop_all()
        self.remove([name])
        self._files[name] = file

    def write(self, files: Mapping[str, bytes]) -> None:
        for name, data in files.items():
            with self.writing(name) as write:
                write(data)

    def create(self, name: str, data: bytes) -> None:
        self.write({name: data})

    def remove(self, names: Collection[str]) -> None:
        with self._lock:
            for name in self._files.keys() & names:
                self._files.pop(name).close()

    def __del__(self) -> None:
        self.remove(self.names())


class Local(Folder):
    prompt = True

    def __init__(self, path: str) -> None:
        self.shown = self._path = path

    def names(self) -> list[str]:
        try:
            return os.listdir(self._path)
        except FileNotFoundError:
            return []

    def read(self, name: str, start: int = 0, size: int | None = None) -> bytes:
        with open(os.path.join(self._path, name), "rb") as file:
            file.seek(start)
            return file.read(size)

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Write]:
        draft = _draft_of(name)  # so that an attempt which was given up on harms no later one
        self._make(self._path)
        try:
            with open(os.path.join(self._path, draft), "xb") as file:
                yield file.write
                file.flush()
                os.fsync(file.fileno())
            os.replace(file.name, os.path.join(self._path, name))
        except Exception:
            self.remove([draft])
            raise
        sync_folder(self._path)

    def write(self, files: Mapping[str, bytes]) -> None:
        self._make(self._path)
        for name, data in files.items():
            with open(os.path.join(self._path, name), "xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        if files:
            sync_folder(self._path)

    def create(self, name: str, data: bytes) -> None:
        draft = _draft_of(name)
        source, target = os.path.join(self._path, draft), os.path.join(self._path, name)
        try:
            self.write({draft: data})
            os.link(source, target)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            if os.path.exists(target):
                raise FileExistsError(target) from None
            os.rename(source, target)
        finally:
            self.remove([draft])
        sync_folder(self._path)

    def remove(self, names: Collection[str]) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(self._path, name))

    def _make(self, path: str) -> None:
        if not os.path.isdir(path):
            self._make(os.path.dirname(path))
            with contextlib.suppress(FileExistsError):
                os.mkdir(path)
            sync_folder(os.path.dirname(path))


def _draft_of(name: str) -> str:
    return f"{name}.{secrets.token_hex(4)}.draft"


class Remote(Folder):
    """A folder at any fsspec URL.

    An object store's client is shared by threads. Any other, such as FTP's, is one connection. So
    each thread has its own, and makes a new one after an error.
    """

    prompt = False

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.shown = show(url)
        self._url, self._options = url, {"skip_instance_cache": True, **options}
        system, root = self._connect()
        self._root = root.rstrip("/")
        self._shared = system if system.async_impl else None
        self._own = threading.local()
        self._own.system = system
        protocols = [system.protocol] if isinstance(system.protocol, str) else system.protocol
        # A store with no rename of its own keeps whole objects, and fsspec's would read a glob.
        renames = type(system).mv.__module__ != "fsspec.spec"
        self._writes_whole = not (renames and _CONDITIONAL.isdisjoint(protocols))
        self._made = False

    def names(self) -> list[str]:
        # For FTP, fsspec also gives an empty list if the server was busy, so that is checked.
        return self._list() or ([] if self._shared else self._list())

    def read(self, name: str, start: int = 0, size: int | None = None) -> bytes:
        end = None if size is None else start + size
        with self._connection() as system:
            return bytes(system.cat_file(self._path(name), start=start or None, end=end))

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Write]:
        self.write({})
        with self._connection() as system:
            file = system.open(self._path(name), "wb", block_size=_UPLOAD_BLOCK)
            try:
                yield file.write
                file.close()
            except BaseException:
                with contextlib.suppress(Exception):
                    file.discard()
                with contextlib.suppress(AttributeError):
                    file.closed = True  # or it would be completed when it is collected
                raise

    def write(self, files: Mapping[str, bytes]) -> None:
        with self._connection() as system:
            # An object store needs no folder. There `makedirs` would create a mistyped bucket.
            if not self._made and not system.async_impl:
                system.makedirs(self._root, exist_ok=True)
            self._made = True
            if files:
                system.pipe({self._path(name): data for name, data in files.items()})

    def create(self, name: str, data: bytes) -> None:
        if self._writes_whole:
            return self._create_if_new(name, data)
        draft = _draft_of(name)  # so that a write that is cut short leaves no file of that name
        self.write({draft: data})
        if name in self.names():
            self.remove([draft])
            raise FileExistsError(name)
        with self._connection() as system:
            system.mv(self._path(draft), self._path(name))
        return None

    def remove(self, names: Collection[str]) -> None:
        def remove_one(name: str) -> None:  # `rm` would read the path as a glob
            with contextlib.suppress(FileNotFoundError), self._connection() as system:
                system.rm_file(self._path(name))

        self.for_each(names, remove_one)

    def for_each(self, names: Collection[str], action: Callable[[str], T]) -> list[T]:
        if self._shared is None or len(names) < 2:
            return super().for_each(names, action)
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return list(pool.map(action, names))

    def _list(self) -> list[str]:
        try:
            with self._connection() as system:
                system.invalidate_cache()
                return [path.rpartition("/")[2] for path in system.ls(self._root, detail=False)]
        except FileNotFoundError:
            return []

    def _create_if_new(self, name: str, data: bytes) -> None:
        self.write({})
        try:
            with self._connection() as system:
                system.pipe_file(self._path(name), data, mode="create")
        except OSError as error:
            # s3fs raises FileExistsError only if the reply names the condition, as AWS's does.
            reply = getattr(error.__cause__, "response", None)
            if isinstance(reply, dict) and reply.get("Error", {}).get("Code") in _LOST_RACE:
                raise FileExistsError(name) from error
            raise

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Any]:
        system = self._shared or getattr(self._own, "system", None) or self._connect()[0]
        self._own.system = None
        try:
            yield system
        except FileNotFoundError as error:
            if is_passing(error):  # for FTP, fsspec raises this whatever went wrong
                raise OSError(str(error.__cause__)) from error
            raise
        self._own.system = system

    def _connect(self) -> tuple[Any, str]:
        import fsspec

        try:
            found: tuple[Any, str] = fsspec.core.url_to_fs(self._url, **self._options)
        except (ImportError, ValueError, TypeError) as error:
            # Imported here, since it imports every connector.
            from rainband.topology.core.extras import install_command

            s3 = self._url.startswith("s3")
            cure = f"run `{install_command('s3')}`" if s3 else "install its package"
            raise StoreError(
                f"fsspec cannot open {self.shown}: {error}. Check the URL and storage_options, or "
                f"{cure}."
            ) from None
        return found
