"""Reads Redis streams from positions that can be rewound."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from rainband.topology.components.base import Outputs, Spout
from rainband.topology.components.chained import unchained
from rainband.topology.core.times import Duration, seconds

from ..common.outages import Outage, Unreachable
from ..common.spout_arguments import Include, Start, included, sources, starts_at_latest
from ..common.values.fields import NULLS, Fields, FieldSpec
from .client import Client, Command, checked_stream, checked_url
from .cursors import ORIGIN, StreamCursor, StreamInfo, parse_id, show_id
from .entries import Decoder

BATCH = 512  # entries per round trip, over all the task's streams
MIN_BATCH = 16  # entries per stream


class RedisStreamSpout(Spout):
    """Emits the entries of Redis streams. Each stream is read by one task.

    The spout rewinds by entry id, so under checkpoints each entry counts exactly once, as long as
    Redis keeps it. If entries were trimmed before they were read, the run fails.

    Args:
        url: the server, such as `redis://user:password@host:6379/0`; also `rediss://` or `unix://`.
        streams: the key of a stream, or a list of them.
        fields: the names to read as text, `{name: type}`, or a record class. "address.city"
            reaches into a field that holds a JSON object. A missing field gives None.
        nulls: the texts that mean None in a field that is a number, a `bool` or a date.
        decimal: the decimal mark, "." or ",". By default it is inferred from each value.
        day_first: whether 03/04/2025 is 3 April. By default an ambiguous date is refused.
        include: extra fields to emit, from "id" and "stream". `{field: which}` renames them.
        start: "earliest" or "latest": where to begin a stream that has no saved position.
        follow: if False, the spout ends after the entries that existed when it first started.
        skip_lost: whether to log that entries were lost and continue from the oldest one left,
            instead of failing the run.
        connect_timeout: how long to wait for a server that has not yet answered in this run.
    """

    def __init__(
        self,
        url: str,
        streams: str | Iterable[str],
        *,
        fields: FieldSpec,
        nulls: Iterable[str] = NULLS,
        decimal: Literal[".", ","] | None = None,
        day_first: bool | None = None,
        include: Include = (),
        start: Start = "earliest",
        follow: bool = True,
        skip_lost: bool = False,
        connect_timeout: Duration = 10,
    ) -> None:
        self._url = checked_url(url, "RedisStreamSpout")
        self._streams = sources("streams", streams, checked_stream)
        self._decoder = Decoder(Fields(fields, nulls, decimal, day_first))
        outputs, self._extras = included(include, ("id", "stream"), self._decoder.names)
        self.outputs: Outputs = outputs
        self._types = self._decoder.types | dict.fromkeys(outputs[len(self._decoder.names) :], str)
        self._latest, self._follow = starts_at_latest(start, follow), follow
        self._skip_lost = skip_lost
        self._connect_timeout = seconds("connect_timeout", connect_timeout, zero=True)

    def output_types(self) -> Mapping[str, object]:
        """Returns the type of each field for which it is known."""
        return self._types

    def open(self) -> None:
        self._mine = self._streams[self.task.index :: self.task.count]
        self._unended = list(self._mine)
        self._cursors: dict[str, StreamCursor] = {}
        self._entries: deque[tuple[str, bytes, list[bytes]]] = deque()
        # For each stream not yet read, how many entries had been added at the start.
        self._added_at_start: dict[str, int] = {}
        self._added: dict[str, int] = {}  # how many entries each stream had had when last seen
        self._begun = False
        self._client = Client(self._url)
        self._outage = Outage(self, self._client.name, self._connect_timeout)
        # After a fault `seek` supplies the cursors, so a recovery need not wait for Redis.
        if not self.task.reopened:
            self._locate()

    def close(self) -> None:
        self._client.close()

    def positions(self) -> dict[Any, Any]:
        self._locate()
        return {stream: cursor.save() for stream, cursor in self._cursors.items()}

    def seek(self, positions: dict[Any, Any]) -> None:
        positions = unchained(positions)
        for stream in self._mine:
            if stream in positions:
                saved, fresh = StreamCursor.restore(positions[stream]), self._cursors.get(stream)
                # The last run may have had another `follow`.
                if self._follow or saved.until is None:
                    saved.until = fresh.until if fresh else None
                self._cursors[stream] = saved
                self._added_at_start.pop(stream, None)

    def backlog(self) -> int:
        unread = (
            added - self._cursors[stream].passed
            for stream, added in self._added.items()
            if not self._cursors[stream].has_ended()
        )
        return sum(max(count, 0) for count in unread)

    def next_tuple(self) -> None:
        if not self._begun:
            self._begin()
        if not self._entries:
            self._refill()
        if self._entries:
            self._emit(*self._entries.popleft())

    def _locate(self) -> None:
        """Gives a cursor to each stream that has none."""
        new = [stream for stream in self._mine if stream not in self._cursors]
        if not new:
            return
        asked: list[Command] = [("XINFO", "STREAM", stream) for stream in new]
        replies = self._outage.persist(lambda: self._client.atomically(asked))
        for stream, reply in zip(new, replies, strict=True):
            stream_info = self._stream_info(stream, reply)
            until = None if self._follow else stream_info.last
            if self._latest:
                cursor = StreamCursor(stream_info.last, stream_info.added, until, ORIGIN)
            else:
                cursor = StreamCursor.at_start(stream_info, until)
                self._added_at_start[stream] = stream_info.added
            self._cursors[stream], self._added[stream] = cursor, stream_info.added

    def _begin(self) -> None:
        self._locate()
        self._begun = True
        self._hold_watermark()
        if not self._mine:
            self.mark_partition(None, "ended")

    def _hold_watermark(self) -> None:
        for stream in self._unended:
            self.mark_partition(stream, "behind")

    def _refill(self) -> None:
        """Fetches more entries, unless there are none just now or Redis is down."""
        while not self._entries and self._outage.is_due():
            for stream in [s for s in self._unended if self._cursors[s].has_ended()]:
                self._unended.remove(stream)
                self.mark_partition(stream, "ended")
            if not self._unended:
                return self.end()
            count = max(BATCH // len(self._unended), MIN_BATCH)
            try:
                replies = self._client.atomically(self._requests(count))
            except Unreachable as error:
                self._outage.failed(error)
                return self._hold_watermark()
            self._outage.answered()
            for stream, info, entries in zip(
                self._unended, replies[::2], replies[1::2], strict=True
            ):
                self._take(stream, self._stream_info(stream, info), entries, count)
            if self._follow:
                break

    def _requests(self, count: int) -> list[Command]:
        commands: list[Command] = []
        for stream in self._unended:
            after = show_id(self._cursors[stream].after)
            commands.append(("XINFO", "STREAM", stream))
            commands.append(("XRANGE", stream, f"({after}", "+", "COUNT", count))
        return commands

    def _stream_info(self, stream: str, reply: Any) -> StreamInfo:
        if not isinstance(reply, Exception):
            return StreamInfo.parse(reply)
        if "no such key" in str(reply):
            return StreamInfo()
        raise self._client.explain(reply, stream)

    def _take(self, stream: str, stream_info: StreamInfo, entries: Any, count: int) -> None:
        if isinstance(entries, Exception):
            raise self._client.explain(entries, stream)
        cursor = self._cursors[stream]
        if self._follow or stream not in self._added:
            self._added[stream] = stream_info.added
        if stream in self._added_at_start:  # a capped stream may have been trimmed since `open`
            cursor.passed = min(stream_info.removed, self._added_at_start.pop(stream))
            cursor.deleted = stream_info.deleted
        if loss := cursor.loss(stream_info):
            loss = f"The stream {stream!r} of {self._client.name} {loss}."
            if not self._skip_lost:
                raise RuntimeError(
                    f"{loss} Have Redis keep more of it. To go on from the oldest entry that is "
                    "left, pass skip_lost=True."
                )
            self.log.warning("%s Going on from the oldest entry that is left.", loss)
            self._cursors[stream] = StreamCursor.at_start(stream_info, cursor.until)
            self.mark_partition(stream, "behind")
            return
        ids = [parse_id(entry_id) for entry_id, _ in entries]
        if taken := cursor.expect(stream_info, ids, more=len(ids) == count):
            self._entries.extend((stream, entry_id, flat) for entry_id, flat in entries[:taken])
            self.mark_partition(stream, "behind")
        elif cursor.until is None:
            self.mark_partition(stream, "caught_up")

    def _emit(self, stream: str, raw_id: bytes, flat: list[bytes]) -> None:
        entry_id, entry = raw_id.decode(), dict(zip(flat[::2], flat[1::2], strict=True))
        try:
            values = self._decoder.decode(entry)
        except ValueError as error:
            record = {"stream": stream, "id": entry_id, "fields": entry}
            self.reject(record, ValueError(f"The entry {entry_id} of {stream!r}: {error}"))
        else:
            for extra in self._extras:
                values.append(entry_id if extra == "id" else stream)
            self.emit(values, partition=stream)
        self._cursors[stream].advance()
