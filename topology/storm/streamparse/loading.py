"""From a topology file of a streamparse project to a `Topology`."""

import ast
from pathlib import Path

from ...builder import Topology
from ...connectors.extras import require
from ...core.errors import TopologyError


def is_project_file(path: Path) -> bool:
    """Whether the file imports streamparse and not Rainband. It is read, and not run."""
    try:
        text = path.read_bytes()
        nodes = list(ast.walk(ast.parse(text))) if b"streamparse" in text else []
    except (OSError, SyntaxError, ValueError):
        return False  # whoever imports it says what is wrong
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    packages = {name.partition(".")[0] for name in names}
    return "streamparse" in packages and "rainband" not in packages


def load_project(path: Path, name: str | None) -> Topology | None:
    """The file's streamparse topology: the class called `name`, or else its only one."""
    require("streamparse", "streamparse", path.name)
    raise TopologyError(f"{path.name} is a streamparse topology, which cannot be read yet.")
