"""Has a task's process import the code that the driver had when the run started."""

import contextlib
import importlib.abc
import importlib.util
import logging
import os
import sys
import sysconfig
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any, Self

import psutil

from . import sources
from .sources import Source


@dataclass(frozen=True)
class DriverCode:
    """The driver's own modules, its import path and its arguments, as they were at `taken_at`."""

    modules: dict[str, Source] = field(repr=False)
    path: list[str]
    arguments: list[str]
    taken_at: float

    @classmethod
    def capture(cls) -> Self:
        path = [os.path.abspath(folder) for folder in [*sys.path, os.curdir]]
        return cls(sources.gather(), path, list(sys.argv), time.time())

    def adopt(self) -> None:
        """Makes this process import what the driver would.

        The copied modules come first, then the node's libraries, then the driver's folders.
        """
        added = _added_by_ray()
        own = [entry for entry in sys.path if entry not in added]
        sys.path[:] = dict.fromkeys([*own, *self.path, *added])
        sys.argv = list(self.arguments)  # a module may read them as it is imported
        self._forget_stale_modules()
        sys.meta_path.insert(0, _CopyFinder(self.modules))
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _DiskFinder(self.taken_at))

    def _forget_stale_modules(self) -> None:
        """Forgets the user's modules if Ray has used this process before, with other code."""
        if not any(name in sys.modules for name in self.modules):
            return
        specs, began = list(sources.loaded_specs()), psutil.Process().create_time()
        compiled = {_top(s.name) for s in specs if isinstance(s.loader, ExtensionFileLoader)}
        # A package with compiled parts cannot be imported twice.
        loaded = [s for s in specs if s.name in self.modules and _top(s.name) not in compiled]
        if any(s.origin and not _has(s.origin, self.modules[s.name].text, began) for s in loaded):
            for spec in loaded:
                del sys.modules[spec.name]


def hides_a_module(folder: str) -> bool:
    """Whether `folder` has a namesake of a module that this process has imported from elsewhere."""
    for spec in sources.loaded_specs():
        if "." not in spec.name and spec.has_location and spec.origin:
            other = PathFinder.find_spec(spec.name, [folder])
            if (
                other
                and other.origin
                and Path(other.origin).resolve() != Path(spec.origin).resolve()
            ):
                return True
    return False


def _added_by_ray() -> list[str]:
    """Returns the driver's folders that Ray has put before the standard library."""
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)  # this has a runtime_env's folders
    library = sysconfig.get_path("stdlib")
    before = sys.path[: sys.path.index(library)] if library in sys.path else []
    wanted = {os.path.abspath(entry) for entry in given if entry}
    folders = (entry for entry in before if os.path.isdir(entry) and entry not in wanted)
    return [folder for folder in folders if not sources.is_installed(folder)]


def _top(name: str) -> str:
    return name.partition(".")[0]


def _has(path: str, text: bytes | None, since: float) -> bool:
    """Whether a file holds `text`, and has done so since before that time."""
    with contextlib.suppress(OSError):
        return os.stat(path).st_ctime < since and Path(path).read_bytes() == text
    return False


class _CopyFinder(importlib.abc.MetaPathFinder):
    def __init__(self, modules: dict[str, Source]) -> None:
        self._modules = modules

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if (source := self._modules.get(name)) is None:
            return None
        # Choose a `__file__` that leads to the module's data files, if this node has them.
        moved = not os.path.exists(source.path) and os.path.exists(source.relative)
        place = os.path.abspath(source.relative) if moved else source.path
        if source.text is not None:
            return importlib.util.spec_from_file_location(
                name, place, loader=_CopyLoader(name, place, source.text)
            )
        # Other parts of a namespace package may be installed.
        on_disk = PathFinder.find_spec(name, path)
        others = sources.locations(on_disk) if on_disk and on_disk.origin is None else []
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = list(dict.fromkeys([place, *others]))
        return spec


class _CopyLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, text: bytes) -> None:
        super().__init__(name, path)
        self._text = text

    def get_data(self, path: str) -> bytes:
        return self._text if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> Any:
        """Lets Python use cached bytecode only if that was compiled from the copied text."""
        compiled_at = os.stat(importlib.util.cache_from_source(path)).st_mtime
        if not _has(path, self._text, compiled_at):
            raise OSError
        return super().path_stats(path)

    def set_data(self, *_: Any, **__: Any) -> None:
        """Writes no bytecode, since the file on disk may hold other code by now."""


class _DiskFinder(importlib.abc.MetaPathFinder):
    """Warns of a module of the user's that was not copied, and has changed since the start."""

    def __init__(self, started: float) -> None:
        self._started = started

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and _top(name) != "rainband":
            with contextlib.suppress(OSError):
                changed = os.path.getmtime(spec.origin) > self._started
                if changed and not sources.is_installed(spec.origin):
                    logging.getLogger("rainband").warning(
                        "%s has changed since the run started, and the tasks have no copy of it, "
                        "so they may run different code. Start the topology again.",
                        spec.origin,
                    )
        return spec
