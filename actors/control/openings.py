"""Which parts of a checkpoint each task starts from."""

from collections.abc import Iterator

from rainband.topology.core.graph import Step

from ..store.store import SavedPart, Stored


def parts_for(stored: Stored, step: Step, index: int) -> Iterator[SavedPart]:
    """Of state, what overlaps the task's range of key hashes. Of the rest, every task's."""
    if saved := stored.manifest.steps.get(step.name):
        old, new = saved.tasks, len(step.tasks)
        for part in saved.parts:
            overlaps = part.index * new < (index + 1) * old and index * old < (part.index + 1) * new
            if overlaps or part.kind != "state":
                yield SavedPart(part.kind, part.index, old, stored.contents[part.file])
