"""Sends the source of the driver's own modules to every task.

A pickle refers to a module's classes by name only. Another node may lack that module, or the file
may have changed by the time that a task is replaced.
"""

import contextlib
import importlib.abc
import importlib.machinery
import importlib.util
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

MAX_BYTES = 16 << 20
MAX_FILES = 5000


@dataclass(frozen=True)
class Source:
    path: str  # a folder's path, for a namespace package
    # The path from the driver's working directory, which a Ray job has on every node.
    relative: str
    text: bytes | None = field(repr=False)


def gather() -> dict[str, Source]:
    """Reads the Python files of imported, uninstalled modules, and those beside the script.

    Files beyond MAX_BYTES or MAX_FILES are left out. They must be on the nodes' disks, like data
    files and compiled modules.
    """
    found: dict[str, Source] = {}
    size = 0
    for name, path in _candidates():
        if name not in found:
            with contextlib.suppress(OSError):
                size += 0 if path.is_dir() else path.stat().st_size
                if size > MAX_BYTES or len(found) == MAX_FILES:
                    break
                text = None if path.is_dir() else path.read_bytes()
                found[name] = Source(str(path), os.path.relpath(path), text)
    return found


def install(sources: dict[str, Source]) -> None:
    if sources:
        sys.meta_path.insert(0, _Finder(sources))


def _candidates() -> Iterator[tuple[str, Path]]:
    installed = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    installed += [sysconfig.get_path("platstdlib")]
    skipped = tuple(os.path.join(os.path.realpath(folder), "") for folder in installed)
    folders = []
    for name, module in sorted(sys.modules.copy().items()):
        spec = vars(module).get("__spec__") if isinstance(module, ModuleType) else None
        if spec and spec.name == name and name.partition(".")[0] not in ("rainband", "ray"):
            place = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
            ours = os.path.isabs(place) and not os.path.realpath(place).startswith(skipped)
            if ours and (place.endswith(".py") or os.path.isdir(place)):
                yield name, Path(place)
                if spec.submodule_search_locations:
                    folders.append((name + ".", Path(next(iter(spec.submodule_search_locations)))))
    # Also take modules that are not imported yet, since a component may import them in open().
    searched = (os.path.join(os.path.realpath(entry), "") for entry in sys.path)
    beside = next((f for f in searched if os.path.isdir(f) and not f.startswith(skipped)), None)
    for name, path in _modules_in(Path(beside), "") if beside else ():
        top = name.partition(".")[0]
        if top not in sys.modules and top not in sys.builtin_module_names:
            yield name, path
    for prefix, folder in folders:
        yield from _modules_in(folder, prefix)


def _modules_in(folder: Path, prefix: str) -> Iterator[tuple[str, Path]]:
    with contextlib.suppress(OSError):
        paths = sorted(folder.iterdir())
        compiled = {path.name.partition(".")[0] for path in paths if path.suffix == ".so"}
        for path in paths:
            if not path.stem.isidentifier() or path.stem.startswith("__"):
                continue
            if path.suffix == ".py" and path.stem not in compiled:
                yield prefix + path.stem, path
            elif not path.suffix and os.path.isfile(path / "__init__.py"):
                yield prefix + path.name, path / "__init__.py"
                yield from _modules_in(path, f"{prefix}{path.name}.")


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, sources: dict[str, Source]) -> None:
        self._sources = sources

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if (source := self._sources.get(name)) is None:
            return None
        # Choose a `__file__` that leads to the module's data files, if this node has them.
        moved = not os.path.exists(source.path) and os.path.exists(source.relative)
        place = os.path.abspath(source.relative) if moved else source.path
        if source.text is not None:
            return importlib.util.spec_from_file_location(
                name, place, loader=_Loader(name, place, source.text)
            )
        spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [place]
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, text: bytes) -> None:
        super().__init__(name, path)
        self._text = text

    def get_data(self, path: str) -> bytes:
        return self._text if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> dict[str, float]:
        raise OSError  # so that no cached bytecode is read or written
