"""Decides whether a graph can resume from a checkpoint that a different graph may have saved."""

from collections.abc import Collection

from msgspec.structs import replace

from rainband.topology.core.graph import Graph, Step

from . import queues
from .manifest import Manifest, PartKind, SavedStep, StoreError

_WORDING = {"state": "state", "positions": "a spout's positions", "tokens": "a Sink's tokens"}


def adopt(manifest: Manifest, graph: Graph, drop: Collection[str], where: str) -> Manifest:
    """Returns the manifest adapted to `graph`, or raises `StoreError` if they do not fit."""
    steps, reset = {}, graph.from_steps(graph.settings.reset_watermarks)
    for name, saved in manifest.steps.items():
        step = graph.steps.get(name)
        if name.startswith("__"):
            continue  # an internal step, which ran in the last run's driver
        lost = [part.kind for part in saved.parts if not (step and _uses(step, part.kind))]
        if count := queues.queued_in(saved):
            reason = queues.why_unreadable(saved, graph, step) if step else "it is gone"
            lost += ["queued"] * bool(reason)
            if reason and not _is_dropped(name, drop):
                raise StoreError(
                    f"{where} holds {count:,} tuple(s) that the step {name!r} had yet to process, "
                    f"but {reason}. Resume with its inputs as they were until it has caught up, "
                    f"or pass drop_state=[{name!r}] to the Topology to throw those tuples away."
                )
        if (valued := [kind for kind in lost if kind in _WORDING]) and not _is_dropped(name, drop):
            now = "no longer has a use for that" if step else "is gone"
            raise StoreError(
                f"{where} holds {_WORDING[valued[0]]} for the step {name!r}, which {now}. Give the "
                f"step its old name and kind back, or pass drop_state=[{name!r}] to the Topology "
                "to throw that away."
            )
        if step:
            parts = [part for part in saved.parts if part.kind not in lost]
            # New code may divide the input differently. So unless all a spout's tasks had
            # finished, none counts as finished. A bolt's differ only if some had queued tuples.
            finished = [all(saved.finished)] * saved.tasks if step.is_spout else saved.finished
            foreign_key = saved.foreign_key if step.stateful else None
            forgets = saved.forget_watermark or name in reset
            steps[name] = SavedStep(finished, foreign_key, parts, forgets, saved.reads)
    _check_new_readers(manifest, graph, drop, where)
    adopted = replace(manifest, topology=graph.name, complete=False, steps=steps)
    graph = with_saved_counts(adopted, graph)
    if reason := cannot_rescale(adopted, graph):
        raise StoreError(reason)
    finished_now = finished_tasks(adopted, graph)
    for name, saved in steps.items():
        step = graph.steps[name]
        was_final = any(saved.finished) and (step.stateful or step.finishes)
        if was_final and finished_now.isdisjoint(step.tasks):
            raise StoreError(
                f"In {where}, {name!r} has reached the end of its input, so it cannot take a new "
                "one. Give it another name, to start it empty."
            )
    return adopted


def _is_dropped(name: str, drop: Collection[str]) -> bool:
    """Dropping a step also drops its helpers, such as the steps of a query."""
    return any(name == one or name.startswith(f"{one}/") for one in drop)


def with_saved_counts(manifest: Manifest, graph: Graph) -> Graph:
    """Has each `Auto` step resume with the tasks that it had, as far as its bounds allow."""
    counts = {
        name: min(max(manifest.steps[name].tasks, step.auto.least), step.auto.most)
        for name, step in graph.steps.items()
        if step.auto and name in manifest.steps
    }
    return graph.resized(graph.with_followers(counts))


def _check_new_readers(manifest: Manifest, graph: Graph, drop: Collection[str], where: str) -> None:
    """Refuses a new step that would lack the rows which a table had before this run."""
    begun: dict[str, str] = {}  # for each step whose tables have rows, the step that keeps those
    for step in graph.steps.values():
        is_new = step.name not in manifest.steps and (step.stateful or step.commits)
        for source in step.inputs:
            shape = graph.steps[source.component].tables.get(source.stream)
            if shape is None or source.component not in begun:
                continue
            table = begun[step.name] = begun[source.component]
            if is_new and not step.in_driver and (shape.retracts or step.name not in drop):
                cure = f", or pass drop_state=[{step.name!r}] to give it only the later changes"
                cure *= not shape.retracts
                raise StoreError(
                    f"{step.name!r} is new, so it would lack the rows that the table {table!r} "
                    f"had in {where}. Start afresh in another location{cure}."
                )
        if step.stateful and step.name in manifest.steps:
            begun[step.name] = step.name


def finished_tasks(manifest: Manifest, graph: Graph) -> set[int]:
    """Returns the tasks that have finished, and must not read or call `finish()` again."""
    found: set[int] = set()
    for step in graph.steps.values():
        saved = manifest.steps.get(step.name)
        if not graph.senders(step.name) <= found:
            continue
        if saved is None:  # a new bolt whose inputs have all ended has nothing to do
            flags = [not step.is_spout] * len(step.tasks)
        elif saved.tasks == len(step.tasks):
            flags = saved.finished
        else:
            flags = [all(saved.finished)] * len(step.tasks)
        found.update(task for task, flag in zip(step.tasks, flags, strict=True) if flag)
    return found


def cannot_rescale(manifest: Manifest, graph: Graph) -> str | None:
    for name, saved in manifest.steps.items():
        step = graph.steps[name]
        if saved.foreign_key is not None and len(step.tasks) != saved.tasks:
            return (
                f"{name!r} cannot go from {saved.tasks} to {len(step.tasks)} task(s). "
                f"{not_keyed(step, saved.foreign_key)} Until then, keep tasks={saved.tasks}."
            )
    return queues.cannot_move(manifest, graph)


def not_keyed(step: Step, foreign_key: str | None) -> str:
    if not step.keyed:
        return "Its state can be divided only if its inputs are grouped with .by(), or .all()."
    if foreign_key == "()":
        return "Its state was saved while it was not grouped. Give it a new name to start it empty."
    return (
        f"Its state or timers have the key {foreign_key}, which was not the .by() key of the "
        "tuple in hand. Key them by that alone, and nest the rest in the value."
    )


def _uses(step: Step, kind: PartKind) -> bool:
    uses = {"state": step.stateful, "positions": step.rewinds, "tokens": step.commits}
    uses |= {"segment": step.stateful, "queued": not step.is_spout}
    return uses.get(kind, step.timing is not None or (step.is_spout and step.sends_partitions))
