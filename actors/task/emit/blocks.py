"""Cuts columns into blocks, each of which travels as one tuple's first value."""

import sys
from array import array
from collections.abc import Iterator, Sequence

from rainband.topology.components.batch import Block, PackedStamps, in_columns, items
from rainband.topology.components.columnar import Stamps
from rainband.topology.core.binary.packed import Packed, listed
from rainband.topology.core.errors import EmitError

MIN_ROWS = 64  # fewer cost less as tuples
MAX_BYTES = 1 << 20
ANY_TASK = -1


def spans(
    size: int, weight: int, most: int = sys.maxsize, most_bytes: int = MAX_BYTES
) -> Iterator[tuple[int, int]]:
    """Yields the start and the stop of each block, for so many rows of that weight in all."""
    step = max(1, min(most, most_bytes * size // max(weight, 1)))
    return ((start, min(start + step, size)) for start in range(0, size, step))


def weight_of(columns: Sequence[Packed]) -> int:
    return sum(column.weight() for column in columns)


def cut(block: Block, start: int, stop: int) -> Block:
    """Returns some rows of a block whose columns and stamps are packed."""
    stamps, rows = block.stamps, slice(8 * start, 8 * stop)
    stamps = stamps and PackedStamps(stamps.micros[rows], stamps.lateness[rows])
    return Block([column.cut(start, stop) for column in block.columns], stamps)


def _taken(block: Block, picks: bytes) -> Block:
    return Block([column.taken(picks) for column in block.columns], stamps_at(block.stamps, picks))


def stamps_at(stamps: Stamps | PackedStamps | None, picks: bytes | None) -> PackedStamps | None:
    if stamps is None:
        return None
    whole = PackedStamps(stamps.micros, stamps.lateness)
    return whole if picks is None else whole.taken(picks)


def in_blocks(whole: Block, most: int, shares: list[bytes] | None) -> Iterator[tuple[int, Block]]:
    """Yields each block with its task's index. `shares` has the indexes of each task's rows."""
    weight = weight_of(whole.columns)
    if shares is None:
        yield from ((ANY_TASK, cut(whole, *span)) for span in spans(len(whole), weight, most))
    for task, picks in enumerate(shares or ()):
        size = len(picks) // 8
        for start, stop in spans(size, weight * size // len(whole), most):
            yield task, _taken(whole, picks[8 * start : 8 * stop])


def as_packed(block: Block, fields: Sequence[str]) -> Block:
    """Returns a block that a bolt has made with its columns and stamps packed, or raises."""
    columns, stamps = block.columns, block.stamps
    is_packed = len(columns) == len(fields) and all(type(one) is Packed for one in columns)
    if not is_packed or len(set(map(len, columns))) > 1:
        given = [one[:] if type(one) is Packed else one for one in columns]
        columns = [listed(items(one)) for one in in_columns(given, fields, "emit_block")]
    if stamps is not None and len(stamps) != len(columns[0]):
        raise EmitError(f"the block has {len(columns[0])} rows, and {len(stamps)} stamps.")
    if stamps is not None and type(stamps) is not PackedStamps:
        stamps = PackedStamps(*(array("q", [one[at] for one in stamps]).tobytes() for at in (0, 1)))
    return Block(columns, stamps)
