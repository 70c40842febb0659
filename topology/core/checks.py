"""Checks on what users pass to the builder. Each error names the cause and the cure."""

import difflib
import inspect
import math
from collections.abc import Iterable, Mapping
from typing import Any

from .components import Bolt, Component, Spout, overrides
from .errors import TopologyError
from .graph import DEFAULT, ERROR_FIELDS, ERRORS, Demand

_CALLBACKS = {
    Spout: ("next_tuple", "open", "close", "ack", "fail", "activate", "deactivate", "seek"),
    Bolt: ("process", "open", "close", "on_tick", "flush", "finish"),
}


def choices(wrong: object, known: Iterable[str]) -> str:
    """Lists the names that would have been right."""
    names = list(known)
    close = difflib.get_close_matches(str(wrong), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return f"It has {', '.join(map(repr, names)) or 'none'}.{hint}"


def name(what: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise TopologyError(f"The name of {what} must be printable text, not {value!r}.")
    if value.startswith("__"):
        raise TopologyError(f"Names that start with '__' are Rainband's own; rename {value!r}.")
    return str.__str__(value)  # a StrEnum becomes its plain value


def count(setting: str, value: object, *, least: int) -> int:
    if type(value) is not int or value < least:
        raise TopologyError(f"{setting} must be a whole number, {least} or more, not {value!r}.")
    return value


def component(step: str, value: Any, base: type[Spout] | type[Bolt]) -> None:
    if isinstance(value, type) and issubclass(value, base):
        raise TopologyError(f"{step!r} needs an instance: write {value.__name__}(), with brackets.")
    if not isinstance(value, base):
        raise TopologyError(f"{step!r} must be a {base.__name__}, not {type(value).__name__}.")
    cls = type(value).__name__
    required = _CALLBACKS[base][0]
    if not overrides(value, required):
        raise TopologyError(f"{step!r} does nothing: give {cls} a {required}() method.")
    for callback in _CALLBACKS[base]:
        method = getattr(value, callback)
        if inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method):
            raise TopologyError(f"{cls}.{callback} is async, and would never run. Use a plain def.")
        if inspect.isgeneratorfunction(method):
            raise TopologyError(f"{cls}.{callback} yields, and would never run. Call self.emit().")
        if not callable(method):
            raise TopologyError(f"{cls}.{callback} hides a callback; rename the attribute.")
    for taken in ("task", "log"):
        if taken in getattr(value, "__dict__", ()):
            raise TopologyError(f"Rainband sets {cls}.{taken} in each task; rename your attribute.")
    if isinstance(value, Spout) and overrides(value, "positions") != overrides(value, "seek"):
        raise TopologyError(f"To rewind, {cls} needs both positions() and seek().")


def fields(where: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, (list, tuple)) or not value:
        example = [value] if isinstance(value, str) else ["word", "count"]
        raise TopologyError(f"{where} must be a list of names, like {example}, not {value!r}.")
    for index, field in enumerate(value):
        if not isinstance(field, str) or not field:
            raise TopologyError(f"{where} must all be names, and {field!r} is not one.")
        if field in value[:index]:
            raise TopologyError(f"{where} name {field!r} twice; rename one.")
    return tuple(value)


def streams(step: str, value: Component) -> dict[str, tuple[str, ...]]:
    """The streams that a component declares, and its `errors`."""
    outputs = value.outputs
    if not isinstance(outputs, Mapping):
        outputs = {DEFAULT: outputs} if outputs else {}
    if ERRORS in outputs:
        raise TopologyError(f"{step!r} already has a stream 'errors', for dead letters; rename it.")
    if not outputs and isinstance(value, Spout):
        raise TopologyError(f"{step!r} declares no fields. Set outputs = [...] on its class.")
    declared = {
        name(f"a stream of {step!r}", stream): fields(f"The outputs of {step!r}", names)
        for stream, names in outputs.items()
    }
    return declared | {ERRORS: ERROR_FIELDS}


def demand(
    cpus: float,
    gpus: float,
    memory: float,
    resources: Mapping[str, float] | None,
    labels: Mapping[str, str] | None,
) -> Demand:
    own = {"CPU": cpus, "GPU": gpus, "memory": memory}
    if not isinstance(resources or {}, Mapping) or not isinstance(labels or {}, Mapping):
        raise TopologyError("resources and labels must be dicts, such as {'name': value}.")
    if own.keys() & (resources or {}).keys():
        raise TopologyError("Ask for CPU, GPU and memory with cpus=, gpus= and memory=.")
    amounts = own | dict(resources or {})
    for resource, amount in amounts.items():
        if not isinstance(amount, (int, float)) or not (amount == 0 or 1e-4 <= amount < math.inf):
            raise TopologyError(f"{resource} must be 0, or a number from 0.0001, not {amount!r}.")
        if amount > 1 and amount % 1 and resource != "memory":
            raise TopologyError(f"Ray counts {resource} above 1 in whole units, not {amount!r}.")
    if not all(isinstance(part, str) for pair in (labels or {}).items() for part in pair):
        raise TopologyError(f"labels must map text to text, not {labels!r}.")
    return Demand({key: amount for key, amount in amounts.items() if amount}, dict(labels or {}))
