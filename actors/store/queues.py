"""Decides which steps may save their queued tuples with a checkpoint, and which may resume them.

A barrier that has waited overtakes the tuples in front of it, and those are saved instead.
"""

from rainband.topology.core.graph import Graph, Rule, Step

from .manifest import Manifest, SavedStep

# The groupings by which a saved tuple can be given to one of a new number of tasks.
_MOVABLE = {Rule.FIELDS, Rule.GLOBAL, Rule.SHUFFLE, Rule.LOCAL_OR_SHUFFLE, Rule.PARTIAL_KEY}


def may_overtake(graph: Graph, step: Step) -> bool:
    """Whether a step's queued tuples can be saved.

    A call of a DRPC function and a partition's id do not outlast a rollback. A table that is made
    from another, or written out, must show all of a checkpoint's changes or none.
    """
    senders = [graph.steps[source.component] for source in step.inputs]
    shapes = [one.tables.get(i.stream) for one, i in zip(senders, step.inputs, strict=True)]
    keeps_table = any(shape and (shape.retracts or step.commits or step.tables) for shape in shapes)
    in_requests = any(graph.tasks[task].serves for task in graph.origins[step.name])
    has_partitions = any(sender.sends_partitions for sender in senders)
    return not (step.in_driver or keeps_table or in_requests or has_partitions)


def can_move(step: Step) -> bool:
    """Whether saved tuples can resume in order once the step, or one before it, is resized."""
    return step.is_spout or (not step.timing and all(i.rule in _MOVABLE for i in step.inputs))


def reads_of(graph: Graph, step: Step) -> list[str]:
    """Describes each input. A step can resume its saved tuples only if none has changed."""
    return [
        f"{i.component}[{i.stream!r}].{i.rule.value}({', '.join(i.fields)}) with the fields "
        f"{', '.join(graph.steps[i.component].streams[i.stream])}"
        + (f" as {i.key!r}" if i.key is not None else "")
        + (f", for {i.partial_of}" if i.partial_of else "")
        for i in step.inputs
    ]


def queued_in(saved: SavedStep) -> int:
    return sum(part.count or 0 for part in saved.parts if part.kind == "queued")


def why_unreadable(saved: SavedStep, graph: Graph, step: Step) -> str | None:
    """Says why a step can no longer take the tuples that it has saved."""
    if not graph.checkpointed:
        return "the topology no longer rolls back to checkpoints"
    if saved.reads != (now := reads_of(graph, step)):
        return f"it read {' and '.join(saved.reads)}, and now reads {' and '.join(now)}"
    return None if may_overtake(graph, step) else "it now takes event time, or reads a table"


def cannot_move(manifest: Manifest, graph: Graph) -> str | None:
    steps = manifest.steps
    resized = [name for name, saved in steps.items() if saved.tasks != len(graph.steps[name].tasks)]
    affected = graph.from_steps(resized)
    for name, saved in steps.items():
        step = graph.steps[name]
        has_finished_in_part = any(saved.finished) and (step.stateful or step.finishes)
        is_fixed = name in affected and not can_move(step)
        if queued_in(saved) and (is_fixed or (name in resized and has_finished_in_part)):
            return (
                f"{name!r} had fallen behind, so its checkpoint holds {queued_in(saved):,} "
                "tuple(s) that cannot be shared out anew. Resume with the task counts that the "
                "topology had, and then rebalance."
            )
    return None
