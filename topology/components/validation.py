"""Checks a spout or a bolt for mistakes that would otherwise show late, or never."""

import dis
import inspect
import sys
import warnings
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any

from ..core import checks
from ..core.checks import count, is_async, takes
from ..core.errors import TopologyError
from ..core.graph import DEFAULT, ERROR_FIELDS, ERRORS, TableShape
from ..core.times import seconds
from .asynchronous import AsyncBolt
from .base import Bolt, Component, Spout, overrides
from .batch import BatchBolt
from .stateful import Sink, StatefulBolt
from .tables import CHANGE, CHANGES, TRUNCATES, TableFields

_CALLBACKS: dict[type, tuple[str, ...]] = {
    Spout: ("next_tuple", "open", "close", "ack", "fail", "activate", "deactivate", "seek"),
    Bolt: ("process", "open", "close", "on_tick", "on_watermark", "flush", "finish"),
    StatefulBolt: ("on_timer",),
    Sink: ("prepare", "commit", "recover", "holds_output", "wrap_up"),
    BatchBolt: ("process_batch",),
}
_SETTINGS = {
    **dict.fromkeys(["batch_size", "max_wait", "process_batch"], "a BatchBolt"),
    **dict.fromkeys(["concurrency"], "an AsyncBolt"),
    **dict.fromkeys(["state_ttl", "state_version", "on_timer"], "a StatefulBolt"),
}
_REQUIRED = ("next_tuple", "process", "process_batch", "prepare", "commit")
_MAY_AWAIT = ("process", "open", "close")


def check(step: str, value: Any, base: type[Spout] | type[Bolt]) -> None:
    if isinstance(value, type) and issubclass(value, base):
        raise TopologyError(f"{step!r} needs an instance: write {value.__name__}(), with brackets.")
    if not isinstance(value, base):
        raise TopologyError(f"{step!r} must be a {base.__name__}, not {type(value).__name__}.")
    cls = type(value).__name__
    kinds = [kind for kind in _CALLBACKS if isinstance(value, kind)]
    declared = {name: getattr(kind, name) for kind in kinds for name in _CALLBACKS[kind]}
    for callback, original in declared.items():
        if callback == "process" and isinstance(value, BatchBolt):
            continue
        handled = callback == "process" and overrides(value, "make_tuple_handler")
        if callback in _REQUIRED and not overrides(value, callback) and not handled:
            raise TopologyError(f"{step!r} does nothing: give {cls} a {callback}() method.")
        method = getattr(value, callback)
        may_await = isinstance(value, AsyncBolt) and callback in _MAY_AWAIT
        if is_async(method) and not may_await:
            cure = ", or extend AsyncBolt" if base is Bolt and callback in _MAY_AWAIT else ""
            raise TopologyError(
                f"{cls}.{callback} is async, and would never run. Use a plain def{cure}."
            )
        if inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method):
            raise TopologyError(f"{cls}.{callback} yields, and would never run. Call self.emit().")
        if not callable(method):
            raise TopologyError(f"{cls}.{callback} hides a callback; rename the attribute.")
        wanted = list(inspect.signature(original).parameters)
        if not takes(method, len(wanted) - 1):
            raise TopologyError(f"{cls}.{callback} must take ({', '.join(wanted)}).")
    if isinstance(value, BatchBolt | AsyncBolt):
        _concurrent(value)
    if isinstance(value, StatefulBolt):
        _managed(value)
    for taken in ("task", "log"):
        if taken in getattr(value, "__dict__", ()):
            raise TopologyError(f"Rainband sets {cls}.{taken} in each task; rename your attribute.")
    if isinstance(value, Spout) and overrides(value, "positions") != overrides(value, "seek"):
        raise TopologyError(f"To rewind, {cls} needs both positions() and seek().")
    _warn_of_near_misses(value)


def _warn_of_near_misses(component: Component) -> None:
    """Warns of an unused attribute whose name is nearly that of a setting or a callback."""
    classes = type(component).__mro__
    ours = [cls for cls in classes if cls.__module__.startswith("rainband.")]
    theirs = [cls for cls in classes if cls not in ours and cls is not object]
    own = {name for holder in (*theirs, component) for name in getattr(holder, "__dict__", ())}
    known = {name for cls in ours for name in vars(cls) if not name.startswith("_")}
    for name in sorted(own - known) if theirs else ():
        meant = checks.nearest(name.lower(), known - own, 0.86)
        other = checks.nearest(name.lower(), _SETTINGS.keys() - known, 0.86)
        if (meant or other) and not name.startswith("_") and not _is_read(name, theirs):
            hint = (
                f". Did you mean {meant}?"
                if meant
                else f", since only {_SETTINGS[str(other)]} has that."
            )
            warnings.warn(f"{type(component).__name__}.{name} has no effect{hint}", stacklevel=4)


