"""Creates a task's Kafka clients, queries the cluster, and classifies its errors."""

import concurrent.futures
import contextlib
import importlib
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from rainband.topology.components.base import Component

from ..common.outages import Outage, Unreachable
from .settings import ClientSettings

K = TypeVar("K")
Key = tuple[str, int]  # a topic and one of its partitions

SLICE = 0.1  # the longest that a call may block, and so delay a stop or a rollback
_REQUEST_TIMEOUT = 5.0
_RECENT = 60.0  # the client repeats an error every 30 s
_LOGIN = "Check sasl.username, sasl.password and sasl.mechanism in config."
_RECORDS = "The topic's settings may have changed since the sink took the records; restore them."
# The errors that a retry will not fix, and what the user can do about each.
_CURES = {
    "_AUTHENTICATION": _LOGIN,
    "SASL_AUTHENTICATION_FAILED": _LOGIN,
    "TOPIC_AUTHORIZATION_FAILED": "Give this user access to the topic.",
    "GROUP_AUTHORIZATION_FAILED": "Give this user Read on the group.",
    "TRANSACTIONAL_ID_AUTHORIZATION_FAILED": "Give this user Write on the transactional id.",
    "CLUSTER_AUTHORIZATION_FAILED": "Give this user IdempotentWrite on the cluster.",
    "INVALID_TRANSACTION_TIMEOUT": "Lower transaction.timeout.ms in config.",
    "OFFSET_METADATA_TOO_LARGE": "Raise the brokers' offset.metadata.max.bytes to 1,024.",
    "_UNSUPPORTED_FEATURE": "It needs brokers of version 2.5 or newer.",
    "UNSUPPORTED_COMPRESSION_TYPE": "Choose another compression.type in config, or on the topic.",
    "MSG_SIZE_TOO_LARGE": "Raise the topic's max.message.bytes.",
    "RECORD_LIST_TOO_LARGE": "Raise the topic's segment.bytes, or lower batch.size in config.",
    "INVALID_RECORD": _RECORDS,
    "INVALID_TIMESTAMP": "Widen the topic's message.timestamp.before.max.ms or after.max.ms.",
}


