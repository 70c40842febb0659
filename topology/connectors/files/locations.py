"""Lists and opens the files that paths, globs and URLs name."""

import glob
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import xxhash

from rainband.topology.core.errors import TopologyError

from ..common.urls import is_url, shown
from . import remote
from .local import Listing
from .opened import Opened, UnreadableFile
from .paths import Path, as_pattern
from .remote import Info, Options
from .remote_file import RemoteFile

_VERSIONS = ("ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified", "created")


class ListedFile(NamedTuple):
    """A file as it was when it was listed.

    For a remote file, `inode` is its URL and `modified` is a hash of its ETag and times. A folder
    that may not be read is listed too, with a slash at its end, so that opening it reports it.
    """

    path: str
    size: int
    modified: int = 0
    inode: int | str = 0
    device: int = 0  # it can change when a disk is mounted again, so it is never saved
    touched: int = 0  # when the file, its name or its permissions last changed

    @classmethod
    def of(cls, path: str, info: os.stat_result) -> "ListedFile":
        return cls(path, info.st_size, info.st_mtime_ns, info.st_ino, info.st_dev, info.st_ctime_ns)

    @property
    def is_remote(self) -> bool:
        return is_url(self.path)

    @property
    def stored_as(self) -> tuple[int, int | str]:
        """Equal for all the names and links of one file, within one listing."""
        return self.device, self.inode


def locked_folders(listing: Listing) -> list[ListedFile]:
    paths = (os.path.join(folder, "") for folder in sorted(listing.locked))
    return [ListedFile(path, 1, inode=path) for path in paths]


def _remote_entry(url: str, info: Info) -> ListedFile:
    version = repr([info.get(key) for key in _VERSIONS]).encode()
    return ListedFile(url, info.get("size") or 0, xxhash.xxh32_intdigest(version), url)


class Locations:
    def __init__(self, paths: Path | Iterable[Path], options: Options) -> None:
        several = isinstance(paths, Iterable) and not isinstance(paths, (str, bytes))
        given: Any = paths if several else [paths]
        self.patterns = list(dict.fromkeys(map(as_pattern, given)))
        self._options = options
        if not self.patterns:
            raise TopologyError("The list of files is empty. Give at least one path or glob.")

    @property
    def local(self) -> bool:
        return not all(map(is_url, self.patterns))

    @property
    def shown(self) -> str:
        """The patterns that a message about an outage names: the URLs, if there are any."""
        return ", ".join(map(shown, filter(is_url, self.patterns))) or ", ".join(self.patterns)

    def matches(self, pattern: str) -> list[ListedFile]:
        if not is_url(pattern):
            listing = Listing()
            files = sorted(dict(listing.files(pattern)).items())
            return [*(ListedFile.of(*file) for file in files), *locked_folders(listing)]
        system, inner = remote.filesystem(pattern, self._options)
        if not glob.has_magic(shown(pattern)):
            info = remote.info(system, inner)
            return [_remote_entry(pattern, info)] if info and info["type"] == "file" else []
        found = []
        for name, info in sorted(remote.matches(system, inner).items()):
            if info["type"] == "file" and not name.rpartition("/")[2].startswith("."):
                url = _with_path(pattern, inner, name) or system.unstrip_protocol(name)
                found.append(_remote_entry(url, info))
        return found

    def checked_matches(self, pattern: str) -> list[ListedFile]:
        """Like `matches`, but raises `TopologyError`, for use while the topology is built."""
        try:
            return self.matches(pattern)
        except TopologyError:
            raise
        except Exception as error:  # each store raises its own types
            raise TopologyError(
                f"{shown(pattern)} cannot be listed: {remote.cause(error, [pattern])}. Check it "
                "and storage_options."
            ) from None

    def all_files(self) -> list[ListedFile]:
        """Lists every matching file once, under its first name. Each pattern must match one."""
        found: dict[object, ListedFile] = {}
        for pattern in self.patterns:
            matches = self.checked_matches(pattern)
            if not matches:
                raise TopologyError(
                    f"No regular file matches {shown(pattern)!r}. Check the path, or wait for such "
                    "files with follow=True."
                )
            for entry in matches:
                found.setdefault(entry.stored_as, entry)
        return list(found.values())

    def open(self, path: str) -> Opened:
        return Opened(self.open_raw(path), shown(path))

    def open_raw(self, path: str, **remotely: Any) -> Any:
        """Opens a file's bytes as they are stored. `remotely` is for fsspec's `open`."""
        if is_url(path):
            return RemoteFile(path, self._options, **remotely)
        if path.endswith("/"):
            raise UnreadableFile(
                f"The folder {path} may not be read, so files in it may be missed. Allow it to be "
                "read, or narrow the glob."
            )
        try:
            return open(path, "rb", buffering=0)
        except PermissionError:
            raise UnreadableFile(f"{path} may not be read. Change its permissions.") from None


def _with_path(url: str, path: str, other: str) -> str | None:
    """Replaces `path` in `url` with `other`, to keep the host and user that a listing omits."""
    return url.removesuffix(path) + other if url.endswith(path) else None
