"""Computes the first half of an aggregate with Arrow's own kernels.

The results are the accumulators of the operator's aggregates. Where Arrow would give others, as it
does for a NaN or a sum that overflows, the rows go as tuples instead.
"""

from collections.abc import Mapping
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from rainband.topology.components.columnar import Combination, Stamps
from rainband.topology.core.binary.packed import Packed, listed
from rainband.topology.core.times import NO_TIME

from .. import packing, rows
from ..casting import VALUE_ERRORS
from ..types import family_of
from .chunks import Cells, Chunk

MIN_ROWS = 200  # fewer cost less as tuples than a call of Arrow does

_NUMBERS = (int, float, Decimal)
_SCALARS = (*_NUMBERS, bool, str, bytes, date, datetime)
_KERNELS = {"mean": ("sum", "count")}


def is_possible(combination: Combination, types: Mapping[str, Any]) -> bool:
    def family(name: str) -> type | None:
        return None if types[name] is None else family_of(types[name])

    return all(family(key) in _SCALARS for key in combination.keys) and all(
        name is None or family(name) in (_NUMBERS if kind in ("sum", "mean") else _SCALARS)
        for kind, name in combination.aggregates
    )


def prepare() -> None:
    """Has Arrow import what a `group_by` needs."""
    pa.table({"key": [0]}).group_by("key", use_threads=False).aggregate([])


def combine(
    chunk: Chunk, combination: Combination, stamps: Stamps, floor: int
) -> tuple[list[Packed] | None, Chunk | None]:
    if chunk.size < MIN_ROWS or (combination.width and not chunk.is_traced):
        return None, chunk
    timely, rest, micros = chunk, None, None
    if combination.width:
        micros = _stamps(chunk, stamps.micros)
        is_late = pc.less(micros, max(floor, NO_TIME + 1))
        if stamps.lateness != bytes(len(stamps.lateness)):
            is_late = pc.or_(is_late, pc.not_equal(_stamps(chunk, stamps.lateness), 0))
        if is_late.true_count == chunk.size:
            return None, chunk
        if is_late.true_count:
            on_time = pc.indices_nonzero(pc.invert(is_late))
            timely, rest = chunk.take(on_time), chunk.take(pc.indices_nonzero(is_late))
            micros = micros.take(on_time)
    try:
        return _partials(timely, combination, micros), rest
    except VALUE_ERRORS:
        return None, chunk


def _stamps(chunk: Chunk, packed: bytes) -> Any:
    array = rows.unpacked(packed)
    return array.take(chunk.origin.array()) if chunk.origin else array


def _partials(chunk: Chunk, combination: Combination, micros: Any) -> list[Packed]:
    """Returns the columns of the key, of the pane, and of each accumulator."""
    keys = [f"k{place}" for place in range(len(combination.keys))]
    columns = {k: chunk.columns[n].array() for k, n in zip(keys, combination.keys, strict=True)}
    first, width, wanted = 0, combination.width, dict[tuple[str, str], None]()
    if width:
        least, greatest = (bound.as_py() for bound in pc.min_max(micros).values())
        first = least - (least - combination.offset) % width
        if greatest >= first + width:
            columns["pane"] = pc.divide(pc.subtract(micros, first), width)
    if not columns:
        columns["pane"] = pa.repeat(0, chunk.size)  # some kernels work only on groups
    groups = list(columns)
    if combination.spans:
        columns["time"], wanted = micros, {("time", "min"): None, ("time", "max"): None}
    places = {name: f"v{place}" for place, (_, name) in enumerate(combination.aggregates)}
    for kind, name in combination.aggregates:
        if name is not None and _has_distinct_integers(chunk, kind, name):
            columns["row"], wanted["row", "list"] = pa.arange(0, chunk.size), None
        elif name is not None:
            columns[places[name]] = _checked(chunk.columns[name].array(), kind)
            wanted |= {(places[name], kernel): None for kernel in _KERNELS.get(kind, (kind,))}
    grouped = pa.table(columns).group_by(groups, use_threads=False)
    table = grouped.aggregate([([], "count_all"), *wanted]).combine_chunks()

    def cells(name: str) -> Cells:
        return Cells.of(table[name].chunk(0))

    if combination.spans:
        spans = zip(cells("time_min").values(), cells("time_max").values(), strict=True)
        panes = listed(list(map(list, spans)))  # a tuple would be pickled
    elif "pane" in groups:
        panes = Cells.of(pc.add(pc.multiply(cells("pane").array(), width), first)).packed()
    else:
        panes = listed([first] * len(table))
    found = [*(cells(key).packed() for key in keys), panes]
    for kind, name in combination.aggregates:
        place = places[name]
        if kind == "mean":
            sums, counts = cells(f"{place}_sum").values(), cells(f"{place}_count").values()
            pairs = zip(sums, counts, strict=True)
            found.append(listed([pair if pair[1] else None for pair in pairs]))
        elif name is not None and _has_distinct_integers(chunk, kind, name):
            order = table["row_list"].chunk(0)
            members = rows.packed(order.values), _offsets(order)
            found.append(listed(packing.integers_by_group(_packed(chunk.columns[name]), *members)))
        elif kind == "distinct":
            found.append(listed(_distinct_values(table[f"{place}_distinct"].chunk(0))))
        else:
            found.append(cells("count_all" if name is None else f"{place}_{kind}").packed())
    return found


def _checked(array: Any, kind: str) -> Any:
    """Returns the array, or raises if Arrow's aggregate of it would differ from Python's."""
    family = family_of(array.type)
    if kind in ("sum", "mean") and family is not float:
        largest = max(abs(bound.as_py() or 0) for bound in pc.min_max(array).values())
        limit = 2**63 if family is int else 10 ** (37 - array.type.scale)
        if largest * len(array) >= limit:
            raise OverflowError
    elif kind in ("min", "max", "distinct") and family is float and pc.is_nan(array).true_count:
        raise ValueError
    return array


def _has_distinct_integers(chunk: Chunk, kind: str, name: str) -> bool:
    """Whether an aggregate's values go as bytes. Arrow's own kernel takes longer."""
    return kind == "distinct" and chunk.columns[name].array().type == pa.int64()


def _packed(cells: Cells) -> Packed:
    return Cells.of(cells.array()).packed()  # its own would be a list, if it has one


def _offsets(lists: Any) -> bytes:
    return rows.packed(lists.offsets.cast(pa.int64()))


def _distinct_values(lists: Any) -> list[Any]:
    return packing.divided(Cells.of(lists.values).values(), _offsets(lists))
