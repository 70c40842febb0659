"""Creates the objects that a Flux file describes with `className`."""

import pkgutil
import re
from collections.abc import Mapping, Sequence
from typing import Any

from rainband.topology.core import checks

from .. import java
from .places import Place
from .wrappers import WRAPPERS

_KEYS = (
    "id",
    "className",
    "constructorArgs",
    "factory",
    "factoryArgs",
    "kwargs",
    "properties",
    "configMethods",
)
_JAVA = ("org", "com", "net", "io", "java", "javax", "backtype", "storm")


class Objects:
    """Creates objects from definitions. Each of the `components` is made once, on first use."""

    def __init__(self, components: Mapping[str, Place]) -> None:
        self._components = components
        self._made: dict[str, Any] = {}
        self._making: list[str] = []

    def component(self, ref: Place) -> Any:
        id = ref.text()
        if id not in self._components:
            ref.refuse(f"There is no {id!r} in components. {checks.choices(id, self._components)}")
        if id in self._making:
            ref.refuse(f"The references form a cycle: {' > '.join([*self._making, id])}.")
        if id not in self._made:
            self._making.append(id)
            self._made[id] = self.make(self._components[id])
            self._making.pop()
        return self._made[id]

    def make(self, definition: Place, other_keys: Sequence[str] = ()) -> Any:
        definition.only((*_KEYS, *other_keys))
        maker, arguments = _find(definition["className"]), definition["constructorArgs"]
        if definition["factory"]:
            if arguments:
                arguments.refuse("With a factory, give the arguments as factoryArgs.")
            maker, arguments = method(maker, definition["factory"]), definition["factoryArgs"]
        elif definition["factoryArgs"]:
            definition["factoryArgs"].refuse("Name the method that takes them, as factory.")
        made = self._call(maker, arguments if arguments else definition, arguments, definition)
        for entry in definition["properties"].items():
            self._set(made, entry.only(("name", "value", "ref", "reflist")))
        for entry in definition["configMethods"].items():
            entry.only(("name", "args", "kwargs"))
            self._call(method(made, entry["name"]), entry, entry["args"], entry)
        return made

    def _call(self, function: Any, culprit: Place, arguments: Place, holder: Place) -> Any:
        args = [self.value(argument) for argument in arguments.items()]
        kwargs = {key: self.value(holder["kwargs"][key]) for key in holder["kwargs"].mapping()}
        with culprit.blamed():
            return function(*args, **kwargs)

    def value(self, place: Place) -> Any:
        """Returns the value at `place`, with each `ref` and `reflist` resolved."""
        if isinstance(place.value, list):
            return [self.value(item) for item in place.items()]
        if not isinstance(place.value, dict):
            return place.value
        if list(place.value) == ["ref"]:
            return self.component(place["ref"])
        if list(place.value) == ["reflist"]:
            return [self.component(ref) for ref in place["reflist"].items()]
        return {key: self.value(place[key]) for key in place.value}

    def _set(self, target: Any, entry: Place) -> None:
        name = entry["name"].text()
        given = {key: value for key, value in entry.mapping().items() if key != "name"}
        if len(given) != 1:
            entry.refuse("A property takes one of value, ref and reflist.")
        place = entry["value"] if "value" in given else Place(entry.file, entry.key, given)
        value = self.value(place)
        setter = _spelling(target, f"set{name[0].upper()}{name[1:]}")
        attribute = _spelling(target, name)
        with entry.blamed():
            if setter:
                getattr(target, setter)(value)
            elif attribute:
                setattr(target, attribute, value)
            else:
                entry["name"].refuse(_lacks(target, name, "setter or attribute"))


def method(target: Any, name: Place, default: str | None = None) -> Any:
    wanted = name.text() if name or default is None else default
    found = _spelling(target, wanted)
    if found is None or not callable(getattr(target, found, None)):
        name.refuse(_lacks(target, wanted, "method"))
    return getattr(target, found)


def _spelling(target: Any, name: str) -> str | None:
    """Returns `name` or its snake_case form, whichever `target` has, or else None."""
    known = set(dir(target))
    for cls in type(target).__mro__:
        known.update(getattr(cls, "__annotations__", ()))
    snake = re.sub(r"(?<=[a-z0-9])([A-Z])", r"_\1", name).lower()
    return next((option for option in (name, snake) if option in known), None)


def _lacks(target: Any, name: str, kind: str) -> str:
    owner = getattr(target, "__name__", type(target).__name__)
    public = [known for known in dir(target) if not known.startswith("_")]
    return f"{owner} has no {kind} {name!r}. {checks.choices(name, public)}"


def _find(place: Place) -> Any:
    name = place.text()
    if name in WRAPPERS:
        return WRAPPERS[name]
    try:
        found = pkgutil.resolve_name(name)
    except Exception as error:
        if name.partition(".")[0] in _JAVA and isinstance(error, ImportError | AttributeError):
            place.refuse(_why_not_java(name))
        place.refuse(
            f"{name!r} cannot be imported ({type(error).__name__}: {error}). Give a Python class "
            "as module.Class, from beside this file or an installed package."
        )
    if not callable(found):
        place.refuse(f"{name!r} is not a class. Give one as module.Class.")
    return found


def _why_not_java(name: str) -> str:
    cure = java.cure(name, is_spout="spout" in name.lower())
    return (
        f"{name} is a Java class, and Rainband runs no JVM. {cure}. Other languages run through "
        "FluxShellBolt and FluxShellSpout."
    )
