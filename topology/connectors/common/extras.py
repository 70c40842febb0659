"""Moved to `core.extras`."""

from rainband.topology.core.extras import install_command, require

__all__ = ["install_command", "require"]
