"""Parses a Flux file and the files that it includes into one set of definitions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from . import substitution
from .places import FluxError, Place

MAX_BYTES = 4 << 20
MAX_NODES = 100_000  # counted with every alias expanded
MAX_DEPTH = 50
MAX_FILES = 200

_LISTS = ("components", "spouts", "bolts")
_KEYS = ("name", "config", *_LISTS, "streams", "includes", "topologySource", "workerHooks")


@dataclass
class Document:
    name: Place
    source: Place
    config: dict[str, Place] = field(default_factory=dict)
    components: dict[str, Place] = field(default_factory=dict)
    spouts: dict[str, Place] = field(default_factory=dict)
    bolts: dict[str, Place] = field(default_factory=dict)
    streams: list[Place] = field(default_factory=list)

    def include(self, other: "Document", *, override: bool) -> None:
        if other.name and (override or not self.name):
            self.name = other.name
        if other.source and (override or not self.source):
            self.source = other.source
        for section in ("config", *_LISTS):
            ours = getattr(self, section)
            ours |= {k: v for k, v in getattr(other, section).items() if override or k not in ours}
        known = [stream.value for stream in self.streams]  # two files may include the same file
        self.streams += [stream for stream in other.streams if stream.value not in known]


class FluxReader:
    def __init__(self, properties: Mapping[str, object]) -> None:
        self._properties = properties
        self._files = 0

    def read(self, path: Path, within: tuple[Path, ...] = ()) -> Document:
        top = _parse(path, substitution.substitute(read_text(path), self._properties)).only(_KEYS)
        if top["workerHooks"].items():
            top["workerHooks"].refuse("There are no worker hooks. Use a component's open().")
        document = Document(top["name"], top["topologySource"], streams=top["streams"].items())
        document.config = {key: top["config"][key] for key in top["config"].mapping()}
        for section in _LISTS:
            definitions = getattr(document, section)
            for entry in top[section].items():
                if definitions.setdefault(entry["id"].text(), entry) is not entry:
                    entry["id"].refuse(f"{entry['id'].value!r} is defined twice. Rename one.")
        chain = (*within, path.resolve())
        for entry in top["includes"].items():
            entry.only(("file", "resource", "override"))["resource"].flag()
            included = self.read(self._locate(entry["file"], chain), chain)
            document.include(included, override=entry["override"].flag())
        return document

    def _locate(self, file: Place, chain: tuple[Path, ...]) -> Path:
        folder, name = file.file.parent, file.text()
        # In Flux, a resource's path starts with a slash for the root of the jar. There is no jar
        # here, so look in the folders that would have been packaged.
        resource = name.lstrip("/")
        options = folder / name, Path(name), folder / resource, folder / "resources" / resource
        path = next((option for option in options if option.is_file()), None)
        if path is None:
            file.refuse(f"There is no {name!r} beside this file or in the working directory.")
        if path.resolve() in chain:
            cycle = " > ".join(link.name for link in (*chain, path))
            file.refuse(f"The includes form a cycle: {cycle}. Remove one.")
        self._files += 1
        if self._files > MAX_FILES:
            file.refuse(f"Over {MAX_FILES} files are included. Include each only once.")
        return path


def read_text(path: Path) -> str:
    whole = Place(path, "", None)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            whole.refuse(f"It is over {MAX_BYTES >> 20} MiB. Keep data in a file of its own.")
        return data.decode("utf-8-sig")
    except OSError as error:
        whole.refuse(f"It cannot be read: {error.strerror}.")
    except UnicodeDecodeError:
        whole.refuse("It is not UTF-8. Save it as UTF-8.")


def _parse(path: Path, text: str) -> Place:
    whole = Place(path, "", None)
    try:
        loader = yaml.SafeLoader(text)
        node = loader.get_single_node()
        if node is None:
            return whole
        # Check the size first, since merge keys can multiply the values as they are built.
        _count(Place(path, "", node), MAX_NODES, MAX_DEPTH)
        value: Any = loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        Place(path, f"line {line}", None).refuse(f"It is not plain YAML: {error.problem}.")
    except RecursionError:
        whole.refuse(f"It nests over {MAX_DEPTH} deep.")
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:
        if isinstance(error, FluxError):
            raise
        whole.refuse(f"It is not plain YAML: {error}.")
    return Place(path, "", value)


def _count(place: Place, allowed: int, depth: int) -> int:
    """Checks a node and its descendants. Returns how many more nodes are allowed."""
    node, parts = place.value, []
    if allowed <= 0 or depth <= 0:
        Place(place.file, place.key[:60], None).refuse(
            f"With its aliases written out, it has over {MAX_NODES:,} values or nests over "
            f"{MAX_DEPTH} deep. Use fewer aliases, and none inside its own anchor."
        )
    if isinstance(node, yaml.ScalarNode):
        substitution.refuse_unset(Place(place.file, place.key, node.value))
    elif isinstance(node, yaml.SequenceNode):
        parts = [(f"{place.key}[{index}]", part) for index, part in enumerate(node.value)]
    else:
        seen = set()
        for key, part in node.value:
            if not isinstance(key, yaml.ScalarNode):
                place.refuse("A key here is a list or a mapping. Make it text.")
            name = f"{place.key}.{key.value}".lstrip(".")
            if key.value in seen and key.value != "<<":
                Place(place.file, name, None).refuse("The key is there twice. Remove one.")
            seen.add(key.value)
            parts += [(place.key, key), (name, part)]
    allowed -= 1
    for name, part in parts:
        allowed = _count(Place(place.file, name, part), allowed, depth - 1)
    return allowed
