"""Renames a hosted component's stream "errors", since Rainband reserves that name."""

from typing import Any

from rainband.topology.core.graph import ERRORS

from ..wiring import OWN_ERRORS


def to_rainband(stream: Any) -> Any:
    return OWN_ERRORS if stream == ERRORS else stream


def to_storm(value: Any) -> Any:
    """Restores Storm's name for the stream, in a name or throughout lists and dicts."""
    if isinstance(value, dict):
        return {to_storm(key): to_storm(part) for key, part in value.items()}
    if isinstance(value, list):
        return [to_storm(part) for part in value]
    return ERRORS if value == OWN_ERRORS else value
