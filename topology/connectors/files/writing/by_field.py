"""Sorts a file sink's lines by the fields that its path names, such as `out/{shop}.csv`."""

import enum
import glob
import gzip
import os
import re
import reprlib
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

import xxhash

from rainband.topology.core.tuples import Tuple

from .. import hive
from ..locations import Locations
from ..remote import Options, outages
from .outputs import PART, PART_NAME

EMPTY = "%empty"  # no value is spelt so, since a percent sign in a value is escaped

_BRACES = re.compile(r"\{([^{}:/]+)(?::([^{}]*))?\}")
_MAX_NAME = hive.MAX_NAME - 55  # the rest is for the names of hidden files, and for `{part}`
_BUFFER = 8 * 2**20
_MAX_SPOOLED, _MAX_PATHS = 256 * 2**20, 10_000  # beyond either, a checkpoint is asked for


def named_in(path: str) -> list[str]:
    """Returns the names that a path has in braces, apart from `{part}`."""
    return [found[1] for found in _BRACES.finditer(path) if found[0] != PART]


class PathTemplate:
    """A path with fields in it. Braces that name no field are part of the text."""

    def __init__(self, path: str, fields: Sequence[str]) -> None:
        found = [m for m in _BRACES.finditer(path) if m[0] != PART and m[1] in fields]
        self.fields = [(match[1], match[2]) for match in found]
        edges = [0, *(edge for match in found for edge in match.span()), len(path)]
        self._texts = [path[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        self.root = self._texts[0].rpartition("/")[0]
        # Lines are staged in the root, under this name, so a recovery need not list the rest.
        below = path[len(self.root) :].encode(errors="replace")
        self.staging = f"{self.root}/{xxhash.xxh32_hexdigest(below)}-{PART}"

    def path_of(self, tup: Tuple) -> str:
        path = self._texts[0]
        for (name, spec), text in zip(self.fields, self._texts[1:], strict=True):
            path += _name_of(tup[name], spec) + text
        below = path[len(self.root) :].encode()
        if len(below) > _MAX_NAME and max(map(len, below.split(b"/"))) > _MAX_NAME:
            values = reprlib.repr({name: tup[name] for name, _ in self.fields})
            raise ValueError(f"{values} is too long for a file's name. Shorten it before the sink.")
        return path

    def existing(self, options: Options) -> list[str]:
        """Returns the paths of the files that fit the template, and hold data."""
        first, *rest = self._texts
        texts = [first[len(self.root) :], *rest]
        pattern = re.sub(r"\*+", "*", "*".join(map(glob.escape, texts)).replace(PART, "*"))
        fits = "[^/]+".join(map(re.escape, texts)).replace(re.escape(PART), PART_NAME)
        with outages(self.root):
            files = Locations(self.root + "/*", options).matches(glob.escape(self.root) + pattern)
        return [f.path for f in files if f.size and re.fullmatch(fits, f.path[len(self.root) :])]


class LinesByPath:
    """The lines since the last checkpoint. However many paths they have, one file holds them."""

    def __init__(self) -> None:
        self._buffers: dict[str, bytearray] = {}
        self._size = 0
        self._spooled: dict[str, list[tuple[int, int]]] = {}  # sizes and offsets
        self._file: IO[bytes] | None = None

    def add(self, path: str, line: bytes) -> bool:
        """Keeps a line, and returns whether the sink should ask for a checkpoint."""
        if (buffer := self._buffers.get(path)) is None:
            buffer = self._buffers[path] = bytearray()
            self._size += len(path)
        buffer += line
        self._size += len(line)
        if self._size < _BUFFER and len(self._buffers) < _MAX_PATHS:
            return False
        file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        for each, data in self._buffers.items():
            self._spooled.setdefault(each, []).append((len(data), file.tell()))
            file.write(data)
        file.flush()
        self._buffers, self._size = {}, 0
        return file.tell() > _MAX_SPOOLED or len(self._spooled) >= _MAX_PATHS

    def paths(self) -> list[str]:
        return list(self._spooled | self._buffers)

    def blocks(self, path: str, *, compressed: bool) -> Iterator[bytes]:
        for place in [*self._spooled.get(path, ()), None]:
            if place and self._file:
                data = os.pread(self._file.fileno(), *place)
            else:
                data = bytes(self._buffers.get(path, b""))
            yield gzip.compress(data, 6) if compressed and data else data

    def clear(self) -> None:
        if self._file:
            self._file.close()
        self._buffers, self._size, self._spooled, self._file = {}, 0, {}, None


def _name_of(value: Any, spec: str | None) -> str:
    value = value.value if isinstance(value, enum.Enum) else value
    return hive.spelled(format(value, spec) if spec and value is not None else value) or EMPTY
