"""Storm lets a stream be called "errors", and Rainband keeps that name for dead letters."""

from typing import Any

from ...core.graph import ERRORS

# No field has this name, since pystorm makes named tuples of fields.
OWN_ERRORS = "own-errors"


def to_rainband(stream: Any) -> Any:
    return OWN_ERRORS if stream == ERRORS else stream


def to_storm(value: Any) -> Any:
    """A stream's name, or lists and dicts that have such names in them."""
    if isinstance(value, dict):
        return {to_storm(key): to_storm(part) for key, part in value.items()}
    if isinstance(value, list):
        return [to_storm(part) for part in value]
    return ERRORS if value == OWN_ERRORS else value
