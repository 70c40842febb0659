"""The libraries that only some connectors need."""

import importlib.util

from rainband.topology.core.errors import TopologyError


def require(module: str, extra: str, user: str) -> None:
    """Raises, with the line that installs it, if `module` is absent."""
    if importlib.util.find_spec(module) is None:
        raise TopologyError(
            f'{user} needs the package {module}. Run: pip install "rainband[{extra}]"'
        )
