"""The sink that gathers tuples for `collect=`.

It runs in the driver, so its rows survive the death of any other task.
"""

import sys
from collections.abc import Iterable, Mapping
from datetime import datetime

from rainband.topology import Sink, Stream, Topology, TopologyError, Tuple
from rainband.topology.components.base import Component
from rainband.topology.core.graph import Program

STEP = "__collect"
MAX_TUPLES = 5_000_000
MAX_BYTES = 2 << 30
_SIZES = {type(value): sys.getsizeof(value) for value in (None, True, 0.0, datetime.min)}

Token = tuple[list[int], int]  # the number of rows of each stream, and their total bytes


class CollectSink(Sink):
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
        self._committed = self.prepare(0)

    def compile(
        self, topology: Topology, stand_ins: Mapping[str, Component] | None = None
    ) -> Program:
        """Compiles the topology, with this sink added as its last step."""
        if not isinstance(topology, Topology):
            raise TopologyError(f"Expected a Topology, not {topology!r}.")
        return topology._compile(list(self.rows), STEP, stand_ins or {})

    def process(self, tup: Tuple) -> None:
        self._tuples += 1
        self._bytes += sum([_SIZES.get(type(value)) or _size(value) for value in tup])
        if self._tuples > MAX_TUPLES or self._bytes > MAX_BYTES:
            raise MemoryError(
                f"collect= holds at most {MAX_TUPLES:,} tuples or {MAX_BYTES >> 20:,} MiB. Collect "
                "an aggregate, or have a bolt write the tuples out."
            )
        self._by_input[tup._input].append(tup)

    def prepare(self, checkpoint: int) -> Token:
        return [len(rows) for rows in self._by_input], self._bytes

    def commit(self, token: Token) -> None:
        self._committed = max(self._committed, token)

    def recover(self, tokens: list[Token]) -> None:
        """Discards the rows that have not been committed."""
        lengths, self._bytes = self._committed = max([self._committed, *tokens])
        self._tuples = sum(lengths)
        for rows, length in zip(self._by_input, lengths, strict=True):
            del rows[length:]

    def committed(self) -> dict[Stream, list[Tuple]]:
        lengths = zip(self.rows.items(), self._committed[0], strict=True)
        return {stream: rows[:length] for (stream, rows), length in lengths}


def _size(value: object, depth: int = 4) -> int:
    """Estimates the memory that a value uses, in bytes."""
    size = sys.getsizeof(value)
    if type(value) is str or type(value) is int or not depth:
        return size
    if isinstance(nbytes := getattr(value, "nbytes", None), int):
        return max(size, nbytes)
    parts = value if isinstance(value, (list, tuple, set, dict)) else getattr(value, "__dict__", ())
    return size + sum(
        _size(p, depth - 1) for p in (parts.values() if type(parts) is dict else parts)
    )
