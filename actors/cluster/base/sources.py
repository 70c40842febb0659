"""Copies the source of the driver's own modules, for the tasks. importing.py serves the copy.

A pickle refers to a module's classes by name only. Another node may lack that module or have
another of that name, and the file may have changed by the time that a task is replaced.
"""

import contextlib
import functools
import os
import re
import site
import sys
import sysconfig
import warnings
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

MAX_BYTES = 16 << 20
MAX_FILES = 5000

_TOO_MUCH = (
    f"The limits are {MAX_FILES:,} files and {MAX_BYTES >> 20} MiB, so install large libraries, "
    "and move unrelated code out of the script's folder."
)
_NEVER_COPIED = {"rainband", "ray", "__main__", *sys.builtin_module_names}
_IMPORTS = (
    re.compile(rb"\n[ \t]*(?:from ([\w.]+) import|import) (\([^)]*|.*)"),
    re.compile(rb"import_module\((.*)()"),
)


@dataclass(frozen=True)
class Source:
    path: str  # a folder's path, for a namespace package
    # The path from the driver's working directory, which a Ray job has on every node.
    relative: str
    text: bytes | None = field(repr=False)


def gather() -> dict[str, Source]:
    """Reads the Python files that a task may import, apart from those that are installed.

    It warns of files that it must leave out. Those must be on the nodes' disks, like data files
    and compiled modules.
    """
    copy = _Copy()
    copy.fill()
    for reason, paths in copy.left_out.items():
        shown = ", ".join(paths[:3]) + (f" and {len(paths) - 3:,} more" if paths[3:] else "")
        warnings.warn(
            f"Rainband cannot copy {shown} to the tasks. A task that imports such a file "
            f"reads it from its node's disk, where it may differ or be missing. {reason}",
            RuntimeWarning,
            stacklevel=1,
        )
    return copy.found


def is_installed(path: str) -> bool:
    """Whether a file or folder is in the standard library, or in any environment's packages."""
    if not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep)):
        return True
    folders = _installed()
    return f"{path}/".startswith(folders) or f"{os.path.realpath(path)}/".startswith(folders)


def loaded_specs() -> Iterator[ModuleSpec]:
    """Yields the spec of each imported module, without waking a module that loads lazily."""
    for name, module in sorted(sys.modules.copy().items()):
        if issubclass(type(module), ModuleType):
            spec = object.__getattribute__(module, "__dict__").get("__spec__")
            if isinstance(spec, ModuleSpec) and spec.name == name:
                yield spec


@functools.cache
def _installed() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    folders += [sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib")]
    return tuple({os.path.join(p, "") for f in folders for p in (f, os.path.realpath(f))})


class _Copy:
    """Takes the imported modules first, and then those that a component may import in `open()`.

    The latter are the rest of each package that is taken, and the modules beside the script. A
    module elsewhere on `sys.path`, or a folder without `__init__.py`, is taken only if an import
    statement names it, since such a folder may hold any amount of other things.
    """

    def __init__(self) -> None:
        self.found: dict[str, Source] = {}
        self.left_out: dict[str, list[str]] = defaultdict(list)  # paths, by the reason
        self._size = 0
        self._seen: set[str] = set()
        self._queue: deque[tuple[str, list[str] | None]] = deque()  # names, and where to look
        self._named: set[str] = set()  # the words of the import statements so far
        self._unnamed: dict[str, list[tuple[str, list[str] | None]]] = defaultdict(list)

    def fill(self) -> None:
        scripts = {getattr(sys.modules.get("__main__"), "__file__", None), *sys.argv[:1]}
        for script in filter(None, scripts):
            if os.path.isfile(script):  # a pipe cannot be read twice
                with contextlib.suppress(OSError), open(script, "rb") as file:
                    self._note_imports(file.read(MAX_BYTES))
        folders = filter(os.path.isdir, map(os.path.abspath, sys.path))
        for index, folder in enumerate(f for f in folders if not is_installed(f)):
            self._list(folder, "", None, whole=index == 0)
        for spec in loaded_specs():
            self._take(spec)
        while self._queue:
            name, places = self._queue.popleft()
            # Python's own search settles which of two namesakes the driver would import. It gets
            # the last name only, since the package may not be imported.
            is_new = name not in self._seen and name not in sys.modules
            if is_new and (found := PathFinder.find_spec(name.rpartition(".")[2], places)):
                self._take(found, name)

    def _take(self, spec: ModuleSpec, name: str = "") -> None:
        name = name or spec.name
        if name.partition(".")[0] in _NEVER_COPIED or (spec.origin and is_installed(spec.origin)):
            return
        self._seen.add(name)
        places = locations(spec)
        folders = [os.path.abspath(place) for place in places if not is_installed(place)]
        if spec.origin is None and folders:
            self.found[name] = Source(folders[0], os.path.relpath(folders[0]), None)
        elif spec.has_location and spec.origin and spec.origin.endswith(".py"):
            self._read(name, os.path.abspath(spec.origin))
        for folder in folders:
            self._list(folder, name + ".", places, whole=True)

    def _read(self, name: str, path: str) -> None:
        try:
            size = self._size + os.path.getsize(path)
            if size > MAX_BYTES or len(self.found) >= MAX_FILES:
                return self.left_out[_TOO_MUCH].append(path)
            with open(path, "rb") as file:
                text = file.read()
        except NotADirectoryError:  # the module is in a zip file, which is a library like any other
            return
        except OSError as error:
            return self.left_out[f"Make it readable again ({error.strerror})."].append(path)
        self.found[name], self._size = Source(path, os.path.relpath(path), text), size
        self._note_imports(text)

    def _list(self, folder: str, prefix: str, places: list[str] | None, *, whole: bool) -> None:
        with contextlib.suppress(OSError):
            for entry in sorted(os.listdir(folder)):
                stem = entry.removesuffix(".py")
                if not stem.isidentifier() or stem in ("__init__", "__main__", "__pycache__"):
                    continue
                regular = stem != entry or os.path.isfile(f"{folder}/{entry}/__init__.py")
                wanted = (whole and regular) or stem in self._named
                (self._queue if wanted else self._unnamed[stem]).append((prefix + stem, places))

    def _note_imports(self, text: bytes) -> None:
        parts = [part for find in _IMPORTS for both in find.findall(b"\n" + text) for part in both]
        words = set(re.findall(r"\w+", b" ".join(parts).decode(errors="replace")))
        for word in sorted(words - self._named):
            self._queue += self._unnamed.pop(word, ())
        self._named |= words


def locations(spec: ModuleSpec) -> list[str]:
    """Returns the folders of a package, or none for another module."""
    try:
        return list(spec.submodule_search_locations or ())
    except (KeyError, AttributeError):  # a namespace package whose parent is no longer imported
        return []
