"""Finds Rainband's streams and groupings by the names that Storm gives them."""

from ..builder import Topology
from ..core import checks
from ..core.errors import TopologyError
from ..core.graph import DEFAULT, ERRORS
from ..streams import Stream

# Storm lets a stream be called "errors", and Rainband keeps that name for dead letters. No field
# can have this name, since pystorm makes named tuples of fields.
OWN_ERRORS = "own-errors"

# The groupings that take no argument.
GROUPINGS = {
    "SHUFFLE": Stream.shuffle,
    "NONE": Stream.shuffle,
    "LOCAL_OR_SHUFFLE": Stream.local_or_shuffle,
    "ALL": Stream.all,
    "GLOBAL": Stream.global_,
    "DIRECT": Stream.direct,
}


def stream_of(topology: Topology, component: str, stream: str = DEFAULT) -> Stream:
    """Returns a stream of a converted topology, to collect it or to add steps after it.

    Args:
        topology: what `from_streamparse` or `from_flux` returned.
        component: the name of the spout or bolt.
        stream: the stream's name in streamparse or Flux.
    """
    if component not in topology._steps:
        known = checks.choices(component, topology._steps)
        raise TopologyError(f"{topology.name!r} has no component {component!r}. {known}")
    streams = topology._steps[component].streams
    found = Stream(component, DEFAULT, topology, streams)
    renamed = OWN_ERRORS if stream == ERRORS and OWN_ERRORS in streams else stream
    return found if stream == DEFAULT else found[renamed]
