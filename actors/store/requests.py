"""What the coordinator asks of the checkpoint store, and what the store replies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rainband.topology.core.graph import Graph, Step

from .manifest import Manifest, Part, PartKind, Wanted

PATIENCE = 120.0  # how long a store may block or keep failing before it is given up on
SLOWEST_TRANSFER = 1 << 20  # bytes a second


def transfer_allowance(size: int) -> float:
    """Seconds beyond `PATIENCE` that a request gets for moving `size` bytes."""
    return size / SLOWEST_TRANSFER


@dataclass(frozen=True)
class StoreFailed:
    reason: str
    lasting: bool  # trying again will not help
    blocked_for: float = 0.0  # seconds that a task had waited for the store


@dataclass(frozen=True)
class Snapshot:
    """What one task adds to a checkpoint.

    `parts` are the small ones, and one that is None is unchanged since the last checkpoint. The
    task has written the `files` itself, unless there is a `failure`. It is still writing those
    whose names begin with one of `spared`, for a later checkpoint.
    """

    parts: Mapping[PartKind, bytes | None] = field(default_factory=dict, repr=False)
    finished: bool = False
    foreign_key: str | None = None
    files: Sequence[Part] = ()
    spared: Sequence[str] = ()
    failure: StoreFailed | None = None


@dataclass(frozen=True)
class SavedPart:
    """A part of a checkpoint, saved by task `index` of the `tasks` that the step had then.

    A small part comes with its `data`. The task reads any other from its `file`.
    """

    kind: PartKind
    index: int
    tasks: int
    data: bytes = field(default=b"", repr=False)
    forget_watermark: bool = False
    file: Part | None = None


@dataclass(frozen=True)
class Stored:
    """The last checkpoint, and the generation of the run that has the location.

    `contents` has the small parts by file name, if the request loads them.
    """

    manifest: Manifest
    contents: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    generation: int = 0

    def parts_for(self, step: Step, index: int) -> Iterator[SavedPart]:
        """Yields the parts that a step's task starts from.

        It gets the state of each task whose range of key hashes overlaps its own. It gets its own
        queued tuples, or those of every task if their number has changed, and every other part.
        """
        if saved := self.manifest.steps.get(step.name):
            old, new = saved.tasks, len(step.tasks)
            for part in saved.parts:
                starts_before_end = part.index * new < (index + 1) * old
                ends_after_start = index * old < (part.index + 1) * new
                divided = part.kind in ("state", "segment") or (
                    part.kind == "queued" and old == new
                )
                if not divided or (starts_before_end and ends_after_start):
                    data = self.contents.get(part.file, b"")
                    file = None if part.file in self.contents else part
                    yield SavedPart(part.kind, part.index, old, data, saved.forget_watermark, file)


@dataclass(frozen=True)
class Transferring:
    """The request under way is about to read or write `size` bytes, so it needs more time."""

    size: int


@dataclass(frozen=True)
class Claim:
    """Takes the location over for this run, and loads what it holds.

    If `wanted` counts a restart, the location must still be that submission's.
    """

    graph: Graph
    wanted: Wanted | None = None


@dataclass(frozen=True)
class Load:
    """Loads the checkpoint to roll back to. No save that failed can take effect after this."""


@dataclass(frozen=True)
class Read:
    """Keeps the files of the checkpoint that has just committed, until it has been exported."""


@dataclass(frozen=True)
class Verify:
    """Checks that no newer run has taken the location over."""


@dataclass(frozen=True)
class Save:
    """Writes a checkpoint from the snapshots of each step's tasks."""

    checkpoint: int
    steps: Mapping[str, Sequence[Snapshot]]
    reads: Mapping[str, list[str]] = field(default_factory=dict)  # see `SavedStep`


@dataclass(frozen=True)
class Complete:
    """Marks the last checkpoint as the end of the topology's input."""


@dataclass(frozen=True)
class Withdraw:
    """Removes the copy that a run began from, because that run never started."""


# The store takes these one at a time, and replies with `Stored` or `StoreFailed`.
StoreRequest = Claim | Load | Read | Verify | Save | Complete | Withdraw


@dataclass(frozen=True)
class Export:
    """Writes a savepoint. It touches only its own location, so it may run beside any request."""

    location: str
    stored: Stored


@dataclass(frozen=True)
class Exported:
    """The reply to `Export`."""

    failure: StoreFailed | None


@dataclass(frozen=True)
class Remember:
    """Puts `wanted` in this and every later manifest. It may be made beside any request."""

    wanted: Wanted


@dataclass(frozen=True)
class Remembered:
    """The reply to `Remember`."""

    wanted: Wanted
    failure: StoreFailed | None
