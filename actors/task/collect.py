"""The bolt behind `collect=`. It runs in the driver, so no death loses what it has acked."""

import sys
from collections.abc import Iterable

from rainband.topology import Bolt, Stream, Topology, TopologyError, Tuple
from rainband.topology.core.graph import Program

STEP = "__collect"
MAX_TUPLES = 5_000_000
MAX_BYTES = 2 << 30


class Collect(Bolt):
    def __init__(self, streams: Stream | Iterable[Stream]) -> None:
        given = [streams] if isinstance(streams, (Stream, str)) else list(streams)
        for stream in given:
            if not isinstance(stream, Stream):
                raise TopologyError(
                    f"collect= takes the streams that spout() and bolt() return, not {stream!r}."
                )
        self.rows: dict[Stream, list[Tuple]] = {stream: [] for stream in given}
        self._by_input = list(self.rows.values())
        self._tuples = 0
        self._bytes = 0

    def compile(self, topology: Topology) -> Program:
        """The topology with this bolt added."""
        if not isinstance(topology, Topology):
            raise TopologyError(f"Expected a Topology, not {topology!r}.")
        return topology._compile(list(self.rows), STEP)

    def process(self, tup: Tuple) -> None:
        self._tuples += 1
        self._bytes += sum(map(_size, tup))
        if self._tuples > MAX_TUPLES or self._bytes > MAX_BYTES:
            raise MemoryError(
                f"collect= holds at most {MAX_TUPLES:,} tuples or {MAX_BYTES >> 20:,} MiB. Collect "
                "an aggregate, or have a bolt write the tuples out."
            )
        self._by_input[tup._input].append(tup)


def _size(value: object, depth: int = 4) -> int:
    """Roughly the memory that a value holds."""
    size = sys.getsizeof(value)
    if type(value) is str or type(value) is int or not depth:
        return size
    if isinstance(nbytes := getattr(value, "nbytes", None), int):
        return max(size, nbytes)
    parts = value if isinstance(value, (list, tuple, set, dict)) else getattr(value, "__dict__", ())
    return size + sum(
        _size(p, depth - 1) for p in (parts.values() if type(parts) is dict else parts)
    )
