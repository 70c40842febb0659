"""Gives temporary files, a local disk and fsspec URLs one interface: a flat folder of files."""

import contextlib
import errno
import os
import re
import secrets
import tempfile
from collections.abc import Collection, Mapping
from typing import IO, Any, Protocol

from .manifest import StoreError

_IN_MEMORY = 64 << 10
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict")  # S3's codes
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)


class Folder(Protocol):
    shown: str  # the location for use in messages, without any password
    prompt: bool  # True if a failed call cannot still take effect later, as it may over a network

    def names(self) -> list[str]: ...

    def read(self, name: str) -> bytes: ...

    def write(self, files: Mapping[str, bytes]) -> None:
        """Writes the files, and returns once they would survive a power cut."""

    def create(self, name: str, data: bytes) -> None:
        """Writes a new file atomically. Raises `FileExistsError` if the name is taken."""

    def remove(self, names: Collection[str]) -> None: ...


def open_folder(location: str | None, options: Mapping[str, Any]) -> Folder:
    if location is None:
        return Embedded()
    return Remote(location, options) if "://" in location else Local(location)


def show(location: str) -> str:
    return (
        re.sub(r"://[^/]*@", "://", location).partition("?")[0] if "://" in location else location
    )


class Embedded:
    """Keeps unnamed temporary files on this node, so none is left behind however the run ends."""

    shown = "the temporary folder"
    prompt = True

    def __init__(self) -> None:
        self._files: dict[str, IO[bytes]] = {}

    def names(self) -> list[str]:
        return list(self._files)

    def read(self, name: str) -> bytes:
        self._files[name].seek(0)
        return self._files[name].read()

    def write(self, files: Mapping[str, bytes]) -> None:
        for name, data in files.items():
            with contextlib.ExitStack() as stack:
                file = stack.enter_context(tempfile.SpooledTemporaryFile(_IN_MEMORY))
                if len(data) > _IN_MEMORY:
                    file.rollover()
                file.write(data)
                file.flush()
                stack.pop_all()
            self._files[name] = file

    def create(self, name: str, data: bytes) -> None:
        self.write({name: data})

    def remove(self, names: Collection[str]) -> None:
        for name in names:
            self._files.pop(name).close()

    def __del__(self) -> None:
        self.remove(self.names())


class Local:
    prompt = True

    def __init__(self, path: str) -> None:
        self.shown = self._path = path

    def names(self) -> list[str]:
        try:
            return os.listdir(self._path)
        except FileNotFoundError:
            return []

    def read(self, name: str) -> bytes:
        with open(os.path.join(self._path, name), "rb") as file:
            return file.read()

    def write(self, files: Mapping[str, bytes]) -> None:
        self._make(self._path)
        for name, data in files.items():
            with open(os.path.join(self._path, name), "xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        if files:
            _sync(self._path)

    def create(self, name: str, data: bytes) -> None:
        draft = f"{name}.{secrets.token_hex(4)}.draft"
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
        _sync(self._path)

    def remove(self, names: Collection[str]) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(self._path, name))

    def _make(self, path: str) -> None:
        if not os.path.isdir(path):
            self._make(os.path.dirname(path))
            with contextlib.suppress(FileExistsError):
                os.mkdir(path)
            _sync(os.path.dirname(path))


def _sync(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Remote:
    """A folder at any fsspec URL. `create` is a conditional write where supported, as on S3."""

    prompt = False

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        import fsspec

        self.shown = show(url)
        try:
            self._fs, root = fsspec.core.url_to_fs(url, **{"skip_instance_cache": True, **options})
        except (ImportError, ValueError, TypeError) as error:
            # Imported here, since it imports every connector.
            from rainband.topology.connectors.common.extras import install_command

            s3 = url.startswith("s3")
            cure = f"run `{install_command('s3')}`" if s3 else "install its package"
            raise StoreError(
                f"fsspec cannot open {self.shown}: {error}. Check the URL and storage_options, or "
                f"{cure}."
            ) from None
        self._root = root.rstrip("/")
        self._made = False

    def names(self) -> list[str]:
        self._fs.invalidate_cache()
        try:
            return [path.rpartition("/")[2] for path in self._fs.ls(self._root, detail=False)]
        except FileNotFoundError:
            return []

    def read(self, name: str) -> bytes:
        return bytes(self._fs.cat_file(f"{self._root}/{name}"))

    def write(self, files: Mapping[str, bytes]) -> None:
        # Object stores, which are async, need no folder. There `makedirs` would create a mistyped
        # bucket.
        if not self._made and not self._fs.async_impl:
            self._fs.makedirs(self._root, exist_ok=True)
        self._made = True
        if files:
            self._fs.pipe({f"{self._root}/{name}": data for name, data in files.items()})

    def create(self, name: str, data: bytes) -> None:
        self.write({})
        try:
            self._fs.pipe_file(f"{self._root}/{name}", data, mode="create")
        except OSError as error:
            # s3fs raises FileExistsError only if the reply names the condition, as AWS's does.
            reply = getattr(error.__cause__, "response", None)
            if isinstance(reply, dict) and reply.get("Error", {}).get("Code") in _LOST_RACE:
                raise FileExistsError(name) from error
            raise

    def remove(self, names: Collection[str]) -> None:
        for name in names:  # one by one, since `rm` would read the path as a glob
            with contextlib.suppress(FileNotFoundError):
                self._fs.rm_file(f"{self._root}/{name}")
