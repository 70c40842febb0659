"""One connection to an MQTT broker, driven by the task's own thread.

paho's thread and its reconnects are not used. A task that was replaced would take its session back
from its successor, and an acknowledgement could reach a connection that it does not belong to.
"""

import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require

from ..common.logins import Endpoint, MakeContext, checked_tls, is_lasting, untrusted
from ..common.outages import Unreachable

KEEPALIVE = 60
CONNECT_TIMEOUT, REPLY_TIMEOUT = 2, 5  # seconds; short, since a rollback waits for them
MOST_IN_FLIGHT = 65_535
LARGEST_PACKET = 2**28 - 1
RESERVED = (
    "[/+#\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef"
    + "".join(chr(plane << 16 | low) for plane in range(17) for low in (0xFFFE, 0xFFFF))
    + "]"
)  # within one level of a topic; a broker may drop a client for any but the first

# MQTT 5's reason codes.
_FAILURE = 0x80
_TEMPORARY = {0x80, 0x83, 0x88, 0x89, 0x8B, 0x8D, 0x8E, 0x96, 0x97, 0x98, 0x9C, 0x9D, 0x9F, 0xA0}
_CURES = {
    0x84: "Rainband needs a broker that speaks MQTT 5.",
    0x85: "Give a client_id= that the broker allows.",
    0x86: "Check the user and password in the URL.",
    0x87: "Check the user and password in the URL, and that user's rights.",
}


class MqttSettings:
    def __init__(
        self, owner: str, url: str, tls: MakeContext | None, client_id: str | None
    ) -> None:
        require("paho", "mqtt", owner)
        self.endpoint = Endpoint.parse(url, owner, {"mqtt": 1883, "mqtts": 8883})
        self.tls = checked_tls(tls)
        if self.tls and self.endpoint.scheme != "mqtts":
            raise TopologyError("tls= needs a URL that begins with mqtts://.")
        if client_id is not None and not (isinstance(client_id, str) and client_id):
            raise TopologyError(f"client_id must be text, not {client_id!r}.")
        self.client_id = client_id
        self.name = f"MQTT at {self.endpoint.url.shown}"


