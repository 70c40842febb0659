"""The exceptions that Rainband raises to its users."""

from typing import Any


class TopologyError(ValueError):
    """A mistake in the graph or its settings, found before any task starts."""


class EmitError(ValueError):
    """A mistake in a call of `emit`, `emit_direct`, `ack` or `fail`. Nothing was sent."""


class RequestFailed(RuntimeError):
    """A DRPC request ended without a result. The topology keeps running."""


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
