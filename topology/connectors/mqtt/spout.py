"""Reads MQTT topics through sessions that the broker keeps while the spout is away."""

import contextlib
import itertools
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import xxhash

from rainband.topology.components.base import Outputs, Spout
from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import Duration, seconds

from ..common.logins import MakeContext
from ..common.messages import BodyFields, BodyFormat, MessageDecoder, unreadable
from ..common.outages import Outage, Unreachable
from ..common.spout_arguments import Include, included, sources
from .link import MOST_IN_FLIGHT, RESERVED, BrokerLink, MqttSettings

WEEK = 7 * 24 * 3600
_FOR_EVER = 2**32 - 1
_LEVEL = f"(\\+|[^{RESERVED[1:]}*)"
_FILTER = re.compile(f"({_LEVEL}/)*({_LEVEL}|#)")
_EXTRAS: dict[str, tuple[object, Callable[[Any], Any]]] = {
    "topic": (str, lambda message: message.topic),
    "retained": (bool, lambda message: bool(message.retain)),
    "properties": (
        list[tuple[str, str]],
        lambda message: list(getattr(message.properties, "UserProperty", ())),
    ),
}


@dataclass
class _Feed:
    """One topic filter, and its session."""

    topic: str
    client_id: str
    has_session: bool  # the broker should have one
    link: BrokerLink | None = None
    unacked: deque[tuple[int, int]] = field(default_factory=deque)  # tuple ids and packet ids
    done: set[int] = field(default_factory=set)  # ids that wait for earlier ones
    unsaved: int = 0  # messages since the spout last asked for a checkpoint


