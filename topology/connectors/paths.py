"""Turns the paths and globs that users give into a list of files."""

import glob
import os
from collections.abc import Iterable

from ..core.errors import TopologyError

Path = str | os.PathLike[str]


def find_files(paths: Path | Iterable[Path]) -> list[str]:
    """Absolute paths, since tasks may have another working directory. Each file comes once."""
    found: list[str] = []
    for path in [paths] if isinstance(paths, (str, os.PathLike)) else paths:
        pattern = os.path.expanduser(path)
        if os.path.isdir(pattern):
            example = os.path.join(pattern, "*.txt")
            raise TopologyError(f"{pattern!r} is a folder. Name its files, like {example!r}.")
        # A file's own name may hold brackets, which a glob would misread.
        matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
        files = sorted(os.path.abspath(match) for match in matches if os.path.isfile(match))
        if not files:
            raise TopologyError(
                f"No regular file matches {pattern!r}, looking from {os.getcwd()}. Check the path."
            )
        found += files
    if not found:
        raise TopologyError("The list of files is empty. Give at least one path or glob.")
    return list(dict.fromkeys(found))
