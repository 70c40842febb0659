"""Offsets for lag tools. Rainband never reads them back, so a failure here stops nothing."""

import concurrent.futures
import logging
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .brokers import Key

_INTERVAL = 0.5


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
        self._closing = threading.Event()
        self._scheduled = self._failing = False

    def publish(self, offsets: Mapping[Key, int]) -> None:
        self._wanted = offsets
        self._schedule()

    def close(self, timeout: float) -> None:
        """Publishes the last offsets and closes the consumer, waiting `timeout` at most."""
        self._closing.set()
        self._thread.submit(self._commit)
        concurrent.futures.wait([self._thread.submit(self._consumer.close)], timeout)
        self._thread.shutdown(wait=False)

    def _schedule(self) -> None:
        if not self._scheduled and not self._closing.is_set():
            self._scheduled = True
            self._thread.submit(self._commit_later)

    def _commit_later(self) -> None:
        # The wait comes first, since the client starts no partition while a commit is under way.
        if not self._closing.wait(_INTERVAL):
            self._scheduled = False
            self._commit()
            if self._failing:
                self._schedule()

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
