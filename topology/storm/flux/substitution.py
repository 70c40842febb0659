"""Replaces `${name}`, `${name[0]}` and `${ENV-NAME}` in the text, before the YAML is parsed."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import javaproperties

from .places import Place

_REFERENCE = re.compile(r"\$(\$?)\{([^{}\n]+)\}")
_ELEMENT = re.compile(r"(.+)\[(\d{1,9})\]")
MARK = "\ue000"  # brackets a name with no value, which is an error unless it is in a comment
_UNSET = re.compile(f"{MARK}([0-9a-f]+){MARK}")


def read_properties(path: Path, text: str) -> dict[str, str]:
    with Place(path, "", None).blamed():
        return dict(javaproperties.loads(text))


def substitute(text: str, properties: Mapping[str, object]) -> str:
    def replace(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        value = _look_up(match[2], properties)
        return f"{MARK}{match[2].encode().hex()}{MARK}" if value is None else value

    return _REFERENCE.sub(replace, text)


def refuse_unset(place: Place) -> None:
    if match := _UNSET.search(place.value):
        name = bytes.fromhex(match[1]).decode()
        cure = "Give it in a properties file, with --filter"
        if name.startswith("ENV-"):
            cure = f"Set the environment variable {name.removeprefix('ENV-')}"
        place.refuse(f"${{{name}}} has no value. {cure}, or write $${{{name}}} for the text.")


def _look_up(name: str, properties: Mapping[str, object]) -> str | None:
    if name in properties:
        return str(properties[name])
    if name.startswith("ENV-"):
        return os.environ.get(name.removeprefix("ENV-"))
    if (match := _ELEMENT.fullmatch(name)) and match[1] in properties:
        elements = str(properties[match[1]]).strip().strip("[]").split(",")
        if int(match[2]) < len(elements):
            return elements[int(match[2])].strip().strip("\"'")
    return None
