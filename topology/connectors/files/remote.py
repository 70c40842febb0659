"""Queries fsspec's file systems in ways that tell a missing file from a store that is down.

fsspec's own `exists`, `isfile` and `glob` report a failure as if the file did not exist.
"""

import contextlib
import glob
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import fsspec

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require
from rainband.topology.core.storage_errors import http_status, is_passing

from ..common.outages import Unreachable
from ..common.urls import is_http, is_url, scrubbed, shown

Options = Mapping[str, Any] | None
Info = Mapping[str, Any]

# s3fs's default is 50 MiB, which it would fetch and hold just to read a file's first bytes.
_S3_DEFAULTS = {"default_block_size": 5 * 2**20}


def filesystem(url: str, options: Options) -> tuple[Any, str]:
    """Returns the URL's file system, and its path in that file system."""
    if url.startswith("s3://"):
        require("s3fs", "s3", shown(url))
        options = _S3_DEFAULTS | dict(options or {})
    try:
        found: tuple[Any, str] = fsspec.url_to_fs(url, **(options or {}))
    except (ImportError, TypeError, ValueError) as error:
        raise TopologyError(
            f"{shown(url)} cannot be reached: {scrubbed(error, [url])}. Check the URL and "
            "storage_options, and that fsspec's package for it is installed."
        ) from None
    return found


def cause(error: Exception, urls: Iterable[str]) -> str:
    """Describes an error without secrets. Its class is included, as its text may be just a path."""
    return f"{type(error).__name__}: {scrubbed(error, urls)}"


@contextlib.contextmanager
def outages(url: str) -> Iterator[None]:
    """Raises `Unreachable` in place of an error that may pass."""
    try:
        yield
    except Exception as error:  # each store raises its own types
        if not is_passing(error):
            raise
        drop_connection(url)
        raise Unreachable(cause(error, [url])) from None


def drop_connection(url: str) -> None:
    """Forgets a file system such as FTP's, which has one connection and never renews it."""
    scheme = url.partition("://")[0].partition("::")[0] if is_url(url) else "file"
    if not (kind := fsspec.get_filesystem_class(scheme)).async_impl:
        kind.clear_instance_cache()


def info(system: Any, path: str) -> Info | None:
    system.invalidate_cache()
    try:
        found: Info = system.info(path)
    except FileNotFoundError as error:
        # For HTTP and FTP, fsspec raises this whatever went wrong.
        real = error.__cause__
        if real and (is_passing(real) or (is_http(path) and http_status(real) not in (404, 410))):
            raise real from None
        return None
    return found


def remove(system: Any, path: str) -> None:
    """Removes a file, if it exists."""
    try:
        system.rm_file(path)
    except Exception as error:  # each store has its own error for a missing file
        if is_passing(error) or info(system, path) is not None:
            raise


def children(system: Any, folder: str) -> list[tuple[str, Info]]:
    """Returns the files and folders directly in a folder, which need not exist."""
    system.invalidate_cache()
    return list(_children(system, folder, deep=False))


def matches(system: Any, pattern: str) -> dict[str, Info]:
    """Returns the files and folders that match a glob, by path."""
    system.invalidate_cache()
    if is_http(pattern):
        return _links(system, pattern)
    # An object store answers such a glob with one listing by prefix, so it cannot fail in part.
    if system.async_impl and ("**" in pattern or not glob.has_magic(pattern.rpartition("/")[0])):
        listed = dict(system.glob(pattern, detail=True))
        if listed or "**" in pattern:  # with **, fsspec raises on a failure, so empty means empty
            return listed
    return dict(_walk(system, pattern))


def _links(system: Any, pattern: str) -> dict[str, Info]:
    """Globs the links of a web page, and requests each one, since the page gives no sizes."""
    links = system.glob(pattern, detail=True)
    if not links:
        # Raises if the server is down.
        info(system, pattern.partition("*")[0].rpartition("/")[0] + "/")
    files = (link for link, found in links.items() if found["type"] == "file")
    return {link: found for link in files if (found := info(system, link))}


def _walk(system: Any, pattern: str) -> Iterator[tuple[str, Info]]:
    above, slash, name = pattern.rpartition("/")
    for folder in _folders(system, above or slash):
        for path, found in _children(system, folder, deep=name == "**"):
            if fnmatchcase(path.rpartition("/")[2], name):
                yield path, found


def _folders(system: Any, pattern: str) -> list[str]:
    if not glob.has_magic(pattern):
        return [pattern]
    above, slash, name = pattern.rpartition("/")
    level = _folders(system, above or slash) if name == "**" else []  # ** may match zero folders
    return level + [path for path, found in _walk(system, pattern) if found["type"] == "directory"]


def _children(system: Any, folder: str, *, deep: bool) -> Iterator[tuple[str, Info]]:
    try:
        listed = system.ls(folder, detail=True)
    except (FileNotFoundError, NotADirectoryError) as error:
        if is_passing(error):
            raise
        return
    for found in listed:
        if (path := found["name"].rstrip("/")) != folder:
            yield path, found
            if deep and found["type"] == "directory":
                yield from _children(system, path, deep=True)
