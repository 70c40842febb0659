"""Tells a user how to install a library that only some features need."""

import importlib.metadata
import importlib.util
import re

from .errors import TopologyError


def require(module: str, extra: str, user: str) -> None:
    """Raises, with the command that installs `extra`, if `module` is not installed."""
    if importlib.util.find_spec(module) is None:
        raise TopologyError(f"{user} needs the package {module}. Run: {install_command(extra)}")


def install_command(extra: str) -> str:
    """Returns a pip command that installs one of Rainband's extras.

    The command names the extra's own requirements, so it works wherever Rainband came from.
    """
    try:
        declared = importlib.metadata.requires("rainband") or []
    except importlib.metadata.PackageNotFoundError:  # Rainband is on the path, but not installed
        declared = []
    in_extra = re.compile(rf"""([^;]+?)\s*;\s*extra == ["']{re.escape(extra)}["']""")
    requirements = [found[1] for line in declared if (found := in_extra.fullmatch(line))]
    quoted = (f'"{each}"' for each in requirements or [f"path/to/rainband[{extra}]"])
    return f"pip install {' '.join(quoted)}"