class MqttSpout(Spout):
    """Emits the messages of MQTT topics. Each topic filter has a session, and is read by one task.

    Guarantee: at least once, for messages with QoS 1 or 2 that the broker keeps. A message is
    acknowledged only when its checkpoint has committed, or its tuple tree is complete. The spout
    cannot rewind. If the broker has lost a session, the run fails. A message that cannot be
    decoded goes to `errors`.

    Args:
        url: the broker, such as `mqtt://user:password@host:1883` or `mqtts://...`.
        topics: a topic filter such as "sensors/+/heat", or a list of them.
        format: "json", "text", "bytes", or a function that decodes the message's bytes.
        fields: the members of a JSON object, as names, `{name: type}` or a record class; or the
            names of what a function returns. By default there is one field, `value`.
        include: extra fields to emit, from "topic", "retained" and "properties". `{field: which}`
            renames them.
        retained: whether a new session begins with each topic's retained message.
        client_id: the prefix of the sessions' client ids. The default is
            `rainband.<topology>.<step>`. No other running spout may use it for the same filter.
        session_expiry: how long the broker is to keep a session while the spout is away.
        max_in_flight: how many messages of a session may be unacknowledged. If the broker allows
            fewer, give its number, since the spout asks for a checkpoint at half of this.
        skip_lost: whether to log that a session was lost and continue, instead of failing the run.
        tls: a function that returns the `ssl.SSLContext` to connect with.
        connect_timeout: how long to wait for a broker that has not yet answered in this run.
    """

    def __init__(
        self,
        url: str,
        topics: str | Iterable[str],
        *,
        format: BodyFormat = "json",
        fields: BodyFields | None = None,
        include: Include = (),
        retained: bool = True,
        client_id: str | None = None,
        session_expiry: Duration = WEEK,
        max_in_flight: int = 10_000,
        skip_lost: bool = False,
        tls: MakeContext | None = None,
        connect_timeout: Duration = 10,
    ) -> None:
        self._settings = MqttSettings("MqttSpout", url, tls, client_id)
        self._topics = sources("topics", topics, _topic_filter)
        self._decoder = MessageDecoder(format, fields)
        self._fields, self._extras = included(include, list(_EXTRAS), self._decoder.fields)
        self.outputs: Outputs = self._fields
        self._retained, self._skip_lost = retained, skip_lost
        self._expiry = math.ceil(min(seconds("session_expiry", session_expiry), _FOR_EVER))
        self._window = checks.count("max_in_flight", max_in_flight, least=1)
        if self._window > MOST_IN_FLIGHT:
            raise TopologyError(f"max_in_flight can be at most {MOST_IN_FLIGHT:,} in MQTT.")
        self._connect_timeout = seconds("connect_timeout", connect_timeout, zero=True)

    def __repr__(self) -> str:
        return f"MqttSpout({self._settings.endpoint.url.shown!r}, {self._topics!r})"

    def output_types(self) -> Mapping[str, object]:
        """Returns the type of each field for which it is known."""
        extras = zip(self._fields[len(self._decoder.fields) :], self._extras, strict=True)
        return self._decoder.types | {name: _EXTRAS[which][0] for name, which in extras}

    def open(self) -> None:
        task = self.task
        prefix = self._settings.client_id or f"rainband.{task.topology}.{task.component}"
        self._feeds = deque(
            _Feed(topic, client_id_of(prefix, topic), task.reopened or task.resumed)
            for topic in self._topics[task.index :: task.count]
        )
        self._by_topic = {feed.topic: feed for feed in self._feeds}
        self._outage = Outage(self, self._settings.name, self._connect_timeout)
        self._getters = [_EXTRAS[which][1] for which in self._extras]
        self._ids = itertools.count()
        self._has_warned = False
        # A task that joins a run must not yet take a session from the task that still reads it.
        for feed in () if task.reopened else self._feeds:
            self._outage.persist(partial(self._connect, feed))

    def close(self) -> None:
        with contextlib.suppress(OSError):
            for feed in self._feeds:
                # The reply shows that the broker has the last acks. Closing a socket with unread
                # messages resets the connection, which could lose them.
                if feed.link:
                    feed.link.subscribe(feed.topic, retained=False)
        for feed in self._feeds:
            self._disconnect(feed)

    def next_tuple(self) -> None:
        if not self._feeds:
            self.mark_partition(None, "ended")
            return self.end()
        for _ in range(len(self._feeds)):
            self._feeds.rotate(-1)
            if (message := self._receive(self._feeds[0])) is not None:
                return self._emit(self._feeds[0], message)

    def ack(self, id: Any) -> None:
        """Acknowledges in the order of arrival, as MQTT demands.

        Args:
            id: the id that was given to `emit`.
        """
        feed, number = self._by_topic[id[0]], id[1]
        unacked, done = feed.unacked, feed.done
        if feed.link and unacked and number >= unacked[0][0]:  # else the broker sends it again
            done.add(number)
            while unacked and unacked[0][0] in done:
                number, packet_id = unacked.popleft()
                done.remove(number)
                feed.link.acknowledge(packet_id)
            feed.unsaved = min(feed.unsaved, len(unacked))

    def _receive(self, feed: _Feed) -> Any:
        """Returns the next message of a filter, or None if there is none just now."""
        try:
            if feed.link is None and self._outage.is_due():
                self._connect(feed)
                if all(other.link for other in self._feeds):
                    self._outage.answered()
            if feed.link and not feed.link.messages:
                feed.link.poll()
        except Unreachable as error:
            self._disconnect(feed)
            self._outage.failed(error)
        message = feed.link.messages.popleft() if feed.link and feed.link.messages else None
        is_behind = message is not None or not feed.link or len(feed.unacked) >= self._window
        self.mark_partition(feed.topic, "behind" if is_behind else "caught_up")
        return message

    def _emit(self, feed: _Feed, message: Any) -> None:
        id = None
        if message.qos:
            id = feed.topic, next(self._ids)
            feed.unacked.append((id[1], message.mid))
            feed.unsaved += 1
        elif not self._has_warned:
            self._has_warned = True
            self.log.warning("%r is published with QoS 0, so a fault can lose it.", message.topic)
        try:
            values = self._decoder.decode(message.payload)
        except Exception as cause:
            record = {"topic": message.topic, "value": message.payload}
            self.reject(record, unreadable(f"A message of {message.topic!r}", cause), id=id)
        else:
            if self._getters:
                values = [*values, *[get(message) for get in self._getters]]
            self.emit(values, id=id, partition=feed.topic)
        if 2 * feed.unsaved >= self._window:  # the broker will stop until a checkpoint commits
            feed.unsaved = 0
            self.ask_for_checkpoint()

    def _connect(self, feed: _Feed) -> None:
        name = self._settings.name
        link = BrokerLink(self._settings, feed.client_id, expiry=self._expiry, window=self._window)
        if feed.has_session and not link.had_session:
            loss = (
                f"{name} has no session {feed.client_id!r}, so any messages that it held for "
                f"{feed.topic!r} are lost. It expired, or the broker restarted without it, or the "
                "filter is new."
            )
            if not self._skip_lost:
                link.close(end_session=True)  # or the next run would go on in silence
                raise LookupError(f"{loss} To go on from now, pass skip_lost=True.")
            self.log.warning("%s Going on from now.", loss)
        if link.expiry < self._expiry:
            self.log.warning("%s keeps a session for only %d s.", name, link.expiry)
        feed.has_session = True
        try:
            link.subscribe(feed.topic, retained=self._retained)
        except BaseException:
            link.close()
            raise
        feed.link = link

    def _disconnect(self, feed: _Feed) -> None:
        if feed.link:
            feed.link.close()
        feed.link, feed.unacked, feed.done, feed.unsaved = None, deque(), set(), 0


def client_id_of(prefix: str, topic: str) -> str:
    return f"{prefix}.{xxhash.xxh32_hexdigest(topic.encode())}"


def _topic_filter(topic: object) -> str:
    if not isinstance(topic, str) or not _FILTER.fullmatch(topic) or not 0 < len(topic) < 2**14:
        raise TopologyError(f"A topic filter is like 'home/+/heat' or 'home/#', not {topic!r}.")
    return str.__str__(topic)