class BrokerLink:
    """Any method raises `Unreachable` if the connection breaks, and the link is then useless."""

    def __init__(
        self, settings: MqttSettings, client_id: str, *, expiry: int = 0, window: int = 0
    ) -> None:
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

        self._settings = settings
        self._client: Any = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            protocol=MQTTProtocolVersion.MQTTv5,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self.messages: deque[Any] = deque()
        self.receipts: deque[tuple[int, Any]] = deque()  # a publish's packet id, and its reason
        self._answers: dict[str, Any] = {}
        # The callbacks hold no reference to the link, so its socket closes when it is dropped.
        messages, receipts, answers, client = (
            self.messages,
            self.receipts,
            self._answers,
            self._client,
        )
        client.on_message = lambda _, __, message: messages.append(message)
        client.on_publish = lambda _, __, mid, reason, ___: receipts.append((mid, reason))
        client.on_connect = lambda _, __, *answer: answers.update(connect=answer)
        client.on_subscribe = lambda _, __, ___, reasons, ____: answers.update(subscribe=reasons)
        client.on_disconnect = lambda _, __, *answer: answers.update(disconnect=answer)
        client.on_socket_open = _send_without_delay
        client.max_inflight_messages, client.connect_timeout = 0, CONNECT_TIMEOUT
        flags, _, granted = self._connect(expiry, window)
        self.had_session: bool = flags.session_present
        self.expiry: int = getattr(granted, "SessionExpiryInterval", expiry)
        self.window: int = getattr(granted, "ReceiveMaximum", MOST_IN_FLIGHT)  # for publishes
        self.largest: int = getattr(granted, "MaximumPacketSize", LARGEST_PACKET)
        if getattr(granted, "MaximumQoS", 1) < 1:
            self.close()
            raise ConnectionError(f"{settings.name} allows only QoS 0, which loses messages.")

    def subscribe(self, topic: str, *, retained: bool) -> None:
        from paho.mqtt.subscribeoptions import SubscribeOptions as Options

        handling = Options.RETAIN_SEND_IF_NEW_SUB if retained else Options.RETAIN_DO_NOT_SEND
        self._client.subscribe(topic, options=Options(qos=1, retainHandling=handling))
        self.wait(lambda: "subscribe" in self._answers)
        (reason,) = self._answers.pop("subscribe")
        self.check(reason, f"the subscription to {topic!r}")
        if reason.value == 0:
            raise ConnectionError(
                f"{self._settings.name} grants only QoS 0 for {topic!r}, which loses messages."
            )

    def publish(self, topic: str, body: bytes, *, retain: bool) -> int:
        """Returns the packet id that its receipt will have."""
        return int(self._client.publish(topic, body, qos=1, retain=retain).mid)

    def acknowledge(self, packet_id: int) -> None:
        self._client.ack(packet_id, 1)

    def poll(self) -> None:
        """Reads and writes what it can without waiting, and keeps the connection alive."""
        client = self._client
        code = client.loop_read() or (client.want_write() and client.loop_write())
        if code or client.loop_misc():
            if answer := self._answers.get("connect"):
                self.check(answer[1], "the connection")
            if (answer := self._answers.get("disconnect")) and answer[
                0
            ].is_disconnect_packet_from_server:
                self.check(answer[1], "the connection")
            raise Unreachable("the connection was closed")

    def wait(self, condition: Callable[[], object]) -> None:
        """Polls until the condition holds, for as long as bytes keep moving."""
        deadline = time.monotonic() + REPLY_TIMEOUT
        while not condition():
            line = self._client.socket()
            if line is not None and not (isinstance(line, ssl.SSLSocket) and line.pending()):
                poller = select.poll()
                poller.register(line, select.POLLIN | select.POLLOUT * self._client.want_write())
                if not poller.poll(max(deadline - time.monotonic(), 0) * 1000):
                    raise Unreachable(f"there was no reply in {REPLY_TIMEOUT} s")
                deadline = time.monotonic() + REPLY_TIMEOUT
            self.poll()

    def check(self, reason: Any, what: str) -> None:
        """Raises if a reason code is a refusal."""
        if reason.value in _TEMPORARY:
            raise Unreachable(f"it refused {what}: {reason}")
        if reason.value >= _FAILURE:
            cure = _CURES.get(reason.value, "Check the broker's settings and its log.")
            raise PermissionError(f"{self._settings.name} refused {what}: {reason}. {cure}")

    def close(self, *, end_session: bool = False) -> None:
        self._client.disconnect(
            properties=_properties("DISCONNECT", SessionExpiryInterval=0) if end_session else None
        )
        if (line := self._client.socket()) is not None:
            line.close()

    def _connect(self, expiry: int, window: int) -> Any:
        settings, client = self._settings, self._client
        endpoint = settings.endpoint
        if endpoint.user or endpoint.password:
            client.username_pw_set(endpoint.user, endpoint.password)
        if endpoint.scheme == "mqtts":
            client.tls_set_context((settings.tls or ssl.create_default_context)())
        asked = _properties("CONNECT", SessionExpiryInterval=expiry, ReceiveMaximum=window or 1)
        try:
            client.connect(
                endpoint.host, endpoint.port, KEEPALIVE, clean_start=not expiry, properties=asked
            )
        except OSError as error:
            if isinstance(error, ssl.SSLError) and is_lasting(error):
                raise untrusted(settings.name, error) from None
            raise Unreachable(endpoint.url.scrub(error)) from None
        self.wait(lambda: "connect" in self._answers)
        self.check(self._answers["connect"][1], "the connection")
        return self._answers["connect"]


def _send_without_delay(_: Any, __: Any, line: Any) -> None:
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _properties(packet: str, **values: int) -> Any:
    from paho.mqtt.packettypes import PacketTypes
    from paho.mqtt.properties import Properties

    properties = Properties(getattr(PacketTypes, packet))  # type: ignore[no-untyped-call]
    for name, value in values.items():
        setattr(properties, name, value)
    return properties
