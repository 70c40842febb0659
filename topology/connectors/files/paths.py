"""Normalises the paths that users give."""

import glob
import os

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.mistyped_urls import refuse_mistyped_url

from ..common.urls import is_url

Path = str | os.PathLike[str]


def resolve(path: Path) -> str:
    """Returns a URL, or a path made absolute, since tasks may have another working directory."""
    if not isinstance(path, (str, os.PathLike)) or not os.fspath(path):
        raise TopologyError(f"Expected a path or a URL, not {path!r}.")
    refuse_mistyped_url("The path", os.fspath(path))
    text = os.fspath(path).removeprefix("file://")
    return text if is_url(text) else os.path.abspath(os.path.expanduser(text))


def as_pattern(path: Path) -> str:
    pattern = resolve(path)
    if is_url(pattern):
        return pattern
    if os.path.isdir(pattern):
        example = os.path.join(pattern, "*.txt")
        raise TopologyError(f"{pattern!r} is a folder. Name its files, like {example!r}.")
    # Escape the part of the path that exists, since a glob would misread any brackets in it.
    known, rest = pattern, ""
    while not os.path.exists(known):
        known, name = os.path.split(known)
        rest = os.path.join(name, rest) if rest else name
    return os.path.join(glob.escape(known), rest) if rest else glob.escape(known)
