"""Asks for the rescales that no user does: those of `Auto`, and moves off a draining node."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial

from rainband.actors.status.rates import WINDOW
from rainband.actors.status.result import Status
from rainband.actors.status.scaling import Decision, ScalingStatus
from rainband.topology.core.errors import TopologyError
from rainband.topology.plan.routing import lost_order

from ..events import Done, Log, Rebalance
from ..roster import Roster
from . import policy
from .counts import checked_counts, steps_that_lose_order
from .room import Room

INTERVAL = WINDOW  # seconds between samples
RETRY_AFTER = 5.0
GIVE_UP_FOR = 60.0  # after a failure that is not for want of room
DECISIONS_KEPT = 20


class Autoscaler:
    """`ask` queues a rescale, and calls its second argument with the result and the time."""

    def __init__(
        self,
        roster: Roster,
        room: Room,
        ask: Callable[[Rebalance, Done, float], None],
        epoch: float,
    ) -> None:
        self._roster, self._room, self._ask, self._epoch = roster, room, ask, epoch
        self._has_auto = any(step.auto for step in roster.graph.steps.values())
        self._samples: deque[policy.Sample] = deque()
        self._graph = roster.graph  # which those samples are of
        self._next_sample = self._next_try = -math.inf
        self._decisions: deque[Decision] = deque(maxlen=DECISIONS_KEPT)
        self._count = 0
        self._refusals: dict[str, str] = {}

    def status(self, waiting: str | None) -> ScalingStatus:
        held = {**(self._samples[-1].held if self._samples else {}), **self._refusals}
        held = {self._graph.steps[name].label: why for name, why in held.items()}
        return ScalingStatus(tuple(self._decisions), self._count, held, waiting)

    def recovered(self, now: float) -> None:
        self._next_sample = now + INTERVAL  # until then, the tasks' rates cover too little time

    def tick(self, now: float, status: Callable[[float], Status], *, is_active: bool) -> None:
        """Call it only while tuples can flow."""
        if self._has_auto and is_active and now >= self._next_sample:
            self._next_sample = now + INTERVAL
            self._sample(status(now))
        if now < self._next_try:
            return
        if stranded := self._room.stranded():
            hosts = sorted({record.life.slot.host for record in stranded if record.life})
            self._request({}, f"Ray is draining the node at {' and '.join(hosts)}.", now)
        elif self._has_auto and is_active and self._graph is self._roster.graph:
            self._follow(policy.decide(list(self._samples), self._graph), now)

    def _sample(self, status: Status) -> None:
        samples, graph = self._samples, self._roster.graph
        last = samples[-1] if samples else None
        if graph.counts != self._graph.counts:
            samples.clear()
        self._graph = graph
        samples.append(policy.measure(status, graph, self._room.cores(), last))
        while len(samples) > policy.UP_SAMPLES and status.at - samples[1].at >= policy.DOWN_AFTER:
            samples.popleft()

    def _follow(self, verdict: policy.Verdict | None, now: float) -> None:
        self._next_try, graph = self._next_sample, self._graph
        self._refusals = {
            n: why for n, why in self._refusals.items() if verdict and n in verdict.tasks
        }
        allowed = {}
        for name, count in verdict.tasks.items() if verdict else ():
            try:
                resized = graph.resized(checked_counts(graph, {name: count}))
                if unordered := steps_that_lose_order(graph, resized):
                    raise TopologyError(lost_order(unordered[0]))
                allowed[name] = count
            except TopologyError as error:
                self._refuse(name, str(error))
        if verdict and allowed:
            self._request(allowed, verdict.reason, now)

    def _request(self, tasks: dict[str, int], reason: str, now: float) -> None:
        self._next_try = math.inf
        before = {name: self._roster.graph.counts[name] for name in tasks}
        self._ask(Rebalance(tasks), partial(self._done, before, reason), now)

    def _done(
        self, before: dict[str, int], reason: str, error: Exception | None, now: float
    ) -> None:
        graph = self._roster.graph
        self._next_try = now + (RETRY_AFTER if self._room.waiting() else GIVE_UP_FOR)
        if error:
            for name in before or {record.step.name for record in self._room.stranded()}:
                self._refuse(name, str(error))
            return
        changes = {name: (old, graph.counts[name]) for name, old in before.items()}
        changes = {graph.steps[n].label: pair for n, pair in changes.items() if pair[0] != pair[1]}
        self._decisions.append(decision := Decision(self._epoch + now, changes, reason))
        self._count, self._refusals, self._next_try = self._count + 1, {}, now
        self._log(next(iter(before or graph.steps)), str(decision))

    def _refuse(self, name: str, why: str) -> None:
        if self._refusals.get(name) != why:
            self._refusals[name] = why
            self._log(name, f"Cannot rescale: {why}")

    def _log(self, name: str, text: str) -> None:
        self._roster.out.append(Log(name, self._roster.graph.steps[name].tasks[0], text))
