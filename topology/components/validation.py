"""Checks a spout or a bolt for mistakes that would otherwise show late, or never."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

from ..core import checks
from ..core.checks import count, is_async, takes
from ..core.errors import TopologyError
from ..core.graph import DEFAULT, ERROR_FIELDS, ERRORS
from ..core.times import seconds
from .asynchronous import AsyncBolt
from .base import Bolt, Component, Spout, overrides
from .batch import BatchBolt
from .stateful import Sink, StatefulBolt

_CALLBACKS: dict[type, tuple[str, ...]] = {
    Spout: ("next_tuple", "open", "close", "ack", "fail", "activate", "deactivate", "seek"),
    Bolt: ("process", "open", "close", "on_tick", "on_watermark", "flush", "finish"),
    StatefulBolt: ("on_timer",),
    Sink: ("prepare", "commit", "recover"),
    BatchBolt: ("process_batch",),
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
    if not is_async(bolt.process):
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


def streams(step: str, value: Component) -> dict[str, tuple[str, ...]]:
    """Returns the fields of each stream that a component declares, and of its `errors`."""
    outputs = value.outputs
    if not isinstance(outputs, Mapping):
        outputs = {DEFAULT: outputs} if outputs else {}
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
