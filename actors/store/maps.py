"""Reads a task's saved maps in the form of a state part's chunks."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from rainband.topology.components.containers.long_list import LongList
from rainband.topology.core.keyhash import key_hash

from . import runs
from .runs import Run
from .segments import Segment, hash_within, key_of, value_of
from .values import Codec

STATE, TIMERS, USES, PAGES = MAPS = "state", "timers", "uses", "pages"

Maps = Mapping[str, list[Run]]


class Chunk(NamedTuple):
    keys: list[Any]
    values: list[Any]
    times: list[float]  # when each key was last used, if the state has a TTL
    timers: list[tuple[Any, ...]]


def into_maps(tasks: Iterable[list[Segment]]) -> Maps:
    """Groups segments into runs. Several tasks must come in the order of their ranges."""
    found: dict[str, list[list[Segment]]] = {name: [] for name in MAPS}
    for saved in tasks:
        for name, levels in found.items():
            own = [segment for segment in saved if segment.part.map == name]
            for level, (_, members) in enumerate(groupby(own, lambda one: one.part.run)):
                levels += [[]] * (level == len(levels))
                levels[level] += members
    return {
        name: [Run(members, serial) for serial, members in enumerate(levels, 1)]
        for name, levels in found.items()
    }


def chunks(maps: Maps, codec: Codec) -> Iterator[Chunk]:
    def value(name: str, hashed: int, key: Any) -> Any:
        record = runs.find(maps[name], hashed, key, codec.decode, 0)
        if record is None:
            raise LookupError(f"the map {name!r} lacks {key!r}")
        return codec.decode(value_of(record))

    def whole_list(key: Any, numbers: list[int], sizes: list[int]) -> LongList:
        pages = [value(PAGES, hash_within(key, number), (key, number)) for number in numbers]
        return LongList._of_pages(pages, sizes, None)

    for records in runs.merged(maps[STATE], codec.decode, tombstones=False):
        keys = [codec.decode(key_of(record)) for record in records]
        pairs = zip(keys, records, strict=True)
        values = [codec.decode(value_of(record), partial(whole_list, key)) for key, record in pairs]
        times = [value(USES, key_hash(key), key)[0] for key in keys] if maps[USES] else []
        yield Chunk(keys, values, times, [])
    for records in runs.merged(maps[TIMERS], codec.decode, tombstones=False):
        timers = [codec.decode(key_of(one)) + codec.decode(value_of(one)) for one in records]
        yield Chunk([], [], [], timers)
