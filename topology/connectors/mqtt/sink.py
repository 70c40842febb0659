"""Publishes tuples to MQTT topics, at least once."""

import re
import secrets
from collections import deque
from typing import Any

from rainband.topology.components.stateful import Sink
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import Duration, seconds
from rainband.topology.core.tuples import Tuple

from ..common import dead_letters
from ..common.destinations import Destination
from ..common.logins import MakeContext
from ..common.messages import BodyFormat, MessageEncoder
from ..common.outages import Outage, Unreachable
from .link import RESERVED, BrokerLink, MqttSettings

MAX_UNSENT, MAX_UNSENT_BYTES = 1_000, 8 * 2**20
_FRAMING = 10  # the most bytes that a packet adds to its topic and body
_MAX_TOPIC = 65_535

Message = tuple[str, bytes]


class Undeliverable(BaseException):
    """The broker refuses the sink's messages.

    This is not an `Exception`, because the tuple is not at fault and must not go to `errors`.
    """


class MqttSink(Sink):
    """Publishes a message for each tuple to an MQTT topic, with QoS 1.

    Guarantee: at least once. A message is sent at once, and no checkpoint or tuple tree completes
    until the broker has acknowledged it. So a replay sends it again. A tuple that cannot be
    encoded, or that is too large for the broker, goes to `errors`.

    Args:
        url: the broker, such as `mqtt://user:password@host:1883` or `mqtts://...`.
        topic: the topic to publish to. `{field}` in it stands for that field's value.
        format: "json", "text", "bytes", or a function that returns bytes or text.
        value: the field to write. By default, JSON and a function take the whole tuple, while
            "text" and "bytes" take the one field that the topic does not name.
        retain: whether the broker is to keep each topic's last message for new subscribers.
        client_id: the prefix of the tasks' client ids. The default is `rainband.<topology>.<step>`.
        tls: a function that returns the `ssl.SSLContext` to connect with.
        connect_timeout: how long to wait for a broker that has not yet answered in this run.
    """

    def __init__(
        self,
        url: str,
        topic: str,
        *,
        format: BodyFormat = "json",
        value: str | None = None,
        retain: bool = False,
        client_id: str | None = None,
        tls: MakeContext | None = None,
        connect_timeout: Duration = 10,
    ) -> None:
        self._settings = MqttSettings("MqttSink", url, tls, client_id)
        self._topic = Destination("topic", topic, RESERVED)
        if re.search(RESERVED, self._topic.example.replace("/", "")):
            raise TopologyError(
                f"A sink's topic is like 'home/heat' or 'home/{{room}}/heat', not {topic!r}."
            )
        self._encoder = MessageEncoder(format, value, self._topic.fields)
        self._retain = bool(retain)
        self._connect_timeout = seconds("connect_timeout", connect_timeout, zero=True)

    def __repr__(self) -> str:
        return f"MqttSink({self._settings.endpoint.url.shown!r}, {self._topic.template!r})"

    def upsert_key(self) -> tuple[str, ...]:
        """Returns the topic's fields if messages are retained, since each replaces the last."""
        return self._topic.fields if self._retain else ()

    def open(self) -> None:
        prefix = self._settings.client_id or f"rainband.{self.task.topology}.{self.task.component}"
        self._client_id = f"{prefix}.{secrets.token_hex(4)}"
        self._link: BrokerLink | None = None
        self._unsent: deque[Message] = deque()
        self._in_flight: dict[int, Message] = {}  # by packet id
        self._bytes = 0  # of both
        self._outage = Outage(self, self._settings.name, self._connect_timeout)
        self._outage.persist(self._connect)

    def process(self, tup: Tuple) -> None:
        message = dead_letters.encoded(tup, self._message)
        self._unsent.append(message)
        self._bytes += len(message[1])
        self._deliver(leave=MAX_UNSENT if self._bytes < MAX_UNSENT_BYTES else 0)

    def prepare(self, checkpoint: int) -> None:
        if self._unsent or self._in_flight:
            self._deliver(leave=0)

    def commit(self, token: Any) -> None:
        pass

    def close(self) -> None:
        if self._link:
            self._link.close()

    def _message(self, tup: Tuple) -> Message:
        topic, body = self._topic.of(tup), self._encoder.encode(tup)
        if (size := len(topic.encode())) > _MAX_TOPIC:
            raise ValueError(f"a topic has at most {_MAX_TOPIC:,} bytes, and this one {size:,}.")
        if topic.startswith("$") and not self._topic.template.startswith("$"):
            raise ValueError(f"{topic!r:.80} begins with $, and such topics are the broker's own.")
        if size + len(body) + _FRAMING > self._largest:
            raise ValueError(
                f"a message of {len(body):,} bytes and its topic are over the broker's limit of "
                f"{self._largest:,}. Make it smaller, or raise the broker's maximum packet size."
            )
        return topic, body

    def _connect(self) -> BrokerLink:
        if self._link is None:
            self._link = BrokerLink(self._settings, self._client_id)
            self._largest = self._link.largest
        return self._link

    def _deliver(self, leave: int) -> None:
        """Sends every message, and returns when at most `leave` are unacknowledged."""
        try:
            try:
                return self._send(leave)
            except Unreachable:
                pass  # a broker closes a quiet connection, and that is no outage
            self._outage.persist(lambda: self._send(0))
        except OSError as error:
            raise Undeliverable(str(error)) from None

    def _send(self, leave: int) -> None:
        link, unsent, in_flight = self._connect(), self._unsent, self._in_flight
        try:
            while unsent or len(in_flight) > leave:
                if unsent and len(in_flight) < link.window:
                    packet_id = link.publish(*unsent[0], retain=self._retain)
                    in_flight[packet_id] = unsent.popleft()
                    continue
                link.wait(lambda: link.receipts)
                while link.receipts:
                    packet_id, reason = link.receipts.popleft()
                    link.check(reason, f"a message to {in_flight[packet_id][0]!r}")
                    self._bytes -= len(in_flight.pop(packet_id)[1])
        except Unreachable:
            link.close()
            unsent.extendleft(reversed(in_flight.values()))
            self._link, self._in_flight = None, {}
            raise
