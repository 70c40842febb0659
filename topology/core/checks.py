"""Checks on what users pass to the builder. Each error names the cause and the cure."""

import difflib
import inspect
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

from .components import Bolt, Component, Spout, overrides
from .concurrent import AsyncBolt, BatchBolt
from .errors import TopologyError
from .graph import DEFAULT, ERROR_FIELDS, ERRORS, Demand, Timing
from .stateful import Sink, StatefulBolt
from .times import PER_SECOND, Duration, seconds

_CALLBACKS = {
    Spout: ("next_tuple", "open", "close", "ack", "fail", "activate", "deactivate", "seek"),
    Bolt: ("process", "open", "close", "on_tick", "on_watermark", "flush", "finish"),
    StatefulBolt: ("on_timer",),
    Sink: ("prepare", "commit", "recover"),
    BatchBolt: ("process_batch",),
}
_REQUIRED = ("next_tuple", "process", "process_batch", "prepare", "commit")
_MAY_AWAIT = ("process", "open", "close")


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
    callbacks = [c for kind, names in _CALLBACKS.items() if isinstance(value, kind) for c in names]
    for callback in callbacks:
        if callback == "process" and isinstance(value, BatchBolt):
            continue
        if callback in _REQUIRED and not overrides(value, callback):
            raise TopologyError(f"{step!r} does nothing: give {cls} a {callback}() method.")
        method = getattr(value, callback)
        may_await = isinstance(value, AsyncBolt) and callback in _MAY_AWAIT
        if _is_async(method) and not may_await:
            cure = ", or extend AsyncBolt" if base is Bolt and callback in _MAY_AWAIT else ""
            raise TopologyError(
                f"{cls}.{callback} is async, and would never run. Use a plain def{cure}."
            )
        if inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method):
            raise TopologyError(f"{cls}.{callback} yields, and would never run. Call self.emit().")
        if not callable(method):
            raise TopologyError(f"{cls}.{callback} hides a callback; rename the attribute.")
    if isinstance(value, BatchBolt | AsyncBolt):
        _concurrent(value)
    if isinstance(value, StatefulBolt):
        _managed(value)
    for taken in ("task", "log"):
        if taken in getattr(value, "__dict__", ()):
            raise TopologyError(f"Rainband sets {cls}.{taken} in each task; rename your attribute.")
    if isinstance(value, Spout) and overrides(value, "positions") != overrides(value, "seek"):
        raise TopologyError(f"To rewind, {cls} needs both positions() and seek().")


def _is_async(function: Any) -> bool:
    both = function, type(function).__call__
    return any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in both)


def function(method: str, value: Any, *, yields: bool = True) -> None:
    if not callable(value):
        raise TopologyError(f"{method}() takes a function, not {value!r}.")
    if _is_async(value):
        raise TopologyError(f"{method}() cannot await an async function. Extend AsyncBolt instead.")
    if inspect.isgeneratorfunction(value) and not yields:
        raise TopologyError(f"The function given to {method}() yields. Use flat_map().")


def outputs(value: object) -> tuple[str, ...]:
    return fields("outputs", [value] if isinstance(value, str) else value)


def _concurrent(bolt: BatchBolt | AsyncBolt) -> None:
    cls = type(bolt).__name__
    if sum(isinstance(bolt, base) for base in (BatchBolt, AsyncBolt, StatefulBolt)) > 1:
        raise TopologyError(
            f"{cls} can be only one of BatchBolt, AsyncBolt and StatefulBolt. Make two bolts of it."
        )
    if not bolt.auto_ack:
        raise TopologyError(f"Rainband acks the tuples of {cls}; leave auto_ack out.")
    if isinstance(bolt, BatchBolt):
        count(f"{cls}.batch_size", bolt.batch_size, least=1)
        seconds(f"{cls}.max_wait", bolt.max_wait, zero=True)
        return
    count(f"{cls}.concurrency", bolt.concurrency, least=1)
    if not _is_async(bolt.process):
        raise TopologyError(f"{cls} is an AsyncBolt, so write `async def process`.")
    if bolt.rate is not None and not (isinstance(bolt.rate, int | float) and bolt.rate > 0):
        raise TopologyError(f"{cls}.rate must be calls a second, above 0, not {bolt.rate!r}.")


def _managed(bolt: StatefulBolt) -> None:
    cls = type(bolt).__name__
    if bolt.state_ttl is not None:
        seconds(f"{cls}.state_ttl", bolt.state_ttl)
    seconds(f"{cls}.watermark_delay", bolt.watermark_delay, zero=True)
    for taken in ("state", "shared"):
        if hasattr(bolt, taken):
            raise TopologyError(
                f"Rainband sets {cls}.{taken} in each task. Leave it out of the class and its "
                f"__init__; to give it first values, use self.{taken}.setdefault() in open()."
            )


def timing(
    step: str,
    declared: Mapping[str, tuple[str, ...]],
    field: str | None,
    unit: str,
    lag: Duration,
    idle_after: Duration | None,
    advance_when_idle: bool,
) -> Timing | None:
    if field is None:
        if lag or idle_after is not None or advance_when_idle or unit != "s":
            raise TopologyError(
                f"time_unit, lag, idle_after and advance_when_idle need event time. Give {step!r} "
                "event_time='the field that holds it'."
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
    return Timing(field, behind, idle, bool(advance_when_idle), unit)


def location(setting: str, value: object) -> str:
    """A URL, or an absolute path, since the coordinator may have another working directory."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        raise TopologyError(f"{setting} must be the path or URL of a folder, not {value!r}.")
    text = text.removeprefix("file://")
    return text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text))


def fields(where: str, value: object) -> tuple[str, ...]:
    if not isinstance(value, (list, tuple)) or not value:
        example = [value] if isinstance(value, str) else ["word", "count"]
        raise TopologyError(f"{where} must be a list of names, like {example}, not {value!r}.")
    for index, field in enumerate(value):
        if not isinstance(field, str) or not field:
            raise TopologyError(f"{where} must all be names, and {field!r} is not one.")
        if field in value[:index]:
            raise TopologyError(f"{where} name {field!r} twice; rename one.")
    return tuple(map(str.__str__, value))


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
