"""The exceptions that Rainband raises to its users."""

from asyncio import CancelledError
from typing import Any

# What a user's function may raise for one record. Libraries raise the last two, although they are
# no `Exception`: argparse calls sys.exit(), and awaiting a cancelled task raises CancelledError.
RECORD_ERRORS = (Exception, SystemExit, CancelledError)


class TopologyError(ValueError):
    """A mistake in the graph or its settings, found before any task starts."""


class EmitError(ValueError):
    """A mistake in a call of `emit`, `emit_direct`, `ack` or `fail`. Nothing was sent."""


class RequestFailed(RuntimeError):
    """A DRPC request ended without a result. The topology keeps running."""


def cannot_resume(step: str, change: str) -> TopologyError:
    """Builds the refusal of saved state that the step's new code would get wrong."""
    return TopologyError(
        f"it cannot go on from its saved state: {change}. Change it back, or give the step a new "
        f"name and pass drop_state=[{step!r}] to start it empty."
    )


def as_exception(error: BaseException) -> Exception:
    """Wraps one of the `RECORD_ERRORS` that is no `Exception`, keeping its name and traceback."""
    if isinstance(error, Exception):
        return error
    wrapped: Exception = type(type(error).__name__, (RuntimeError,), {"__module__": "builtins"})(
        *error.args
    )
    vars(wrapped).update(vars(error))
    return wrapped.with_traceback(error.__traceback__)


def blame(error: BaseException, step: str, record: Any) -> None:
    """Records on `error` which fused step raised it, and for which record. The first call wins."""
    vars(error).setdefault("_rainband_blame", (step, record))


def blamed(error: BaseException) -> tuple[str, Any] | None:
    return vars(error).get("_rainband_blame")


class TopologyFailed(RuntimeError):
    """A run ended in failure.

    The arguments are also attributes. The tuple and the traceback are text, because the original
    objects often cannot be pickled.

    Args:
        reason: what went wrong.
        component: the name of the step that failed, if one task is to blame.
        task: the id of that task.
        tuple: the tuple that the task was processing, if any.
        traceback: the traceback of the user's own code, if that raised.
    """

    def __init__(
        self,
        reason: str,
        component: str | None = None,
        task: int | None = None,
        tuple: str | None = None,
        traceback: str | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason: str = reason
        self.component: str | None = component
        self.task: int | None = task
        self.tuple: str | None = tuple
        self.traceback: str | None = traceback

    def __str__(self) -> str:
        where = "" if self.component is None else f"{self.component!r} (task {self.task}): "
        lines = [where + self.reason]
        if self.tuple is not None:
            lines.append(f"The tuple: {self.tuple}")
        if self.traceback is not None:
            lines += ["", self.traceback.rstrip()]
        return "\n".join(lines)

    def __reduce__(self) -> Any:
        return type(self), (self.reason,), vars(self)
