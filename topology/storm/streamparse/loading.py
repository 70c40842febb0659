"""Loads a topology file of a streamparse project, as `sparse run` would."""

import argparse
import ast
import importlib.util
import json
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from rainband.topology.builder import Topology
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require

from . import project
from .convert import from_streamparse


def is_project_file(path: Path) -> bool:
    """Whether the file imports streamparse but not Rainband. The file is parsed, not run."""
    try:
        text = path.read_bytes()
        nodes = list(ast.walk(ast.parse(text))) if b"streamparse" in text else []
    except (OSError, SyntaxError, ValueError):
        return False  # importing the file will report the error
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    packages = {name.partition(".")[0] for name in names}
    return "streamparse" in packages and "rainband" not in packages


def load_project(path: Path, name: str | None) -> Topology | None:
    """Loads the file's streamparse topology: the class called `name`, or else the only one.

    Like `sparse run`, this takes `-e ENVIRONMENT` and `-o KEY=VALUE` from `sys.argv`.
    """
    require("streamparse", "streamparse", path.name)
    import streamparse

    environment, options = _arguments(sys.argv[1:])
    if root := project.root_of(path):
        project.put_on_path(root)
    sys.path.append(str(path.absolute().parent))  # as streamparse does, for the files beside it
    module = _import(path)
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type(streamparse.Topology)) and value.specs
    }
    if name is None:
        own = {key: cls for key, cls in classes.items() if cls.__module__ == module.__name__}
        classes = own or classes
        if len(set(classes.values())) > 1:
            raise TopologyError(
                f"{path.name} has several topologies, {', '.join(classes)}. Choose one, as "
                f"{path.name}:{next(iter(classes))}."
            )
        name = next(iter(classes), None)
    if name is None or name not in classes:
        return None
    return from_streamparse(
        classes[name], name=path.stem, project=root, environment=environment, config=options
    )


def _import(path: Path) -> ModuleType:
    """Imports the file under a special name, since a module in src/ often has the same name."""
    name = "streamparse_topology_" + "".join(filter(str.isalnum, path.stem))
    spec = importlib.util.spec_from_file_location(name, path.absolute())
    if spec is None or spec.loader is None:
        raise TopologyError(f"{path.name} is not a Python file. Its name must end in .py.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _arguments(given: list[str]) -> tuple[str | None, dict[str, Any]]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-e", "--environment")
    parser.add_argument("-o", "--option", action="append", default=[])
    try:
        found, _ = parser.parse_known_args(given)  # other arguments are for the file itself
    except argparse.ArgumentError as error:
        raise TopologyError(f"After `--`: {error}.") from None
    options = {}
    for option in found.option:
        key, equals, text = option.partition("=")
        if not equals:
            raise TopologyError(f"An option is like -o topology.debug=true, not {option!r}.")
        try:
            options[key] = json.loads(text)
        except ValueError:
            options[key] = text
    return found.environment, options
