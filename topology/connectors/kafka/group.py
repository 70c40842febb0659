"""Offsets for lag tools. Rainband never reads them back, so a failure here stops nothing."""

import concurrent.futures
import logging
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from .brokers import Key


class Group:
    """A commit blocks while the brokers are down, and so does closing a consumer that has one.

    So both run on a thread, one at a time, and an older commit cannot overtake a newer.
    """

    def __init__(self, consumer: Any, name: str, log: logging.Logger) -> None:
        self._consumer = consumer
        self._name = name
        self._log = log
        self._thread = ThreadPoolExecutor(1, "kafka-offsets")
        self._wanted: Mapping[Key, int] = {}
        self._published: Mapping[Key, int] = {}
        self._request: Future[None] | None = None
        self._failing = False

    def note(self, offsets: Mapping[Key, int]) -> None:
        self._wanted = offsets

    def publish(self) -> None:
        if (self._request is None or self._request.done()) and self._wanted != self._published:
            self._request = self._thread.submit(self._commit)

    def close(self, timeout: float) -> None:
        """Publishes the last offsets and closes the consumer, waiting `timeout` at most."""
        self._thread.submit(self._commit)
        concurrent.futures.wait([self._thread.submit(self._consumer.close)], timeout)
        self._thread.shutdown(wait=False)

    def _commit(self) -> None:
        from confluent_kafka import KafkaException, TopicPartition

        offsets = self._wanted
        if offsets == self._published:
            return
        places = [TopicPartition(*key, offset) for key, offset in offsets.items()]
        try:
            answers = self._consumer.commit(offsets=places, asynchronous=False)
            error = next((answer.error for answer in answers if answer.error), None)
        except KafkaException as failure:
            error = failure.args[0]
        if error is None:
            self._published = offsets
        elif not self._failing:
            self._log.warning(
                "Offsets are not reaching the group %r, so lag tools will be behind: %s. If the "
                "brokers are up, see that this user has Read on it, and that it has no members.",
                self._name,
                error.name(),
            )
        self._failing = error is not None
