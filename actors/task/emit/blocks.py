"""Cuts a tail's results into blocks, for the bolts that take their tuples in batches."""

from collections.abc import Iterator

from rainband.topology.components.batch import Block, PackedStamps
from rainband.topology.components.columnar import Stamps
from rainband.topology.core.binary.packed import Packed, listed, picked

MIN_ROWS = 64  # fewer cost less as tuples
MAX_BYTES = 1 << 20

_Piece = tuple[list[Packed], Stamps | None]


def in_blocks(
    columns: list[Packed], origins: bytes | None, stamps: Stamps | None, most: int
) -> Iterator[tuple[_Piece, _Piece]]:
    """Yields each block as one row and its stamp, and also the rows that it stands for."""
    size, weight = len(columns[0]), sum(column.weight() for column in columns)
    step = max(1, min(most, MAX_BYTES * size // max(weight, 1)))
    if stamps and origins is not None:
        stamps = Stamps(*(picked(one, origins) for one in stamps))
    for start in range(0, size, step):
        stop = min(start + step, size)
        parts = [column.cut(start, stop) for column in columns]
        own = stamps and _cut(stamps, start, stop)
        times = own and PackedStamps(own.micros, own.lateness)
        row = [listed([Block(parts, times)]), *[listed([None])] * (len(columns) - 1)]
        # The watermark must wait for every row, or for a late one's watermark.
        first = times.earliest() if times else 0
        yield (row, own and _cut(own, first, first + 1)), (parts, own)


def _cut(stamps: Stamps, start: int, stop: int) -> Stamps:
    return Stamps(*(one[8 * start : 8 * stop] for one in stamps))
