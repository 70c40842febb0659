"""Builds the `Program` that the engine runs, with the checks that need the whole graph."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ..components import validation
from ..components.asynchronous import AsyncBolt
from ..components.base import Bolt, Component, Spout, overrides
from ..components.batch import BatchBolt
from ..components.columnar import Tail
from ..components.piped import PipedBolt
from ..components.pipeline import Pipeline
from ..components.retry import Retry
from ..components.stateful import Sink, StatefulBolt
from ..core import pickling
from ..core.errors import TopologyError
from ..core.graph import ERRORS, Graph, Program, Rule, Step, StepCode, Storage


class StepSource(NamedTuple):
    """The objects that run a step, before they are pickled into a `StepCode`."""

    component: Component
    retry: Retry
    pipeline: Pipeline | None = None
    tails: tuple[Tail, ...] = ()


def fitted(step: Step, source: StepSource) -> Step:
    """Returns the step with what the engine must know of the component that runs it."""
    component, retry, *_ = source
    is_spout = isinstance(component, Spout)
    if isinstance(component, StatefulBolt) and retry.times:
        raise TopologyError(
            f"{step.name!r} is a StatefulBolt, so it takes no retries: a failed call's changes to "
            "state stand, and would be made twice. Do what may fail in a bolt before it."
        )
    if step.timing and isinstance(component, BatchBolt | AsyncBolt):
        raise TopologyError(f"{step.name!r} cannot take event_time=. Use with_time() on a stream.")
    rewinds = is_spout and overrides(component, "positions")
    stateful = component if isinstance(component, StatefulBolt) else None
    first = _input_key(step, stateful, "loads_input_first")
    _input_key(step, stateful, "awaited_input")
    return replace(
        step,
        inputs=tuple(replace(source, loaded_first=source.key in first) for source in step.inputs),
        tables=validation.tables(step.name, component),
        unbounded=stateful.unbounded_state if stateful else None,
        on_driver_node=component.on_driver_node is True,
        finishes=not is_spout and overrides(component, "finish"),
        closes=overrides(component, "close"),
        acks=is_spout and overrides(component, "ack"),
        rewinds=rewinds,
        backlog_in_bytes=isinstance(component, Spout) and component.backlog_in_bytes is True,
        hears_commits=rewinds and _is_method(component, "committed"),
        stateful=isinstance(component, StatefulBolt),
        commits=isinstance(component, Sink),
        batch_size=component.batch_size if isinstance(component, BatchBolt) else 0,
        takes_blocks=stateful is not None and _takes_blocks(stateful),
        awaits=isinstance(component, AsyncBolt),
        plain=isinstance(component, Bolt) and step.tick is None and _is_plain(component),
        paces=isinstance(component, StatefulBolt) and component.paces_sources,
    )


def _takes_blocks(bolt: StatefulBolt) -> bool:
    holds_tuples = isinstance(bolt, BatchBolt | AsyncBolt | PipedBolt) or not bolt.auto_ack
    return bolt.takes_blocks is True and not holds_tuples


def _input_key(step: Step, bolt: StatefulBolt | None, setting: str) -> list[str | int]:
    """Returns the key of the input that a bolt's setting names, in a list, or an empty list."""
    key = getattr(bolt, setting, None)
    if key is not None and key not in [source.key for source in step.inputs]:
        raise TopologyError(
            f"{type(bolt).__name__}.{setting} is {key!r}, so give {step.name!r} its inputs as a "
            "dict with that key."
        )
    return [] if key is None else [key]


def _is_plain(bolt: Bolt) -> bool:
    keeps = isinstance(bolt, StatefulBolt | Sink | BatchBolt | AsyncBolt | PipedBolt)
    emits_later = any(overrides(bolt, callback) for callback in ("flush", "on_watermark"))
    return bolt.auto_ack and not keeps and not emits_later


def _is_method(component: Component, name: str) -> bool:
    return overrides(component, name) and callable(getattr(component, name))


