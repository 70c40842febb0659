"""Which parts of a checkpoint each task starts from."""

from collections.abc import Iterator

from rainband.topology.core.graph import Graph, Step

from ..store.manifest import Manifest
from ..store.store import Stored
from ..task.protocol import Saved


def parts_for(stored: Stored, step: Step, index: int) -> Iterator[Saved]:
    """Of state, what overlaps the task's range of key hashes. Of the rest, every task's."""
    if saved := stored.manifest.steps.get(step.name):
        old, new = saved.tasks, len(step.tasks)
        for part in saved.parts:
            overlaps = part.index * new < (index + 1) * old and index * old < (part.index + 1) * new
            if overlaps or part.kind != "state":
                yield Saved(part.kind, part.index, old, stored.contents[part.file])


def finished_tasks(manifest: Manifest, graph: Graph) -> set[int]:
    """The tasks that must not read, or call `finish()`, again."""
    found: set[int] = set()
    for step in graph.steps.values():
        saved = manifest.steps.get(step.name)
        if saved and graph.senders(step.name) <= found:  # new code may have given it a new input
            same = saved.tasks == len(step.tasks)
            flags = saved.finished if same else [all(saved.finished)] * len(step.tasks)
            found.update(task for task, flag in zip(step.tasks, flags, strict=True) if flag)
    return found
