"""Storm joins components by name and in any order. Rainband takes each after its inputs."""

import graphlib
from collections.abc import Iterable, Mapping

from ..builder import Topology
from ..core import checks
from ..core.errors import TopologyError
from ..core.graph import DEFAULT, ERRORS
from ..streams import Stream

# Storm lets a stream be called "errors", and Rainband keeps that name for dead letters. No field
# has this one, since pystorm makes named tuples of fields.
OWN_ERRORS = "own-errors"

# Those that take no argument.
GROUPINGS = {
    "SHUFFLE": Stream.shuffle,
    "NONE": Stream.shuffle,
    "LOCAL_OR_SHUFFLE": Stream.local_or_shuffle,
    "ALL": Stream.all,
    "GLOBAL": Stream.global_,
    "DIRECT": Stream.direct,
}


class Cycle(TopologyError):
    """`names` begins and ends with the same one, and each is read by the next."""

    names: list[str]


def in_order(sources: Mapping[str, Iterable[str]]) -> list[str]:
    """Each name after those that it reads from."""
    try:
        return list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError as error:
        cycle = Cycle(
            f"The streams form a cycle, {' > '.join(error.args[1])}, which would deadlock under "
            "backpressure. Remove one, or send its tuples round through Kafka or Redis."
        )
        cycle.names = error.args[1]
        raise cycle from None


def stream_of(topology: Topology, component: str, stream: str = DEFAULT) -> Stream:
    """A stream by the names that streamparse or Flux has for it, to collect or add steps to."""
    if component not in topology._steps:
        known = checks.choices(component, topology._steps)
        raise TopologyError(f"{topology.name!r} has no component {component!r}. {known}")
    streams = topology._steps[component].streams
    found = Stream(component, DEFAULT, topology, streams)
    renamed = OWN_ERRORS if stream == ERRORS and OWN_ERRORS in streams else stream
    return found if stream == DEFAULT else found[renamed]
