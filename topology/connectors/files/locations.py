"""Paths, globs and URLs: listing the files that they name, and opening them."""

import bz2
import glob
import gzip
import lzma
import os
import re
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import IO, Any

import fsspec
import xxhash

from ...core.errors import TopologyError

Path = str | os.PathLike[str]
Options = Mapping[str, Any] | None

PACKED = (".gz", ".bz2", ".xz")
_UNPACKERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_SECRETS = re.compile(r"(?<=://)(?:[^/]*|[^/:]*:.*)@|(?<=\?).*=.*$")
_VERSIONS = ("ETag", "etag", "generation", "mtime", "LastModified", "created")


@dataclass(frozen=True)
class Entry:
    """A file as it was when it was listed. At a URL, that is its `inode`, and `modified` a hash."""

    path: str
    size: int
    modified: int = 0
    inode: int | str = 0


def is_url(path: str) -> bool:
    return "://" in path


def resolve(path: Path) -> str:
    """A URL, or an absolute path, since tasks may have another working directory."""
    if not isinstance(path, (str, os.PathLike)) or not os.fspath(path):
        raise TopologyError(f"Expected a path or a URL, not {path!r}.")
    text = os.fspath(path).removeprefix("file://")
    return text if is_url(text) else os.path.abspath(os.path.expanduser(text))


def shown(path: str) -> str:
    """Without the password or signature that a URL may hold."""
    if path.startswith("http"):
        path = path.partition("?")[0]
    return _SECRETS.sub("", path) if is_url(path) else path


def scrubbed(error: Exception, urls: Iterable[str]) -> str:
    text = f"{type(error).__name__}: {error}"
    for url in filter(is_url, urls):
        for secret in _SECRETS.findall(url):
            text = text.replace(secret, "")
    return text


def filesystem(url: str, options: Options) -> tuple[Any, str]:
    try:
        found: tuple[Any, str] = fsspec.url_to_fs(url, **(options or {}))
    except (ImportError, ValueError) as error:
        raise TopologyError(f"{shown(url)} cannot be reached: {scrubbed(error, [url])}") from None
    return found


def local_entry(path: str) -> Entry | None:
    try:
        info = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    regular = stat.S_ISREG(info.st_mode)
    return Entry(path, info.st_size, info.st_mtime_ns, info.st_ino) if regular else None


def _remote_entry(url: str, info: Mapping[str, Any]) -> Entry:
    version = repr([info.get(key) for key in _VERSIONS]).encode()
    return Entry(url, info.get("size") or 0, xxhash.xxh32_intdigest(version), url)


class Locations:
    def __init__(self, paths: Path | Iterable[Path], options: Options) -> None:
        several = isinstance(paths, Iterable) and not isinstance(paths, (str, bytes))
        given: Any = paths if several else [paths]
        self.patterns = list(dict.fromkeys(map(_pattern, given)))
        self._options = options
        if not self.patterns:
            raise TopologyError("The list of files is empty. Give at least one path or glob.")

    @property
    def local(self) -> bool:
        return not all(map(is_url, self.patterns))

    def matches(self, pattern: str) -> list[Entry]:
        if not is_url(pattern):
            return list(filter(None, map(local_entry, sorted(glob.glob(pattern, recursive=True)))))
        system, inner = filesystem(pattern, self._options)
        system.invalidate_cache()
        if not glob.has_magic(shown(pattern).rstrip("?")):
            return [_remote_entry(pattern, system.info(inner))] if system.isfile(inner) else []
        found = []
        for name, info in sorted(system.glob(inner, detail=True).items()):
            if info["type"] == "file" and not name.rpartition("/")[2].startswith("."):
                url = _with_path(pattern, inner, name) or system.unstrip_protocol(name)
                found.append(_remote_entry(url, info))
        return found

    def all_files(self) -> list[Entry]:
        """Each once. Every pattern must match."""
        found: dict[str, Entry] = {}
        for pattern in self.patterns:
            try:
                matches = self.matches(pattern)
            except TopologyError:
                raise
            except Exception as error:  # each store has its own
                raise TopologyError(
                    f"{shown(pattern)} cannot be listed: {scrubbed(error, [pattern])}. Check it "
                    "and storage_options."
                ) from None
            if not matches:
                raise TopologyError(
                    f"No regular file matches {shown(pattern)!r}. Check the path, or wait for such "
                    "files with follow=True."
                )
            found |= {entry.path: entry for entry in matches}
        return list(found.values())

    def open(self, path: str) -> "Opened":
        if not is_url(path):
            return Opened(open(path, "rb", buffering=0))
        system, inner = filesystem(path, self._options)
        system.invalidate_cache()
        return Opened(system.open(inner, "rb"))


class Opened:
    """A file's contents by offset, unpacked if need be."""

    def __init__(self, raw: IO[bytes]) -> None:
        self._raw = raw
        head = raw.read(10)
        unpack = next((how for magic, how in _UNPACKERS.items() if head.startswith(magic)), None)
        self.packed = unpack is not None
        self.cut_off = False
        raw.seek(0)
        self._file: Any = unpack(raw) if unpack else raw

    def __enter__(self) -> "Opened":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, offset: int, size: int) -> bytes:
        """Fewer bytes only at the end, which is where a packed file is `cut_off`."""
        parts = []
        try:
            if self._file.tell() != offset:
                self._file.seek(offset)
            read = self._file.read1 if self.packed else self._file.read
            while size and (part := read(size)):
                parts.append(part)
                size -= len(part)
        except EOFError:
            self.cut_off = True
        return b"".join(parts)

    def stored_offset(self) -> int:
        return self._raw.tell()

    def inode(self) -> int:
        return os.fstat(self._raw.fileno()).st_ino

    def close(self) -> None:
        self._file.close()
        self._raw.close()


def _pattern(path: Path) -> str:
    pattern = resolve(path)
    if is_url(pattern):
        return pattern
    if os.path.isdir(pattern):
        example = os.path.join(pattern, "*.txt")
        raise TopologyError(f"{pattern!r} is a folder. Name its files, like {example!r}.")
    # A name that exists may hold brackets, which a glob would misread.
    known, rest = pattern, ""
    while not os.path.exists(known):
        known, name = os.path.split(known)
        rest = os.path.join(name, rest) if rest else name
    return os.path.join(glob.escape(known), rest) if rest else glob.escape(known)


def _with_path(url: str, path: str, other: str) -> str | None:
    """Keeps the host and user of a URL, which a listing leaves out."""
    return url.removesuffix(path) + other if url.endswith(path) else None
