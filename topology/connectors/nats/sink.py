"""Publishes tuples to a JetStream stream.

JetStream has no transactions, so two things keep a message from being stored twice. After each
chunk of messages the sink advances a mark. Within a chunk, the stream drops a message whose id it
has seen in its duplicate window.
"""

import json
import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import Duration, seconds
from rainband.topology.core.tuples import Tuple

from ..common.destinations import Destination
from ..common.json_values import to_json
from ..common.logins import MakeContext
from ..common.messages import BodyFormat, MessageEncoder, field_of
from ..common.outages import Outage, Unreachable
from ..common.write_ahead import MAX_HELD, MarkedSink
from . import names
from .connection import NatsConnection, NatsSettings, Session
from .marks import NatsMarks

CHUNK, CHUNK_BYTES = 1_000, 4 * 2**20
MAX_SUBJECT = 1_024  # bytes; a server drops a client whose line is over 4 KiB
MAX_HEADERS = 60_000  # bytes; JetStream takes 64 KiB
_FRAMING = 128  # the most bytes that the message's id adds to its headers
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class NatsSink(MarkedSink):
    """Publishes a message for each tuple to a NATS JetStream stream.

    Under checkpoints each message is stored exactly once, when its checkpoint has committed. The
    exception is a commit that is cut short, and not taken up again within the stream's duplicate
    window: up to 1,000 of its messages may then repeat. Under tuple trees each is stored at least
    once. A tuple that cannot be encoded, or that the stream would refuse, goes to `errors`.

    Args:
        url: the server, such as `nats://user:password@host:4222` or `tls://...`, or a list of them.
        stream: the stream's name. It must exist.
        subject: one of the stream's subjects. `{field}` in it stands for that field's value.
        format: "json", "text", "bytes", or a function that returns bytes or text.
        value: the field to write. By default, JSON and a function take the whole tuple, while
            "text" and "bytes" take the one field that no other argument names.
        headers: the field that holds the message's headers, as a dict of texts.
        max_held: how many bytes a task may hold while it waits for checkpoints to commit.
        tls: a function that returns the `ssl.SSLContext` to connect with.
        config: further options of nats-py's `connect`, such as `user_credentials`.
        connect_timeout: how long to wait for a server that has not yet answered in this run.
    """

    def __init__(
        self,
        url: str | Iterable[str],
        stream: str,
        subject: str,
        *,
        format: BodyFormat = "json",
        value: str | None = None,
        headers: str | None = None,
        max_held: int = MAX_HELD,
        tls: MakeContext | None = None,
        config: Mapping[str, Any] | None = None,
        connect_timeout: Duration = 10,
    ) -> None:
        super().__init__(max_held)
        self._settings = NatsSettings("NatsSink", url, tls, config)
        self._stream = names.stream_name(stream)
        self._subject = Destination("subject", subject, names.RESERVED)
        if not names.is_literal(self._subject.example):
            raise TopologyError(
                f"A sink's subject is like 'orders.eu' or 'orders.{{country}}', not {subject!r}."
            )
        if headers is not None and not (isinstance(headers, str) and headers):
            raise TopologyError(f"headers must be the name of a field, not {headers!r}.")
        self._headers = headers
        self._is_whole_json = format == "json" and value is None
        apart = [*self._subject.fields, *([headers] if headers else [])]
        self._encoder = MessageEncoder(format, value, apart)
        self._connect_timeout = seconds("connect_timeout", connect_timeout, zero=True)

    def __repr__(self) -> str:
        return f"NatsSink({self._settings.shown!r}, {self._stream!r}, {self._subject.template!r})"

    def open(self) -> None:
        super().open()
        self._connection = NatsConnection(self._settings)
        self._outage = Outage(self, self._connection.name, self._connect_timeout)
        self._outage.persist(partial(self._connection.call, self._learn_limits))

    def prepare(self, checkpoint: int) -> dict[str, Any] | None:
        token = super().prepare(checkpoint)
        return token and token | {"time": self.now()}

    def close(self) -> None:
        self._connection.close()

    async def _learn_limits(self, session: Session) -> None:
        config = (await self._connection.stream_info(session, self._stream)).config
        subjects = config.subjects or []
        tokens = re.sub(r"{[^{}]*}", "*", self._subject.template).split(".")
        wanted = ".".join("*" if "*" in token else token for token in tokens)
        if not any(names.overlap(wanted, subject) for subject in subjects):
            raise ValueError(
                f"The stream {self._stream!r} has the subjects {subjects}, so it would not store "
                f"{self._subject.template!r}. Give the sink one of them."
            )
        if config.no_ack or config.sealed:
            raise ValueError(f"The stream {self._stream!r} is sealed or has no_ack. Use another.")
        self._takes, self._window = names.matcher(subjects).fullmatch, config.duplicate_window or 0
        sizes = session.client.max_payload, config.max_msg_size, config.max_bytes
        self._largest = min(size for size in sizes if size and size > 0)
        self._marks = NatsMarks(self._owner, config.num_replicas or 1)
        await self._marks.bucket(session)

    def _record(self, tup: Tuple) -> tuple[Any, int]:
        subject = self._subject.of(tup)
        if not self._takes(subject) or len(subject.encode()) > MAX_SUBJECT:
            raise ValueError(
                f"the stream {self._stream!r} does not take the subject {subject!r:.200}."
            )
        headers, size = None, _FRAMING
        if self._headers is not None:
            headers = _checked_headers(field_of(tup, self._headers, "headers="))
            size += sum(len(f"{name}: {text}\r\n".encode()) for name, text in headers.items())
            if size > MAX_HEADERS:
                raise ValueError(f"the headers are over {MAX_HEADERS:,} bytes. Make them smaller.")
        if self._headers is not None and self._is_whole_json:
            body = to_json({k: v for k, v in tup._asdict().items() if k != self._headers})
        else:
            body = self._encoder.encode(tup)
        if (size := size + len(body)) > self._largest:
            raise ValueError(
                f"a message of {len(body):,} bytes and its headers are over the limit of "
                f"{self._largest:,}. Make it smaller, or raise max_payload and max_msg_size."
            )
        return (subject, body, headers), size

    def _write(self, token: dict[str, Any]) -> None:
        stored: set[int] = set()  # the records of the current chunk that were acknowledged
        may_repeat = token["writer"] != self._writer
        has_warned = False

        def attempt() -> bool:
            nonlocal may_repeat, has_warned
            try:
                written = self._connection.call(partial(self._write_chunk, token, stored))
            except Unreachable:
                may_repeat = True
                raise
            is_late = self.now() - token["time"] > self._window
            if written and may_repeat and is_late and not has_warned:
                has_warned = True
                self.log.warning(
                    "A commit to %r was taken up again after its duplicate window of %g s, so up "
                    "to %d messages may be stored twice.",
                    *(self._stream, self._window, len(written)),
                )
            may_repeat = False
            return bool(written) and written.stop < len(token["records"])

        while self._outage.persist(attempt):
            stored.clear()

    async def _write_chunk(
        self, token: dict[str, Any], stored: set[int], session: Session
    ) -> range:
        """Writes the records after the mark, advances that, and returns their indexes."""
        writer, checkpoint, records = token["writer"], token["checkpoint"], token["records"]
        (marked, done), revision = await self._marks.read(session, writer)
        first = done if marked == checkpoint else 0 if marked < checkpoint else len(records)
        end, size = first, 0
        while end < min(first + CHUNK, len(records)) and size < CHUNK_BYTES:
            end, size = end + 1, size + len(records[end][1])
        if end > first:
            unsent = {at: records[at] for at in range(first, end) if at not in stored}
            await self._publish(session, f"{writer}.{checkpoint}", unsent, stored)
            await self._marks.write(session, writer, (checkpoint, end), revision)
        return range(first, end)

    async def _publish(
        self, session: Session, prefix: str, records: dict[int, Any], stored: set[int]
    ) -> None:
        awaited, refusals = set(records), []

        async def send(reply_to: str) -> None:
            for at, (subject, body, headers) in records.items():
                headers = {"Nats-Msg-Id": f"{prefix}.{at}", **(headers or {})}
                await session.client.publish(subject, body, f"{reply_to}.{at}", headers)

        def hear(message: Any, reply_to: str) -> bool:
            request, _, at = message.subject.rpartition(".")
            if request == reply_to:
                awaited.discard(int(at))
                if refusal := self._refusal(message.data):
                    refusals.append(refusal)
                else:
                    stored.add(int(at))
            return not awaited

        if records:
            await session.exchange(send, hear)
        if refusals:
            await self._learn_limits(session)  # this raises if the stream is gone or has changed
            raise refusals[0]

    def _refusal(self, reply: bytes) -> Exception | None:
        try:
            answer = json.loads(reply)
            if error := answer.get("error"):
                reason, text = error.get("err_code"), error.get("description")
                return self._connection.refusal(error.get("code"), reason, text)
            if answer["stream"] == self._stream and answer["seq"]:
                return None
        except (ValueError, LookupError, AttributeError):
            pass  # nothing listens to the subject, or something other than JetStream does
        return Unreachable(f"the stream {self._stream!r} does not acknowledge messages")

    def _forget(self, before: int, needed: set[str]) -> None:
        forget = partial(self._marks.forget, before=before, needed=needed)
        self._outage.persist(partial(self._connection.call, forget))


def _checked_headers(given: Any) -> dict[str, str]:
    """Leaves out JetStream's own headers. They are orders to the server, such as to purge."""
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"headers must be a dict of texts, not a {type(given).__name__}.")
    headers = {}
    for name, text in (given or {}).items():
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            raise ValueError(f"{name!r:.80} cannot be a header's name. Use letters, digits and -.")
        if not isinstance(text, str) or text != text.strip() or re.search("[\r\n]", text):
            raise ValueError(f"the header {name!r} must be one line of text, with no space around.")
        if not name.lower().startswith("nats-"):
            headers[str.__str__(name)] = str.__str__(text)
    return headers
