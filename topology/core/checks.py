"""Validates what users pass to the builder. Each error says what is wrong and how to fix it."""

import difflib
import inspect
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

from . import records
from .errors import TopologyError
from .graph import ERRORS, Demand, Timing
from .mistyped_urls import refuse_mistyped_url
from .times import PER_SECOND, Duration, seconds


def choices(wrong: object, known: Iterable[str]) -> str:
    """Returns a sentence that lists the valid names, and suggests the closest to `wrong`."""
    names = list(known)
    hint = f" Did you mean {meant!r}?" if (meant := nearest(str(wrong), names)) else ""
    return f"It has {', '.join(map(repr, names)) or 'none'}.{hint}"


def nearest(wrong: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(wrong, list(known), 1, likeness)), None)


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


def state_memory(value: object) -> int | None:
    is_whole = isinstance(value, float) and value.is_integer()
    size = int(value) if isinstance(value, float) and is_whole else value
    if size is not None and (type(size) is not int or size < 1):
        raise TopologyError(
            f"state_memory must be a number of bytes, such as 256 * 2**20, not {value!r}."
        )
    return size


def is_async(function: Any) -> bool:
    both = function, type(function).__call__
    return any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in both)


def takes(function: Any, arguments: int) -> bool:
    """Whether `function` accepts that many arguments. True if it has no signature to check."""
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):
        return True
    try:
        signature.bind(*[None] * arguments)
    except TypeError:
        return False
    return True


def function(method: str, value: Any, *, yields: bool = True) -> None:
    if not callable(value):
        raise TopologyError(f"{method}() takes a function, not {value!r}.")
    if is_async(value):
        raise TopologyError(f"{method}() cannot await an async function. Extend AsyncBolt instead.")
    if inspect.isgeneratorfunction(value) and not yields:
        raise TopologyError(f"The function given to {method}() yields. Use flat_map().")
    if not takes(value, 1):
        raise TopologyError(f"The function given to {method}() must take one argument.")


def outputs(value: object) -> tuple[str, ...]:
    if isinstance(value, str) and "," in value:
        names = [part.strip() for part in value.split(",")]
        raise TopologyError(f"For several fields, give outputs={names}, not {value!r}.")
    return fields("outputs", [value] if isinstance(value, str) else value)


def timing(
    step: str,
    declared: Mapping[str, tuple[str, ...]],
    field: str | None,
    unit: str,
    lag: Duration,
    idle_after: Duration | None,
    advance_when_idle: bool,
    max_ahead: Duration | None,
) -> Timing | None:
    if field is None:
        if lag or advance_when_idle or unit != "s" or {idle_after, max_ahead} != {None}:
            raise TopologyError(
                "time_unit, lag, max_ahead, idle_after and advance_when_idle need event time. Give "
                f"{step!r} event_time='the field that holds it'."
            )
        return None
    known = dict.fromkeys(f for stream in declared if stream != ERRORS for f in declared[stream])
    if not isinstance(field, str) or field not in known:
        raise TopologyError(
            f"{step!r} has no field {field!r} to take its event time from. {choices(field, known)}"
        )
    if not isinstance(unit, str) or unit not in PER_SECOND:
        raise TopologyError(f"time_unit must be one of {list(PER_SECOND)}, not {unit!r}.")
    idle = None if idle_after is None else seconds("idle_after", idle_after, zero=True)
    if idle is None and advance_when_idle:
        idle = 1.0
    behind = seconds("lag", lag, zero=True)
    ahead = None if max_ahead is None else seconds("max_ahead", max_ahead, zero=True)
    return Timing(field, behind, idle, bool(advance_when_idle), unit, ahead)


def location(setting: str, value: object) -> str:
    """Returns a URL or an absolute path, since the coordinator's working directory may differ."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise TopologyError(f"{setting} must be the path or URL of a folder, not {value!r}.")
    refuse_mistyped_url(setting, text)
    text = text.removeprefix("file://")
    return text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text))


def fields(where: str, value: object) -> tuple[str, ...]:
    """Returns the names in a list, or those of a record class's fields."""
    if records.is_record_class(value):
        value = records.names_of(value)
    if not isinstance(value, (list, tuple)) or not value:
        example = [value] if isinstance(value, str) else ["word", "count"]
        raise TopologyError(f"{where} must be a list of names, like {example}, not {value!r}.")
    for index, field in enumerate(value):
        if not isinstance(field, str) or not field:
            raise TopologyError(f"{where} must all be names, and {field!r} is not one.")
        if field in value[:index]:
            raise TopologyError(f"{where} name {field!r} twice; rename one.")
    return tuple(map(str.__str__, value))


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
            what = "bytes" if resource == "memory" else "a number from 0.0001"
            raise TopologyError(f"{resource} must be 0, or {what}, not {amount!r}.")
        if amount > 1 and amount % 1 and resource != "memory":
            raise TopologyError(f"Ray counts {resource} above 1 in whole units, not {amount!r}.")
    if not all(isinstance(part, str) for pair in (labels or {}).items() for part in pair):
        raise TopologyError(f"labels must map text to text, not {labels!r}.")
    return Demand({key: amount for key, amount in amounts.items() if amount}, dict(labels or {}))
