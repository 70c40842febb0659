"""Lets a barrier, or the end of a drain, overtake a bolt's queue, and saves the tuples in front.

A sender's barrier is in the queue behind all its tuples, since markers need no credit. So once
all are there, the bolt can take its snapshot early, and add what it has yet to process. It then
goes on with those tuples. After a rollback they are the first in its queue.

Markers are not saved, since each sender repeats its watermark and its end when it opens again.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from rainband.actors.protocol.messages import Opening, TaskSpec
from rainband.actors.wire import payload
from rainband.actors.wire.credit import Account
from rainband.actors.wire.frames import Barrier, Kind, Watermark
from rainband.actors.wire.links import Link
from rainband.actors.wire.signing import Frame
from rainband.topology.components.batch import Cargo, items
from rainband.topology.core import keyhash
from rainband.topology.core.errors import EmitError
from rainband.topology.core.graph import Rule
from rainband.topology.core.times import NO_TIME

from ..parts.snapshots import Snapshots
from .inputs import Inputs

CHUNK = 1024  # tuples, in a pickle and in a restored frame

# The sender's index in its step, the input, the time, the lateness, whether it deletes, the values.
Queued = tuple[int, int, int, int, bool, list[Any]]


class Overtaking:
    """A WATERMARK from the task itself ends the restored tuples, and has the saved watermark."""

    def __init__(self, spec: TaskSpec, inputs: Inputs, snapshots: Snapshots) -> None:
        self._spec, self._inputs, self._snapshots = spec, inputs, snapshots
        self._senders = spec.graph.senders(spec.step.name)
        self._sources = [spec.graph.steps[source.component] for source in spec.step.inputs]
        pairs = zip(self._sources, spec.step.inputs, strict=True)
        self._fields = [step.streams[source.stream] for step, source in pairs]
        self._frames: list[Frame] = []  # those to save with the next snapshot
        self._skip = 0  # how many rows of the first have been processed
        self._is_final = False  # they have left the queue, so every later snapshot has them too

    def waiting_barrier(self, version: int) -> Barrier | None:
        """Returns the barrier, if every sender's has come and some are still queued."""
        found = self._barriers(version)
        has_all = found and found.keys() | self._inputs.blocked == self._senders
        return Barrier.unpack(next(iter(found.values())).payload) if has_all else None

    def ends_come_first(self, open_inputs: set[int]) -> bool:
        """Whether the end of each of these senders is queued, and before any barrier of it."""
        first: dict[int, Kind] = {}
        for frame in self._inputs.queue:
            if frame.kind is Kind.END or frame.kind is Kind.BARRIER:
                first.setdefault(frame.source, frame.kind)
        return all(first.get(sender) is Kind.END for sender in open_inputs)

    def overtake(self, barrier: Barrier, done: int) -> None:
        """Takes a barrier out of the queue. `done` rows of the first frame are processed."""
        barriers, passed = self._barriers(barrier.version), set[int]()
        self._frames, self._skip = [], done
        for frame in self._inputs.queue:
            if frame is barriers.get(frame.source):
                passed.add(frame.source)
            elif frame.source not in passed:
                self._frames.append(frame)
        self._inputs.remove(list(barriers.values()))
        self._inputs.release()

    def set_aside(self, done: int) -> None:
        """Takes all but the barriers out of the queue, for good."""
        self._frames = [frame for frame in self._inputs.queue if frame.kind is not Kind.BARRIER]
        self._skip, self._is_final = done, True
        self._inputs.remove(self._frames)

    def save(self) -> None:
        """Adds the overtaken tuples to the snapshot, if there are any."""
        frames, self._frames = self._frames, self._frames if self._is_final else []
        own = (f for f in frames if f.source == self._spec.task)
        watermark = max((Watermark.unpack(f.payload).micros for f in own), default=NO_TIME)
        rows = [row for frame in frames for row in self._rows(frame)][self._skip :]
        if rows or watermark != NO_TIME:
            pieces = [{"watermark": watermark}, *_chunked(rows)]
            self._snapshots.write(
                "queued", {"A queued tuple": rows}, lambda: pieces, None, len(rows)
            )
        else:
            self._snapshots.omit("queued")

    def restore(self, opening: Opening, watermarks: list[int]) -> int:
        """Queues this task's share of the saved tuples. Returns the watermark to begin with.

        The tasks of a step differ in their watermarks if they have queued tuples. So after a
        rescale, a task has the least until it has processed those, and then the greatest. That
        step is taken even with no tuple, so that the bolt emits what is due by then.
        """
        link = Link(self._spec.task, (0, 0), Account(1), 0.0)
        link.usable = False  # so that it earns no one credit
        greatest = max(watermarks, default=NO_TIME)
        for part in opening.parts("queued"):
            pieces = self._snapshots.read(part)
            saved = next(pieces)["watermark"]
            greatest = max(greatest, NO_TIME if part.forget_watermark else saved)
            for rows in pieces:
                mine = rows if part.tasks == len(self._spec.step.tasks) else self._own(rows)
                for (sender, input), some in groupby(mine, itemgetter(0, 1)):
                    tasks = self._sources[input].tasks
                    encoded = payload.write_rows([row[1:] for row in some], self._fields[input])
                    self._queue(Kind.TUPLES, tasks[sender % len(tasks)], link, *encoded)
        least = min(watermarks, default=NO_TIME)
        if least < greatest:
            self._queue(Kind.WATERMARK, self._spec.task, link, Watermark(greatest, False).pack())
        return least

    def _queue(self, kind: Kind, source: int, link: Link, data: bytes, parts: Any = None) -> None:
        frame = Frame(kind, source, self._spec.task, 0, 0, 0, data, parts)
        frame.link = link
        self._inputs.put(frame)

    def _barriers(self, version: int) -> dict[int, Frame]:
        queued = (frame for frame in self._inputs.queue if frame.kind is Kind.BARRIER)
        return {f.source: f for f in queued if Barrier.unpack(f.payload).version == version}

    def _rows(self, frame: Frame) -> Iterator[Queued]:
        if frame.kind is Kind.TUPLES:
            sender = self._spec.graph.tasks[frame.source].tasks.index(frame.source)
            rows = payload.read_rows(frame.payload, frame.parts, list(map(len, self._fields)))
            for input, micros, late, deleted, values in rows:
                if values and type(block := values[0]) is Cargo:
                    stamps = block.stamps or [(micros, late)] * len(block)
                    for stamp, *row in zip(stamps, *map(items, block.columns), strict=True):
                        yield sender, input, stamp[0], stamp[1], False, row
                else:
                    yield sender, input, micros, late, deleted, values

    def _own(self, rows: list[Queued]) -> Iterator[Queued]:
        tasks = self._spec.step.tasks
        index = tasks.index(self._spec.task)
        return (row for at, row in enumerate(rows) if self._owner(row, at, len(tasks)) == index)

    def _owner(self, row: Queued, number: int, count: int) -> int:
        source, fields, values = self._spec.step.inputs[row[1]], self._fields[row[1]], row[-1]
        if not source.fields:
            return 0 if source.rule is Rule.GLOBAL else number % count
        key = tuple(values[fields.index(name)] for name in source.fields)
        try:
            return keyhash.key_owner(key[0] if len(key) == 1 else key, count)
        except EmitError:
            return 0  # as a route does, for the bolt to refuse it


def _chunked(rows: Iterable[Queued]) -> Iterator[list[Queued]]:
    rest = iter(rows)
    while chunk := list(islice(rest, CHUNK)):
        yield chunk