class Brokers:
    """A task's view of the cluster. Queries return futures, so that a spout need not wait.

    Never ask the admin client about a consumer group: after a broker restarts, that aborts the
    process.
    """

    def __init__(self, component: Component, settings: ClientSettings) -> None:
        from confluent_kafka.admin import AdminClient

        self._component = component
        self._settings = settings
        self.name = f"Kafka at {settings.servers}"
        self.outage = Outage(component, self.name, settings.connect_timeout)
        self.timeout = min(_REQUEST_TIMEOUT, max(settings.connect_timeout, 1))
        self._events = _Events(component, settings)
        self.admin: Any = self.client(AdminClient, {}, {})

    def client(
        self, kind: Callable[..., Any], defaults: Mapping[str, Any], fixed: Mapping[str, Any]
    ) -> Any:
        """Creates a client. The user's config overrides `defaults`, and `fixed` overrides both."""
        from confluent_kafka import KafkaException

        task, settings = self._component.task, self._settings
        backoff = int(settings.config.get("reconnect.backoff.ms", 0))
        config = {
            "client.id": f"rainband.{task.topology}.{task.component}.{task.index}",
            "reconnect.backoff.max.ms": max(1000, backoff),
            "socket.keepalive.enable": True,
            "socket.nagle.disable": True,  # the default only since librdkafka 2.10
            **defaults,
            **settings.config,
            **fixed,
            "bootstrap.servers": settings.servers,
            "allow.auto.create.topics": False,
            "error_cb": self._events.error,
            "logger": self._events,
        }
        try:
            return kind(config)
        except KafkaException as error:
            text = settings.scrub(error.args[0].str())
            raise ValueError(f"The Kafka client cannot start: {text}. Check config.") from None

    def close(self) -> None:
        self.admin = None  # the client has no close(); it ends when its last reference goes

    def listen(self) -> None:
        """Runs the admin client's callbacks, and raises if the brokers have refused the login."""
        self.admin.poll(0)
        if self._events.refusal is not None:
            raise self.explain(self._events.refusal)

    def was_cut_off(self) -> bool:
        """Whether a connection has failed since the last call."""
        cut_off, self._events.cut_off = self._events.cut_off, False
        return cut_off

    def explain(self, error: Any, subject: str = "") -> Exception:
        """Translates a `KafkaError`: to an error that names a fix, or else to `Unreachable`."""
        text = self._settings.scrub(error.str()).rstrip(".")
        if cure := _CURES.get(error.name()):
            refused = subject or ("the login" if cure is _LOGIN else "a request")
            return RuntimeError(f"{self.name} refuses {refused}: {text}. {cure}")
        return self.unreachable(text)

    def unreachable(self, text: str) -> Unreachable:
        """Makes an `Unreachable` with the last connection failure, as a timeout says little."""
        at, cause = self._events.last_failure
        return Unreachable(f"{text} ({cause})" if time.monotonic() - at < _RECENT else text)

    def pause(self) -> None:
        """Lets a stop or a rollback happen. Call it between blocking calls."""
        self.listen()
        self._component.sleep(0.001)

    def wait(self, futures: Mapping[K, Future[Any]]) -> Mapping[K, Future[Any]]:
        """Waits for all the futures. Every request has a timeout, so the wait is bounded."""
        while concurrent.futures.wait(futures.values(), SLICE).not_done:
            self.pause()
        self.listen()
        return futures

    def result(self, future: Future[Any], subject: str) -> Any:
        if error := future.exception():
            raise self.explain(error.args[0], subject)
        return future.result()

    def ask_topics(self, topics: Iterable[str]) -> Mapping[str, Future[Any]]:
        from confluent_kafka import TopicCollection

        names = TopicCollection(list(topics))
        return dict(self.admin.describe_topics(names, request_timeout=self.timeout))

    def partitions(self, answers: Mapping[str, Future[Any]]) -> list[Key]:
        """Returns every partition in the answers to `ask_topics`."""
        keys = []
        for topic, answer in answers.items():
            if (error := answer.exception()) and error.args[0].name() == "UNKNOWN_TOPIC_OR_PART":
                raise LookupError(
                    f"{self.name} has no topic {topic!r}. Check the name, or create the topic."
                )
            described = self.result(answer, f"the topic {topic!r}")
            keys += [(topic, number) for number in range(len(described.partitions))]
        return keys

    def ask_offsets(
        self, keys: Iterable[Key], *, first: bool = False, stable: bool = False
    ) -> Mapping[Key, Future[Any]]:
        """Asks for each partition's end offset, or with `first` for its first offset.

        With `stable`, the end is the last stable offset, which is before any open transaction.
        """
        from confluent_kafka import IsolationLevel, TopicPartition

        specs = admin_class("OffsetSpec")
        spec = specs.earliest() if first else specs.latest()
        wanted = {TopicPartition(*key): spec for key in keys}
        if not wanted:
            return {}
        level = IsolationLevel.READ_COMMITTED if stable else IsolationLevel.READ_UNCOMMITTED
        asked = self.admin.list_offsets(wanted, isolation_level=level, request_timeout=self.timeout)
        return {(place.topic, place.partition): future for place, future in asked.items()}

    def offsets(self, answers: Mapping[Key, Future[Any]]) -> dict[Key, int]:
        """Returns the offsets in the answers to `ask_offsets`."""
        return {k: self.result(a, f"the topic {k[0]!r}").offset for k, a in answers.items()}


class _Events:
    """The clients' callbacks. They refer to no client, so that dropping one ends it at once."""

    def __init__(self, component: Component, settings: ClientSettings) -> None:
        self._log = component.log
        self._scrub = settings.scrub
        self.refusal: Any = None
        self.cut_off = False
        self.last_failure = (-_RECENT, "")

    def error(self, error: Any) -> None:
        text = self._scrub(error.str())
        # A broker that goes down during a login is reported with the same code.
        broke = any(word in text.lower() for word in ("disconnect", "transport", "timed out"))
        if error.name() == "_AUTHENTICATION" and not broke:
            self.refusal = error
        elif error.name() != "_ALL_BROKERS_DOWN":
            self.cut_off, self.last_failure = True, (time.monotonic(), text)

    def log(self, _level: int, template: str, *args: Any) -> None:
        self._log.debug("%s", self._scrub(template % args))


def prefetch_metadata(client: Any, topics: Iterable[str]) -> None:
    """Makes a client fetch these topics' metadata now. This only saves time.

    Left alone, it looks up an unknown topic once a second, and a new partition every ten seconds.
    """
    from confluent_kafka import KafkaException

    with contextlib.suppress(KafkaException):
        for topic in topics:
            client.list_topics(topic, SLICE)


def admin_class(name: str) -> Any:
    """Returns a class of `confluent_kafka.admin` that the package's type hints do not export."""
    return getattr(importlib.import_module("confluent_kafka.admin"), name)


def in_a_thread(function: Callable[..., object], *arguments: object) -> Future[object]:
    """Runs a call that may never return, in a daemon thread.

    An executor would not do, since the process waits for an executor's threads before it exits.
    """
    future: Future[object] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="kafka", daemon=True).start()
    return future
