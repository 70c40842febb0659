"""Reads JetStream streams from sequence numbers that can be rewound."""

import contextlib
import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from rainband.topology.components.base import Outputs, Spout
from rainband.topology.components.chained import unchained
from rainband.topology.core.times import Duration, seconds

from ..common.logins import MakeContext
from ..common.messages import BodyFields, BodyFormat, MessageDecoder, unreadable
from ..common.outages import Outage, Unreachable
from ..common.spout_arguments import Include, Start, included, sources, starts_at_latest
from . import names
from .connection import NatsConnection, NatsSettings
from .cursors import SequenceCursor
from .pulling import Puller

_SURVEY_INTERVAL = 1.0
_EXTRAS: dict[str, tuple[object, Callable[[Any], Any]]] = {
    "subject": (str, lambda message: message.subject),
    "stream": (str, lambda message: message.metadata.stream),
    "sequence": (int, lambda message: message.metadata.sequence.stream),
    "timestamp": (float, lambda message: message.metadata.timestamp.timestamp()),
    "headers": (dict[str, str], lambda message: dict(message.headers or {})),
}


class NatsSpout(Spout):
    """Emits the messages of NATS JetStream streams. Each stream is read by one task.

    The spout rewinds by sequence number: under checkpoints each message counts exactly once, and
    under tuple trees at least once. If messages are removed before they are read, the run fails. A
    message that cannot be decoded goes to `errors`.

    Args:
        url: the server, such as `nats://user:password@host:4222` or `tls://...`, or a list of them.
        streams: the name of a stream, or a list of them.
        subjects: a subject or a list of them, with wildcards, if only those are to be emitted.
        format: "json", "text", "bytes", or a function that decodes the message's bytes.
        fields: the members of a JSON object, as names, `{name: type}` or a record class; or the
            names of what a function returns. By default there is one field, `value`.
        include: extra fields to emit, from "subject", "stream", "sequence", "timestamp" and
            "headers". `{field: which}` renames them.
        start: "earliest" or "latest": where to begin a stream that has no saved position.
        follow: if False, the spout ends after the messages that existed when it first started.
        skip_lost: whether to log that messages were lost and continue, instead of failing the run.
        tls: a function that returns the `ssl.SSLContext` to connect with.
        config: further options of nats-py's `connect`, such as `user_credentials`.
        connect_timeout: how long to wait for a server that has not yet answered in this run.
    """

    def __init__(
        self,
        url: str | Iterable[str],
        streams: str | Iterable[str],
        *,
        subjects: str | Iterable[str] | None = None,
        format: BodyFormat = "json",
        fields: BodyFields | None = None,
        include: Include = (),
        start: Start = "earliest",
        follow: bool = True,
        skip_lost: bool = False,
        tls: MakeContext | None = None,
        config: Mapping[str, Any] | None = None,
        connect_timeout: Duration = 10,
    ) -> None:
        self._settings = NatsSettings("NatsSpout", url, tls, config)
        self._streams = sources("streams", streams, names.stream_name)
        self._subjects = (
            [] if subjects is None else sources("subjects", subjects, names.subject_filter)
        )
        self._decoder = MessageDecoder(format, fields)
        self._fields, self._extras = included(include, list(_EXTRAS), self._decoder.fields)
        self.outputs: Outputs = self._fields
        self._latest, self._follow = starts_at_latest(start, follow), follow
        self._skip_lost = skip_lost
        self._connect_timeout = seconds("connect_timeout", connect_timeout, zero=True)

    def __repr__(self) -> str:
        return f"NatsSpout({self._settings.shown!r}, {self._streams!r})"

    def output_types(self) -> Mapping[str, object]:
        """Returns the type of each field for which it is known."""
        extras = zip(self._fields[len(self._decoder.fields) :], self._extras, strict=True)
        return self._decoder.types | {name: _EXTRAS[which][0] for name, which in extras}

    def open(self) -> None:
        self._connection = NatsConnection(self._settings)
        self._outage = Outage(self, self._connection.name, self._connect_timeout)
        mine = self._streams[self.task.index :: self.task.count]
        self._pullers = {stream: Puller(self._connection, stream) for stream in mine}
        self._unended = deque(mine)
        self._cursors: dict[str, SequenceCursor] = {}
        self._unread: set[str] = set()  # streams with no saved position, until their first read
        self._last: dict[str, int] = {}  # each stream's last sequence number, as far as is known
        self._surveyed = dict.fromkeys(mine, -math.inf)
        self._messages: deque[Any] = deque()
        self._stream = ""  # of those messages
        self._wanted = names.matcher(self._subjects).fullmatch if self._subjects else None
        self._getters = [_EXTRAS[which][1] for which in self._extras]
        self._begun = False
        self._is_up = False  # the last request was answered
        # After a fault `seek` supplies the cursors, so a recovery need not wait for the server.
        if not self.task.reopened:
            self._locate()

    def close(self) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # the server deletes them in time anyway
            for puller in self._pullers.values() if self._is_up else ():
                self._connection.call(puller.delete)
        self._connection.close()

    def positions(self) -> dict[Any, Any]:
        self._locate()
        return {stream: cursor.save() for stream, cursor in self._cursors.items()}

    def seek(self, positions: dict[Any, Any]) -> None:
        positions = unchained(positions)
        for stream in self._pullers.keys() & positions.keys():
            saved, fresh = SequenceCursor(**positions[stream]), self._cursors.get(stream)
            if self._follow or saved.until is None:  # the last run may have had another `follow`
                saved.until = fresh.until if fresh else None
            self._cursors[stream] = saved
            self._unread.discard(stream)

    def backlog(self) -> int:
        cursors = ((self._last.get(stream, 0), at) for stream, at in self._cursors.items())
        return sum(
            max((last if at.until is None else at.until) - at.after, 0) for last, at in cursors
        )

    def next_tuple(self) -> None:
        if not self._begun:
            self._locate()
            self._begun = True
            self._hold_watermark()
            if not self._unended:
                self.mark_partition(None, "ended")
        began = self.now()
        while (self._messages or self._refill()) and not self._take(self._messages.popleft()):
            if not self._messages and self.now() - began > 0.05:
                break  # a checkpoint waits for this call

    def _locate(self) -> None:
        """Checks each stream that has no cursor, and gives it one."""
        for stream in [stream for stream in self._pullers if stream not in self._cursors]:
            ask = partial(self._connection.stream_info, stream=stream)
            info = self._outage.persist(partial(self._connection.call, ask))
            self._check(stream, info.config)
            self._cursors[stream] = SequenceCursor.at_start(
                info.state, latest=self._latest, follow=self._follow
            )
            self._last[stream] = info.state.last_seq
            self._unread.add(stream)

    def _check(self, stream: str, config: Any) -> None:
        if config.retention != "limits":
            raise ValueError(
                f"The stream {stream!r} deletes the messages that its consumers have read, so it "
                "cannot be rewound. Read a stream with the retention 'limits'."
            )
        has = config.subjects if config.subjects and not config.sources else [">"]
        wanted = self._subjects or [">"]
        if not any(names.overlap(one, other) for one in wanted for other in has):
            raise ValueError(f"The stream {stream!r} has the subjects {has}, and none of {wanted}.")

    def _hold_watermark(self) -> None:
        for stream in self._unended:
            self.mark_partition(stream, "behind")

    def _refill(self) -> bool:
        """Fetches from the next stream that has messages. Returns whether there was one."""
        for _ in range(len(self._unended) if self._outage.is_due() else 0):
            stream = self._unended[0]
            self._unended.rotate(-1)
            try:
                if not self._cursors[stream].has_ended():
                    self._pull(stream)
            except Unreachable as error:
                self._is_up = False
                self._outage.failed(error)
                self._hold_watermark()
                return False
            if self._messages:
                return True
            if self._cursors[stream].has_ended():
                self._unended.pop()
                self.mark_partition(stream, "ended")
        if not self._unended:
            self.end()
        return False

    def _pull(self, stream: str) -> None:
        puller, cursor = self._pullers[stream], self._cursors[stream]
        messages = self._connection.call(partial(puller.pull, after=cursor.after))
        if messages:
            about = messages[-1].metadata
            self._last[stream] = about.sequence.stream + about.num_pending
            self._stream, self._messages = stream, deque(messages)
        elif self.now() >= self._surveyed[stream] + _SURVEY_INTERVAL or not self._follow:
            survey = self._connection.call(partial(puller.survey, after=cursor.after))
            self._last[stream], self._surveyed[stream] = survey.last, self.now()
            if survey.last < cursor.after:
                self._start_again(stream)
            else:
                self._skip_to(stream, survey.gone_until + 1)
        self._is_up = True
        self._outage.answered()
        is_behind = messages or self._last.get(stream, 0) > self._cursors[stream].after
        self.mark_partition(stream, "behind" if is_behind else "caught_up")

    def _take(self, message: Any) -> bool:
        """Moves past a message, and returns whether that has emitted anything."""
        stream, about = self._stream, message.metadata
        cursor, sequence = self._cursors[stream], about.sequence.stream
        stamp = about.timestamp.timestamp()
        if sequence <= cursor.after:
            if sequence == cursor.after and cursor.stamp not in (None, stamp):
                self._start_again(stream)
            return False
        if sequence > cursor.after + 1:
            self._skip_to(stream, sequence)
        if self._unread:
            self._unread.discard(stream)
        if cursor.has_ended():
            self._messages.clear()
            return False
        if is_wanted := self._wanted is None or self._wanted(message.subject) is not None:
            self._emit(message, sequence)
        cursor.after, cursor.stamp = sequence, stamp
        return is_wanted

    def _emit(self, message: Any, sequence: int) -> None:
        try:
            values = self._decoder.decode(message.data)
        except Exception as cause:
            record = {"stream": self._stream, "sequence": sequence, "subject": message.subject}
            error = unreadable(f"The message {sequence} of {self._stream!r}", cause)
            self.reject(record | {"value": message.data}, error)
        else:
            if self._getters:
                values = [*values, *[get(message) for get in self._getters]]
            self.emit(values, partition=self._stream)

    def _skip_to(self, stream: str, sequence: int) -> None:
        cursor = self._cursors[stream]
        after = cursor.after
        if lost := cursor.skip_to(sequence, is_first_read=stream in self._unread):
            self._lose(
                stream,
                f"has lost {lost:,} messages that were not yet read: its limits, a purge or a "
                f"delete removed them while the spout was at sequence {after}",
            )

    def _start_again(self, stream: str) -> None:
        self._lose(
            stream,
            f"was read up to sequence {self._cursors[stream].after}, and has since been replaced, "
            "or has lost its newest messages in a restart",
        )
        self._messages.clear()
        self._pullers[stream].restart()
        old = self._cursors[stream]
        ask = partial(self._connection.stream_info, stream=stream)
        state = self._outage.persist(partial(self._connection.call, ask)).state
        self._cursors[stream] = SequenceCursor.at_start(
            state, latest=False, follow=old.until is None
        )

    def _lose(self, stream: str, what: str) -> None:
        loss = f"The stream {stream!r} of {self._connection.name} {what}."
        if not self._skip_lost:
            raise LookupError(
                f"{loss} Have the stream keep more. To go on with the rest, pass skip_lost=True."
            )
        self.log.warning("%s Going on with what is left.", loss)
