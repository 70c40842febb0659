"""Turns exceptions into text, since they often do not pickle, and trims the engine's frames."""

import reprlib
import traceback
from collections.abc import Mapping
from types import FrameType
from typing import Any

from rainband.topology import Bolt, EmitError, TopologyError, Tuple
from rainband.topology.core import checks

MAX_TEXT = 64 << 10
_ENGINE = (
    "rainband.actors.",
    *(f"rainband.topology.{layer}." for layer in ("core", "components", "operators")),
)

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 200
_brief.maxlist = _brief.maxtuple = _brief.maxdict = 10


class Fatal(BaseException):
    """Ends the run. It passes through the user's `except Exception` on its way.

    With `of_store`, the checkpoint is to blame and not the task.
    """

    def __init__(
        self, reason: str, record: Mapping[str, Any] | None = None, *, of_store: bool = False
    ) -> None:
        self.reason = reason
        self.record = record
        self.of_store = of_store


class Escaped(BaseException):
    """Carries a fused step's error through the spout's code, past its `except Exception`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _is_engine(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_ENGINE)


def is_refusal(error: BaseException) -> bool:
    """Whether Rainband itself has refused the user's settings, so that no traceback would help."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    is_ours = all(str(one.f_globals.get("__name__")).startswith("rainband.") for one in frames)
    return isinstance(error, TopologyError) and is_ours


def user_traceback(error: BaseException) -> str:
    """Formats the user's own frames of a traceback, or all of it if it has none of those."""
    text = traceback.TracebackException.from_exception(error)
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    users = [index for index, frame in enumerate(frames) if not _is_engine(frame)]
    if users:
        text.stack = traceback.StackSummary.from_list(text.stack[users[0] : users[-1] + 1])
    elif isinstance(error, EmitError):  # it is about a value that the user's function returned
        text.stack = traceback.StackSummary()
    return _clip("".join(text.format()))


def message(error: BaseException) -> str:
    try:
        return _clip(str(error) + _hint(error))
    except Exception:
        return "(its __str__ raised)"


def _hint(error: BaseException) -> str:
    """Explains a common `AttributeError`. A `__getattr__` could, but would slow every read."""
    if isinstance(error, AttributeError) and isinstance(error.obj, Tuple):
        return f". {checks.choices(error.name, error.obj._fields)} For a dict, use _asdict()."
    if isinstance(error, AttributeError) and isinstance(error.obj, Bolt) and error.name == "state":
        return ". For state that survives a crash, extend StatefulBolt."
    return ""


def describe(record: Any) -> str:
    record = record._asdict() if isinstance(record, Tuple) else record
    if not isinstance(record, Mapping):
        return show(record)
    return "(" + ", ".join(f"{name}={show(value)}" for name, value in record.items()) + ")"


def as_text(record: Any) -> Any:
    """Returns a record with text for each value, keeping the names of its fields if it has any."""
    record = record._asdict() if isinstance(record, Tuple) else record
    if not isinstance(record, Mapping):
        return show(record)
    return {str(name): v if type(v) in (str, int, float) else show(v) for name, v in record.items()}


def show(value: object) -> str:
    try:
        return _brief.repr(value)
    except Exception:
        return f"<{type(value).__name__}>"


def locate(frame: FrameType | None) -> str | None:
    """Says where a thread is: the user's outermost frame, and the innermost one below that."""
    places: list[str] = []
    while frame is not None and not (places and _is_engine(frame)):
        if not _is_engine(frame):
            places.append(f"{frame.f_code.co_filename}:{frame.f_lineno} in {frame.f_code.co_name}")
        frame = frame.f_back
    return " > ".join(dict.fromkeys(places[-1:] + places[:1])) or None


def error_values(component: str, error: Exception, attempts: int, record: Any) -> list[Any]:
    """Builds the values of a dead letter."""
    kind = type(error).__name__
    return [component, kind, message(error), user_traceback(error), attempts, record]


def _clip(text: str) -> str:
    half = MAX_TEXT // 2
    return text if len(text) <= MAX_TEXT else f"{text[:half]}\n[...]\n{text[-half:]}"
