"""Loads the `Topology` that FILE[:NAME] on a command line refers to."""

import importlib.machinery
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import NoReturn
from unittest import mock

import rainband.topology
from rainband.actors.cluster.connection import session
from rainband.topology import Topology, TopologyError

FLUX = (".yaml", ".yml")
DEFAULT_NAME = "topology"
_SCRIPT = "rainband_script"  # the module of a file that cannot be imported under its own name

_PACKAGES = Path(rainband.topology.__file__).parent, Path(__file__).parents[2]


def split(target: str) -> tuple[Path, str]:
    file, colon, name = target.rpartition(":")
    named = colon and name.isidentifier() and not Path(target).is_file()
    path = Path(file if named else target)
    if not path.is_file():
        raise TopologyError(
            f"There is no file {str(path)!r}. Give a Python file, as FILE[:NAME], or a Flux file."
        )
    return path.absolute(), name if named else DEFAULT_NAME


def load(target: str, arguments: tuple[str, ...] = (), properties: str | None = None) -> Topology:
    """Loads FILE, with `arguments` as `sys.argv`. NAME is a `Topology`, or a function for one."""
    # Imported here, since these import every connector, and most commands load no file.
    from rainband.topology.storm.flux import from_flux
    from rainband.topology.storm.streamparse.loading import is_project_file, load_project

    path, name = split(target)
    sys.argv = [str(path), *arguments]
    if path.suffix.lower() in FLUX:
        if name != DEFAULT_NAME:
            raise TopologyError(f"A Flux file has one topology. Leave out ':{name}'.")
        return from_flux(path, properties=properties)
    if properties:
        raise TopologyError(f"--filter is for Flux files, and {path.name} is not one.")

    def refuse(*_: object, **__: object) -> NoReturn:
        raise TopologyError(
            f"{path.name} runs a topology as it is imported. Put that call under "
            '`if __name__ == "__main__":`.'
        )

    try:
        with mock.patch.object(session, "acquire", refuse):
            wanted = None if name == DEFAULT_NAME else name
            if is_project_file(path) and (project := load_project(path, wanted)):
                return project
            sys.path.insert(0, str(path.parent))
            names = vars(_import(path))
            found = names[name]() if callable(names.get(name)) else names.get(name)
    except Exception as error:
        raise TopologyError(_blame(error, path)) from error
    finally:
        # Without a module, its classes are pickled by value, and checkpoints save them by name.
        sys.modules.pop(_SCRIPT, None)
    if not isinstance(found, Topology):
        others = [key for key, value in names.items() if isinstance(value, Topology)]
        hint = f"Try {path.name}:{others[0]}." if others else "Give its name as FILE:NAME."
        raise TopologyError(f"{path.name} has no Topology called {name!r}. {hint}")
    return found


def _import(path: Path) -> ModuleType:
    """Imports a file under its own name if tasks can import that; else it is pickled by value."""
    importable = path.suffix == ".py" and path.stem.isidentifier() and path.stem not in sys.modules
    name = path.stem if importable else _SCRIPT
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _blame(error: Exception, path: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    ours = tuple(os.path.join(folder, "") for folder in _PACKAGES)
    own = [f for f in frames if f.filename.startswith(str(path.parent))]
    own = [f for f in own if "site-packages" not in f.filename and not f.filename.startswith(ours)]
    where = f"{Path(own[-1].filename).name}, line {own[-1].lineno}: " if own else ""
    kind = "" if isinstance(error, TopologyError) else f"{type(error).__name__}: "
    return f"{where}{kind}{error}"
