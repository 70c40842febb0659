"""Publishes a spout's offsets to a consumer group, for tools that monitor lag.

Rainband never reads them back, so a failure here does not stop the run.
"""

import logging
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from ..common.background import in_a_thread
from .brokers import Key

_INTERVAL = 0.5


class OffsetPublisher:
    """Commits offsets in the background, through a consumer of its own.

    While the brokers are down, a commit blocks, and so does every other call on its consumer. The
    threads take turns with this one, so an older commit never overtakes a newer.
    """

    def __init__(self, consumer: Any, name: str, log: logging.Logger) -> None:
        self._consumer = consumer
        self._name = name
        self._log = log
        self._turn = threading.Lock()
        self._wanted: Mapping[Key, int] = {}
        self._published: Mapping[Key, int] = {}
        self._closing = threading.Event()
        self._scheduled = self._failing = False

    def publish(self, offsets: Mapping[Key, int]) -> None:
        self._wanted = offsets
        self.service()

    def service(self) -> None:
        """Schedules a poll and a commit. Call it even with no new offsets, or events pile up."""
        if not self._scheduled and not self._closing.is_set():
            self._scheduled = True
            in_a_thread(self._commit_later)

    def close(self) -> Future[object]:
        """Starts to publish the last offsets and close the consumer, without waiting."""
        self._closing.set()
        return in_a_thread(self._commit_last)

    def _commit_later(self) -> None:
        with self._turn:
            if not self._closing.wait(_INTERVAL):
                self._scheduled = False
                self._consumer.poll(0)
                self._commit()
                if self._failing:
                    self.service()

    def _commit_last(self) -> None:
        with self._turn:
            self._commit()
            self._consumer.close()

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