def _is_read(name: str, classes: list[type]) -> bool:
    """Whether a method of the classes, or a function of their modules, reads that attribute."""
    modules = filter(None, {sys.modules.get(cls.__module__) for cls in classes})
    members = [value for holder in (*classes, *modules) for value in vars(holder).values()]
    functions = [getattr(m, "fget", None) or inspect.unwrap(m) for m in members if _is_code(m)]
    return any(name in _names_read(f.__code__) for f in functions if inspect.isfunction(f))


def _is_code(member: Any) -> bool:
    return inspect.isfunction(member) or isinstance(member, property)


def _names_read(code: CodeType) -> Iterator[str]:
    """Yields the attributes that some code reads, in its inner functions too."""
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _names_read(instruction.argval)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield instruction.argval


def warn_of_placing(step: str, bolt: Bolt, *, ticks: bool, shuffled: bool) -> None:
    """Warns of likely mistakes. `shuffled` says that several tasks share a bare stream."""
    cls = type(bolt).__name__
    if not ticks and not getattr(bolt.on_tick, "__module__", "").startswith("rainband."):
        warnings.warn(f"{cls}.on_tick will never run. Give {step!r} a tick=.", stacklevel=3)
    if shuffled and isinstance(bolt, StatefulBolt):
        warnings.warn(
            f"Each task of {step!r} will have the state of only some of a key's tuples. Give it "
            "stream.by(field), or stream.shuffle() if that is meant.",
            stacklevel=3,
        )


def _concurrent(bolt: BatchBolt | AsyncBolt) -> None:
    cls = type(bolt).__name__
    if isinstance(bolt, BatchBolt) and isinstance(bolt, AsyncBolt):
        raise TopologyError(
            f"{cls} can be only one of BatchBolt and AsyncBolt. Make two bolts of it."
        )
    if not bolt.auto_ack:
        raise TopologyError(f"Rainband acks the tuples of {cls}; leave auto_ack out.")
    if isinstance(bolt, BatchBolt):
        count(f"{cls}.batch_size", bolt.batch_size, least=1)
        seconds(f"{cls}.max_wait", bolt.max_wait, zero=True)
        return
    count(f"{cls}.concurrency", bolt.concurrency, least=1)
    if not is_async(bolt.process):
        raise TopologyError(f"{cls} is an AsyncBolt, so write `async def process`.")
    if bolt.rate is not None and not (isinstance(bolt.rate, int | float) and bolt.rate > 0):
        raise TopologyError(f"{cls}.rate must be calls a second, above 0, not {bolt.rate!r}.")


def _managed(bolt: StatefulBolt) -> None:
    cls = type(bolt).__name__
    if bolt.state_ttl is not None:
        seconds(f"{cls}.state_ttl", bolt.state_ttl)
    count(f"{cls}.state_version", bolt.state_version, least=0)
    if bolt.state_version and not takes(bolt.migrate, 3):
        raise TopologyError(f"{cls}.migrate must take (self, key, value, version).")
    seconds(f"{cls}.watermark_delay", bolt.watermark_delay, zero=True)
    for taken in ("state", "shared"):
        if hasattr(bolt, taken):
            raise TopologyError(
                f"Rainband sets {cls}.{taken} in each task. Leave it out of the class and its "
                f"__init__; to give it first values, use self.{taken}.setdefault() in open()."
            )


def streams(step: str, value: Component) -> dict[str, tuple[str, ...]]:
    """Returns the fields of each stream that a component declares, and of its `errors`."""
    outputs = _by_stream(value)
    if ERRORS in outputs:
        raise TopologyError(f"{step!r} already has a stream 'errors', for dead letters; rename it.")
    if not outputs and isinstance(value, Spout):
        raise TopologyError(f"{step!r} declares no fields. Set outputs = [...] on its class.")
    declared = {
        checks.name(f"a stream of {step!r}", stream): checks.fields(
            f"The outputs of {step!r}", names
        )
        for stream, names in outputs.items()
    }
    return declared | {ERRORS: ERROR_FIELDS}


def tables(step: str, value: Component) -> dict[str, TableShape]:
    """Returns the shape of each stream that a component declares to be a table."""
    found = {s: one.shape for s, one in _by_stream(value).items() if isinstance(one, TableFields)}
    if found and isinstance(value, Spout):
        raise TopologyError(f"{step!r} is a spout, so a TableFields must be all of its outputs.")
    return found


def _by_stream(component: Component) -> Mapping[str, Any]:
    outputs = component.outputs
    if isinstance(component, Spout) and isinstance(outputs, TableFields):
        changes = (*outputs, CHANGE)
        return {DEFAULT: tuple(outputs), CHANGES: changes, TRUNCATES: changes}
    return outputs if isinstance(outputs, Mapping) else {DEFAULT: outputs} if outputs else {}
