"""Creates a task's Kafka clients, queries the cluster, and classifies its errors."""

import concurrent.futures
import contextlib
import functools
import importlib
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from rainband.topology.components.base import Component

from ..common.background import SLICE, in_a_thread
from ..common.outages import Outage, Unreachable
from .events import ClientEvents
from .settings import ClientSettings

K = TypeVar("K")
Key = tuple[str, int]  # a topic and one of its partitions

_REQUEST_TIMEOUT = 5.0
# A broker that has just started may not know a topic yet. So a topic is missing only after this
# many seconds, unless the run has seen it: then librdkafka's setting for the same doubt applies.
_FIRST_PATIENCE = 1.0
_PATIENCE_SETTING, _PATIENCE_MS = "topic.metadata.propagation.max.ms", 30_000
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


class MissingTopic(LookupError):
    def __init__(self, message: str, topics: Collection[str] = ()) -> None:
        super().__init__(message)
        self.topics = topics


class Brokers:
    """A task's view of the cluster. Queries return futures, so that a spout need not wait.

    Never ask the admin client about a consumer group: after a broker restarts, that aborts the
    process.
    """

    def __init__(self, component: Component, settings: ClientSettings) -> None:
        self._component = component
        self._settings = settings
        self.name = f"Kafka at {settings.servers}"
        self.outage = Outage(component, self.name, settings.connect_timeout)
        self.timeout = min(_REQUEST_TIMEOUT, max(settings.connect_timeout, 1))
        self._events = ClientEvents(component, settings)
        self._missing_since: float | None = None
        self._has_failed = False  # since the last `ask_topics`

    @functools.cached_property
    def admin(self) -> Any:
        """The admin client. The first query creates it, since that too may raise `Unreachable`."""
        from confluent_kafka.admin import AdminClient

        return self.client(AdminClient, {}, {})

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
            if error.args[0].name() == "SASL_AUTHENTICATION_FAILED":  # oauth_cb gave no token
                raise Unreachable(f"{text} (oauth_cb fails, or is slow)") from None
            raise ValueError(f"The Kafka client cannot start: {text}. Check config.") from None

    def close(self) -> None:
        vars(self).pop("admin", None)  # it has no close(), and ends when its last reference goes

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
            if cure is _LOGIN and self._settings.uses_tokens:
                cure = "Check the token, and oauth_cb or the sasl.oauthbearer settings in config."
            return RuntimeError(f"{self.name} refuses {refused}: {text}. {cure}")
        return self.unreachable(text)

    def unreachable(self, text: str) -> Unreachable:
        """Makes an `Unreachable` with the last connection failure, as a timeout says little."""
        cause, self._has_failed = self._events.recent_failure(), True
        return Unreachable(f"{text} ({cause})" if cause else text)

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
        """Returns the answer to a query, or raises. Every answer must be read through this."""
        if error := kafka_error(future):
            raise self.explain(error, subject)
        if future.exception():  # the client could not match the reply to the query
            raise self.unreachable(f"the answer about {subject} is incomplete")
        return future.result()

    def ask_names(self) -> Future[Any]:
        """Asks for all the topics that this user may see."""
        return in_a_thread(self.admin.list_topics, None, self.timeout)

    def names(self, answer: Future[Any]) -> list[str]:
        """Returns the names in the answer to `ask_names`."""
        return list(self.result(answer, "the list of topics").topics)

    def ask_topics(self, topics: Iterable[str]) -> Mapping[str, Future[Any]]:
        from confluent_kafka import TopicCollection

        if not (names := list(topics)):
            return {}
        if self._has_failed or self._events.recent_failure():
            # The query goes to the broker that was last named controller, and the client waits for
            # that one even if it is dead. This call goes to any broker, which names another.
            in_a_thread(self.admin.list_topics, names[0], self.timeout)
            self._has_failed = False
        asked = self.admin.describe_topics(TopicCollection(names), request_timeout=self.timeout)
        return dict(asked)

    def partitions(
        self, answers: Mapping[str, Future[Any]], expected: Collection[Key] = ()
    ) -> list[Key]:
        """Returns every partition in the answers to `ask_topics`.

        If a topic or an `expected` partition is missing, that is an outage until the brokers have
        kept saying so for a while.
        """
        since, self._missing_since = self._missing_since, None
        counts = {topic: self._count(topic, answer) for topic, answer in answers.items()}
        unknown = [f"topic {topic!r}" for topic, count in counts.items() if not count]
        lacking = [f"partition {n} of {topic!r}" for topic, n in expected if n >= counts[topic]]
        if missing := unknown + lacking:
            now = self._component.now()
            since = now if since is None else since
            if now - since < self._patience():
                self._missing_since = since
                raise Unreachable(f"it knows no {missing[0]}")
        if unknown:
            raise MissingTopic(
                f"{self.name} has no {unknown[0]}. Check the name, or create the topic.",
                [topic for topic, count in counts.items() if not count],
            )
        self._events.has_worked = True
        return [(topic, number) for topic, count in counts.items() for number in range(count)]

    def await_partitions(self, topics: Iterable[str], expected: Collection[Key] = ()) -> list[Key]:
        return self.partitions(self.wait(self.ask_topics(topics)), expected)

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
        found = {k: self.result(a, f"the topic {k[0]!r}").offset for k, a in answers.items()}
        for (topic, number), offset in found.items():
            # If the request to a leader is cut or times out, librdkafka gives -1001 and no error.
            if offset < 0:
                raise self.unreachable(f"the leader of {topic!r}, partition {number}, is silent")
        return found

    def _count(self, topic: str, answer: Future[Any]) -> int:
        """Returns how many partitions a topic has, or 0 if the broker does not know the topic."""
        if (error := kafka_error(answer)) and error.name() == "UNKNOWN_TOPIC_OR_PART":
            return 0
        return len(self.result(answer, f"the topic {topic!r}").partitions)

    def _patience(self) -> float:
        if self._events.has_worked:
            return float(self._settings.config.get(_PATIENCE_SETTING, _PATIENCE_MS)) / 1000
        # The wait must end before connect_timeout does, whose message blames the address.
        return _FIRST_PATIENCE if self._settings.connect_timeout > 2 * _FIRST_PATIENCE else 0


def kafka_error(future: Future[Any]) -> Any:
    """Returns the `KafkaError` with which a query failed, if any."""
    from confluent_kafka import KafkaException

    error = future.exception()
    return error.args[0] if isinstance(error, KafkaException) else None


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
