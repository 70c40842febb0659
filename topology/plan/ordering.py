"""Sorts steps so that each comes after the steps that it reads from."""

import graphlib
from collections.abc import Iterable, Mapping

from ..core.errors import TopologyError


class Cycle(TopologyError):
    """The steps form a cycle. `names` starts and ends with one step, and each feeds the next."""

    names: list[str]


def in_order(sources: Mapping[str, Iterable[str]]) -> list[str]:
    """Sorts the keys of `sources`, which maps each step to the steps that it reads from."""
    try:
        return list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError as error:
        cycle = Cycle(
            f"The streams form a cycle, {' > '.join(error.args[1])}, which would deadlock under "
            "backpressure. Remove one, or send its tuples round through Kafka or Redis."
        )
        cycle.names = error.args[1]
        raise cycle from None