def stand_in(step: Step, source: StepSource) -> Step:
    """Returns the step with another component in its place, for a test."""
    component = source.component
    validation.check(step.name, component, Spout if step.is_spout else Bolt)
    if validation.streams(step.name, component) != step.streams:
        outputs = {name: list(fields) for name, fields in step.streams.items() if name != ERRORS}
        raise TopologyError(f"What replaces {step.name!r} must have its outputs, {outputs}.")
    return replace(fitted(step, source), tables=step.tables)


def build(graph: Graph, code: Mapping[str, StepSource], storage: Storage) -> Program:
    for step in graph.steps.values():
        if step.is_spout and graph.checkpointed and not step.serves:  # a DRPC call just fails
            _check_spout(step, graph, storage)
        if step.auto and (reason := why_fixed(graph, step, step.auto.most)):
            raise TopologyError(f"tasks=Auto cannot be used here. {reason}")
        if step.stateful and not step.named and storage.location:
            raise TopologyError(
                f"The step {step.name!r} has state, which the next run will look for by its name. "
                "Give it a name= of your own, which will not change when other steps are added."
            )
    met: set[type] = set()
    pickled = {name: _pickled(name, source, met) for name, source in code.items()}
    classes = pickling.by_name(cls for cls in met if not issubclass(cls, Component))
    return Program(graph, pickled, classes, storage)


def why_fixed(graph: Graph, step: Step, count: int) -> str | None:
    """Says why a running step cannot go to that many tasks."""
    if step.is_keyless and count > len(step.tasks):
        return (
            f"{step.name!r} has no key, so its first task gets every tuple and another would only "
            "add an empty result. To share the work, group its input with by(...)."
        )
    if step.is_spout and not step.rewinds and graph.checkpointed and count != len(step.tasks):
        return (
            f"Spout {step.name!r} cannot rewind, so reopening it would lose what it has read. "
            "Give it positions() and seek(), or leave its task count as it is."
        )
    return None


def _pickled(name: str, source: StepSource, met: set[type]) -> StepCode:
    component, retry, pipeline, tails = source
    # A bolt at the end of a pipeline is pickled with that.
    alone = pipeline is None or pipeline.bolt is not component
    return StepCode(
        pickling.ship(f"Component {name!r}", component, met) if alone else None,
        pickling.ship(f"The Retry of {name!r}", retry),
        _pickled_pipeline(name, pipeline, met) if pipeline else None,
        pickling.ship(f"Step {tails[-1].name!r}", tails, met) if tails else None,
    )


def _pickled_pipeline(name: str, pipeline: Pipeline, met: set[type]) -> bytes:
    try:
        return pickling.ship(f"Step {getattr(pipeline.bolt, 'name', name)!r}", pipeline, met)
    except TopologyError:
        for stage in pipeline.stages:  # if a fused step is the cause, name that one
            pickling.ship(f"Step {stage.name!r}", stage)
        raise


def _check_spout(step: Step, graph: Graph, storage: Storage) -> None:
    if not step.rewinds and graph.settings.guarantee == "exactly_once":
        raise TopologyError(
            f"Spout {step.name!r} cannot rewind, so its death would lose or repeat tuples. Give it "
            "positions() and seek(), or accept guarantee='at_least_once'."
        )
    if step.acks and storage.location is None:
        raise TopologyError(
            f"Spout {step.name!r} overrides ack(), which comes when a checkpoint commits, but the "
            "checkpoints would end with the run. Give the Topology checkpoints='a path or URL'."
        )


def refuse_mixed_direct(graph: Graph) -> None:
    """Refuses a stream with direct and other subscribers. It runs before steps are fused."""
    direct: dict[tuple[str, str], bool] = {}
    for step in graph.steps.values():
        for source in () if step.in_driver else step.inputs:
            is_direct = source.rule is Rule.DIRECT
            if direct.setdefault((source.component, source.stream), is_direct) != is_direct:
                raise TopologyError(
                    f"Stream {source.stream!r} of {source.component!r} has both direct and other "
                    "subscribers. Declare a second stream for one kind."
                )
