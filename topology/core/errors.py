"""The exceptions that Rainband raises to its users."""

from typing import Any


class TopologyError(ValueError):
    """A mistake in the graph or its settings, found before any task starts."""


class EmitError(ValueError):
    """A wrong call of `emit`, `emit_direct`, `ack` or `fail`. Nothing was sent."""


class RequestFailed(RuntimeError):
    """A call of a topology's function has no result. The topology itself goes on."""


def blame(error: BaseException, step: str, record: Any) -> None:
    """Says which of several fused steps failed, and on what. The first to say so is right."""
    vars(error).setdefault("_rainband_blame", (step, record))


def blamed(error: BaseException) -> tuple[str, Any] | None:
    return vars(error).get("_rainband_blame")


class TopologyFailed(RuntimeError):
    """A run ended in failure.

    `component` and `task` say where, if one task is to blame. `tuple` shows the tuple in hand
    and `traceback` is the user's own. Both are text, because exceptions often do not pickle.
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
