"""What a topology has done to size itself, and what it is waiting for."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Decision:
    """A rescale that the topology has made by itself. `str()` gives its changes and its reason.

    Attributes:
        at: when tuples flowed again, in epoch seconds.
        tasks: for each step that it resized, the counts before and after. It is empty if tasks
            only moved.
        reason: what was measured.
    """

    at: float
    tasks: Mapping[str, tuple[int, int]]
    reason: str

    def __str__(self) -> str:
        changes = (f"{name!r} from {old} to {new}" for name, (old, new) in self.tasks.items())
        what = f"Resized {' and '.join(changes)} task(s)" if self.tasks else "Moved tasks"
        return f"{what}: {self.reason}"


@dataclass(frozen=True)
class ScalingStatus:
    """The status of a run's own scaling.

    Attributes:
        decisions: the last 20 rescales that it has made by itself, oldest first.
        count: how many it has made in all.
        held: for each `Auto` step that is overloaded and gets no more tasks, why not.
        waiting: what a start, a recovery or a rescale is waiting for, such as a new node.
    """

    decisions: tuple[Decision, ...] = ()
    count: int = 0
    held: Mapping[str, str] = field(default_factory=dict)
    waiting: str | None = None
