"""From a graph and its components to a `Program`, with the checks that need the whole of it."""

from collections.abc import Mapping
from dataclasses import replace

from ..components import validation
from ..components.asynchronous import AsyncBolt
from ..components.base import Bolt, Component, Spout, overrides
from ..components.batch import BatchBolt
from ..components.retry import Retry
from ..components.stateful import Sink, StatefulBolt
from ..core import pickling
from ..core.errors import TopologyError
from ..core.graph import ERRORS, Graph, Program, Rule, Step, Storage


def fitted(step: Step, component: Component, retry: Retry) -> Step:
    """The step, with what the engine must know of the component that runs it."""
    is_spout = isinstance(component, Spout)
    if isinstance(component, StatefulBolt) and retry.times:
        raise TopologyError(
            f"{step.name!r} is a StatefulBolt, so it takes no retries: a failed call's changes to "
            "state stand, and would be made twice. Do what may fail in a bolt before it."
        )
    if step.timing and isinstance(component, BatchBolt | AsyncBolt):
        raise TopologyError(f"{step.name!r} cannot take event_time=. Use with_time() on a stream.")
    rewinds = is_spout and overrides(component, "positions")
    return replace(
        step,
        on_driver_node=component.on_driver_node is True,
        finishes=not is_spout and overrides(component, "finish"),
        closes=overrides(component, "close"),
        acks=is_spout and overrides(component, "ack"),
        rewinds=rewinds,
        hears_commits=rewinds and _is_method(component, "committed"),
        stateful=isinstance(component, StatefulBolt),
        commits=isinstance(component, Sink),
        batches=isinstance(component, BatchBolt),
        awaits=isinstance(component, AsyncBolt),
        paces=isinstance(component, StatefulBolt) and component.paces_sources,
    )


def _is_method(component: Component, name: str) -> bool:
    return overrides(component, name) and callable(getattr(component, name))


def stand_in(step: Step, component: Component, retry: Retry) -> Step:
    """The step with another component, as a test may want."""
    validation.check(step.name, component, Spout if step.is_spout else Bolt)
    if validation.streams(step.name, component) != step.streams:
        outputs = {name: list(fields) for name, fields in step.streams.items() if name != ERRORS}
        raise TopologyError(f"What replaces {step.name!r} must have its outputs, {outputs}.")
    return fitted(step, component, retry)


def build(graph: Graph, code: Mapping[str, tuple[Component, Retry]], storage: Storage) -> Program:
    for step in graph.steps.values():
        if step.is_spout and graph.checkpointed and not step.serves:  # a caller hears of a fault
            _check_spout(step, graph, storage)
        if step.stateful and not step.named and storage.location:
            raise TopologyError(
                f"The step {step.name!r} has state, which the next run will look for by its name. "
                "Give it a name= of your own, which will not change when other steps are added."
            )
    met: set[type] = set()
    pickled = {
        name: (
            pickling.ship(f"Component {name!r}", component, met),
            pickling.ship(f"The Retry of {name!r}", retry),
        )
        for name, (component, retry) in code.items()
    }
    classes = pickling.by_name(cls for cls in met if not issubclass(cls, Component))
    return Program(graph, pickled, classes, storage)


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
    """Before the plan, which may leave out a subscription."""
    direct: dict[tuple[str, str], bool] = {}
    for step in graph.steps.values():
        for source in () if step.in_driver else step.inputs:
            is_direct = source.rule is Rule.DIRECT
            if direct.setdefault((source.component, source.stream), is_direct) != is_direct:
                raise TopologyError(
                    f"Stream {source.stream!r} of {source.component!r} has both direct and other "
                    "subscribers. Declare a second stream for one kind."
                )
