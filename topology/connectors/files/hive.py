"""Spells a value as the name of a folder or a file, as Hive does, and reads such names back."""

import re
from datetime import datetime
from typing import Any
from urllib.parse import unquote

NULL = "__HIVE_DEFAULT_PARTITION__"
MAX_NAME = 255  # bytes, on most disks

_UNSAFE = re.compile(r"""[\x00-\x20\x7f"#%'*+/:<=>?\\{|}\[\]^]|^\.""")


def escaped(text: str) -> str:
    """Percent-encodes what a path, a URL or a glob would misread, and a dot at the start."""
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", text)


def spelled(value: Any) -> str:
    """Returns a value's name. It holds no slash, is not hidden, and differs from other values'."""
    if value is None:
        return NULL
    if isinstance(value, bool):
        return "true" if value else "false"
    text = escaped(value.isoformat(" ") if isinstance(value, datetime) else str(value))
    # DuckDB takes the word "null" for a null too.
    return f"%{ord(text[0]):02X}{text[1:]}" if text == NULL or text.lower() == "null" else text


def partitions(path: str) -> dict[str, str | None]:
    """Returns the names and values of a path's folders that are like `day=2024-01-01`."""
    parts = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(name): None if value == NULL else unquote(value)
        for name, equals, value in parts
        if name and equals
    }
