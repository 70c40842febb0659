"""Polls the brokers for new partitions and end offsets, which also shows whether they are up."""

import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from typing import Any

from rainband.topology.components.context import Task

from ..common.outages import Unreachable
from .assignment import AssignedPartitions
from .brokers import Brokers, Key, MissingTopic
from .partitions import OffsetRange
from .topics import Topics

_INTERVAL = 0.5
_STALE = 2.0  # seconds after which an answer is too old to show that a partition is caught up


def survey(
    brokers: Brokers, topics: Topics, task: Task, expected: Collection[Key], *, stable: bool
) -> tuple[list[Key], dict[Key, OffsetRange]]:
    """Returns all the partitions, and the offsets of the task's own. Waits for the answers."""
    if topics.pattern:
        topics.add(brokers.names(brokers.wait({0: brokers.ask_names()})[0]))
    topics.add(topic for topic, _ in expected)
    keys = brokers.await_partitions(topics.names, expected)
    mine = topics.owned(keys, task)
    asked = [
        brokers.ask_offsets(mine, first=True),
        brokers.ask_offsets(mine, stable=stable),
        brokers.ask_offsets(mine),
    ]
    found = [brokers.offsets(brokers.wait(answers)) for answers in asked]
    return keys, {key: OffsetRange(*(offsets[key] for offsets in found)) for key in mine}


class Probes:
    """Keeps a task's partitions up to date, without ever blocking on an answer."""

    def __init__(
        self,
        brokers: Brokers,
        topics: Topics,
        assignment: AssignedPartitions,
        discover_every: float,
        on_missing: Callable[[MissingTopic], None],
    ) -> None:
        self.down = False
        self._brokers = brokers
        self._topics = topics
        self._assignment = assignment
        self._discover_every = discover_every
        self._on_missing = on_missing
        self._listed: Future[Any] | None = None
        self._has_new_topics = False
        self._asked_at = 0.0
        self._discovered_at = time.monotonic()
        self._ends: Mapping[Key, Future[Any]] = {}
        self._described: Mapping[str, Future[Any]] = {}
        self._trouble: Unreachable | None = None

    def service(self, now: float) -> None:
        brokers = self._brokers
        brokers.listen()
        asked = [*self._ends.values(), *self._described.values(), *filter(None, [self._listed])]
        fresh = now - self._asked_at < _STALE
        self.down |= brokers.was_cut_off()
        if self.down or not fresh:
            self._assignment.mark_all_behind()
        if not asked:
            if now - self._asked_at >= _INTERVAL and brokers.outage.is_due():
                self._ask(now)
        elif all(future.done() for future in asked):
            self._take_answers(fresh)

    def report(self, trouble: Unreachable) -> None:
        """Records a failure of the consumer, to be treated as the outcome of the next probe."""
        self._trouble = trouble
        self._assignment.mark_all_behind()

    def _ask(self, now: float) -> None:
        self._asked_at = now
        self._ends = self._brokers.ask_offsets(self._assignment.partitions)
        # Describing the topics also refreshes the client's leaders, which a failed probe does not.
        if self.down or self._has_new_topics or now - self._discovered_at >= self._discover_every:
            self._discovered_at = now
            self._described = self._brokers.ask_topics(self._topics.names)
            self._listed = self._brokers.ask_names() if self._topics.pattern else None

    def _take_answers(self, fresh: bool) -> None:
        brokers, assignment = self._brokers, self._assignment
        ends, described, trouble = self._ends, self._described, self._trouble
        self._ends, self._described, self._trouble = {}, {}, None
        listed, self._listed = self._listed, None
        try:
            self._has_new_topics = listed is not None and self._topics.add(brokers.names(listed))
            assignment.adopt(brokers.partitions(described))
            for key, end in brokers.offsets(ends).items():
                assignment.partitions[key].end = end
                if fresh:
                    assignment.update_state(assignment.partitions[key])
        except MissingTopic as error:
            self._on_missing(error)
            trouble = None
        except Unreachable as error:
            trouble = error
        self.down = trouble is not None
        if trouble is None:
            brokers.outage.answered()
        else:
            assignment.mark_all_behind()
            brokers.outage.failed(trouble)
