"""Finds a streamparse project's folder, and reads its config.json."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rainband.topology.core.errors import TopologyError


@dataclass(frozen=True)
class Project:
    sources: Path | None = None
    environment: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


def root_of(file: Path) -> Path | None:
    """Returns the folder of the project that contains a topology file, if there is one."""
    near = file.absolute().parents[:3]
    for folder in near:
        if (folder / "config.json").is_file() and "envs" in _config(folder):
            return folder
    return near[1] if len(near) > 1 and (near[1] / "src").is_dir() else None


def put_on_path(root: Path) -> None:
    """Puts src/ first on `sys.path`, so that all its modules are sent to the tasks.

    Modules in the first folder are sent whether or not they have been imported.
    """
    sources = str(root / "src")
    if Path(sources).is_dir():
        sys.path[:] = [sources, *(entry for entry in sys.path if entry != sources)]


def read(root: Path | None, environment: str | None) -> Project:
    if root is None:
        return Project(environment=environment)
    if not root.is_dir():
        raise TopologyError(f"There is no folder {str(root)!r}. Give the one with config.json.")
    file, sources = root / "config.json", root / "src" if (root / "src").is_dir() else None
    environments = _config(root).get("envs") if file.is_file() else None
    if not environments:
        return Project(sources, environment)
    if environment is None and len(environments) == 1:
        (environment,) = environments
    if environment not in environments:
        problem = "several environments" if environment is None else f"no {environment!r}"
        raise TopologyError(
            f"{file} has {problem}. Choose one of {', '.join(environments)}: end the command "
            "with `-- -e NAME`, or pass environment= to from_streamparse."
        )
    try:
        chosen = environments[environment]
        options = dict(chosen.get("options", {}))
        if level := chosen.get("log", {}).get("level"):
            options["pystorm.log.level"] = level.lower()
    except (AttributeError, TypeError, ValueError):
        raise TopologyError(
            f"In {file}, envs.{environment} must be an object, as must its options and its log."
        ) from None
    return Project(sources, environment, options)


def _config(root: Path) -> dict[str, Any]:
    file = root / "config.json"
    try:
        found = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise TopologyError(f"{file} cannot be read as JSON: {error}") from None
    return found if isinstance(found, dict) else {}
