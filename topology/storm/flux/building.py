"""Builds a `Topology` from the definitions in a Flux file."""

import inspect
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rainband.topology.builder import Topology
from rainband.topology.core import checks
from rainband.topology.core.graph import DEFAULT
from rainband.topology.plan import ordering
from rainband.topology.streams import Stream, Subscription

from .. import config, wiring
from ..multilang.arguments import checked_config
from ..multilang.shell import ShellComponent
from . import substitution
from .objects import Objects, method
from .places import Place
from .reading import Document, FluxReader, read_text

Location = str | os.PathLike[str]

OWN = "rainband."  # the prefix of keys in `config` that are arguments of `Topology`

_KEYED = {"FIELDS": Stream.by, "PARTIAL_KEY": Stream.partial_key}
_STEP_KEYS = ("parallelism", "numTasks", "cpuLoad", "onHeapMemoryLoad", "offHeapMemoryLoad")


def from_flux(
    path: Location, *, properties: Location | Mapping[str, object] | None = None
) -> Topology:
    """Builds a topology from a YAML file in the layout of Storm's Flux.

    The file's folder is added to `sys.path`, so that `className` finds the modules beside it.

    Args:
        path: the YAML file.
        properties: the values for `${name}`, as a mapping or the path of a `.properties` file.
    """
    path = Path(path)
    if not isinstance(properties, Mapping | None):
        properties = substitution.read_properties(Path(properties), read_text(Path(properties)))
    document = FluxReader(properties or {}).read(path)
    folder = path.absolute().parent
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    return _Builder(document, folder).build()


class _Builder:
    def __init__(self, document: Document, folder: Path) -> None:
        self._document = document
        self._objects = Objects(document.components)
        self._config = {key: place.value for key, place in document.config.items()}
        resources = folder / "resources"  # where Storm starts a child process
        self._cwd = str(resources if resources.is_dir() else folder)
        self._streams: dict[str, Stream] = {}

    def build(self) -> Topology:
        document = self._document
        for definition in document.components.values():
            self._objects.component(definition["id"])
        if document.source:
            return self._from_source(document.source)
        topology = self._empty()
        if not document.spouts:
            Place(document.name.file, "spouts", None).refuse("A topology needs at least one.")
        for id, definition in document.spouts.items():
            spout = self._component(definition)
            with definition.blamed():
                self._streams[id] = topology.spout(id, spout, tasks=_tasks(definition))
        for id, streams in self._inputs().items():
            definition = document.bolts[id]
            bolt = self._component(definition)
            inputs = [self._subscription(stream) for stream in streams]
            with definition.blamed():
                tick = config.tick(
                    bolt._config if isinstance(bolt, ShellComponent) else self._config
                )
                tasks = _tasks(definition)
                self._streams[id] = topology.bolt(id, bolt, inputs=inputs, tasks=tasks, tick=tick)
        return topology

    def _empty(self) -> Topology:
        known = list(inspect.signature(Topology).parameters)[1:]
        own: dict[str, Any] = {}
        for key, place in self._document.config.items():
            with place.blamed():  # check each key alone, so that an error can name it
                config.settings({key: place.value})
                config.tick({key: place.value})
                if str(key).startswith(OWN):
                    if (name := key.removeprefix(OWN)) not in known:
                        place.refuse(f"Topology has no such setting. {checks.choices(name, known)}")
                    own[name] = self._objects.value(place)
                    Topology("trial", **{name: own[name]})
        with self._document.name.blamed():
            return Topology(self._document.name.text(), **config.settings(self._config) | own)

    def _from_source(self, source: Place) -> Topology:
        document = self._document
        if document.spouts or document.bolts or document.streams:
            source.refuse("Give either this, or spouts, bolts and streams.")
        made = self._objects.make(source, ["methodName"])
        get_topology = method(made, source["methodName"], "getTopology")
        with source.blamed():
            topology = get_topology(self._config)
        if not isinstance(topology, Topology):
            source.refuse(f"Its method must return a Topology, not {type(topology).__name__}.")
        if document.name:
            with document.name.blamed():
                topology.name = checks.name("a topology", document.name.value)
        return topology

    def _component(self, definition: Place) -> Any:
        component = self._objects.make(definition, _STEP_KEYS)
        if isinstance(component, ShellComponent):
            shared: dict[str, Any] = {}
            for key, place in self._document.config.items():
                if not str(key).startswith(OWN):  # Rainband's own keys may hold the store's secrets
                    with place.blamed():
                        shared |= checked_config({key: place.value})
            component._config = shared | component._config
            component._cwd = os.path.normpath(os.path.join(self._cwd, component._cwd or ""))
        return component

    def _inputs(self) -> dict[str, list[Place]]:
        """Returns each bolt's input streams, with every bolt after the bolts that it reads."""
        spouts, bolts = self._document.spouts, self._document.bolts
        inputs: dict[str, list[Place]] = {id: [] for id in bolts}
        for stream in self._document.streams:
            stream.only(("name", "from", "to", "grouping"))
            for end, kind, known in (
                ("from", "spout or bolt", spouts | bolts),
                ("to", "bolt", bolts),
            ):
                if (id := stream[end].text()) not in known:
                    stream[end].refuse(
                        f"The file has no {kind} {id!r}. {checks.choices(id, known)}"
                    )
            inputs[stream["to"].value].append(stream)
        for id, streams in inputs.items():
            if id in spouts:
                bolts[id]["id"].refuse(f"{id!r} is also a spout. Rename one.")
            if not streams:
                bolts[id].refuse(f"No stream leads to {id!r}. Add one under streams.")
        sources = {id: [stream["from"].value for stream in inputs[id]] for id in bolts}
        try:
            order = ordering.in_order(sources)
        except ordering.Cycle as cycle:
            source, target = cycle.names[:2]
            next(s for s in inputs[target] if s["from"].value == source).refuse(str(cycle))
        return {id: inputs[id] for id in order if id in bolts}

    def _subscription(self, definition: Place) -> Subscription:
        grouping = definition["grouping"].only(("type", "streamId", "args", "customClass"))
        kind, name = grouping["type"].text(), grouping["streamId"]
        with name.blamed():
            stream = self._streams[definition["from"].value][name.text() if name else DEFAULT]
        if kind in wiring.GROUPINGS:
            return wiring.GROUPINGS[kind](stream)
        if kind in _KEYED:
            with grouping["args"].blamed():
                return _KEYED[kind](stream, *(field.text() for field in grouping["args"].items()))
        if kind != "CUSTOM":
            kinds = checks.choices(kind, [*wiring.GROUPINGS, *_KEYED, "CUSTOM"])
            grouping["type"].refuse(f"Flux has no grouping {kind!r}. {kinds}")
        with grouping["customClass"].blamed():
            return stream.custom(self._objects.make(grouping["customClass"]))


def _tasks(definition: Place) -> int:
    """Returns a step's task count. As in Storm, `numTasks` overrides `parallelism`."""
    key = "numTasks" if definition["numTasks"] else "parallelism"
    with definition[key].blamed():
        return checks.count(key, definition[key].value, least=1) if definition[key] else 1
