"""Distributed RPC: a call goes through a topology as tuples, and its result comes back.

A request's tree is complete when all that came of it has been processed. The spout then sends a
second tree, which has the first `RequestBolt`s finish the request, then one for those after them,
and the last has the reply step answer. So the steps in between may be of any kind.
"""

import copy
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

from ..components.asynchronous import AsyncBolt
from ..components.base import Bolt, Component, Spout
from ..components.batch import BatchBolt
from ..core import checks
from ..core.errors import EmitError, TopologyError
from ..core.graph import ERRORS, MAX_REQUESTS, Graph, Input, Rule
from ..core.tuples import Tuple
from .wiring import in_order

MAX_RESULTS = 100_000  # for each task of a reply step
FORGET_AFTER = 900.0  # longer than any call may wait

_FINISH = "__finish"  # with its round's number, a stream of the spout
_SIGNAL, _ERROR, _SHARED_ERROR = "__signal", "__error", "__shared error"  # keys of inputs


class DrpcSpout(Spout):
    """Emits `request`, an id, and `args` for each call of `function`.

    Every tuple that comes of it keeps the id in a field called `request`, up to a `DrpcReply`.
    """

    outputs = ["request", "args"]

    def __init__(self, function: str) -> None:
        self._function = checks.name("a function", function)
        self._rounds, self._checkpointed = 0, False

    def open(self) -> None:
        self._calls: deque[tuple[int, Any]] = deque(maxlen=MAX_REQUESTS)  # older have timed out
        self._due: deque[tuple[int, int | None]] = deque()  # a request, and its next round

    def next_tuple(self) -> None:
        if self._due:
            request, round = self._due.popleft()
            for number in range(self._rounds) if round is None else [round]:
                id = None if round is None else (request, round + 1)
                self.emit([request, round is not None], id=id, stream=f"{_FINISH}{number}")
        elif self._calls:
            request, args = self._calls.popleft()
            try:
                self.emit([request, args], id=(request, 0))
            except EmitError as error:
                self._output_collector.respond(request, [], f"its args cannot be emitted: {error}")
        else:
            return
        if self._checkpointed:
            self._output_collector.ask_for_checkpoint()  # with no trees, that is what acks

    def ack(self, id: Any) -> None:
        if id[1] < self._rounds:
            self._due.append(id)

    def fail(self, id: Any) -> None:
        self._output_collector.respond(
            id[0], [], "a step failed one of its tuples, or held it too long"
        )
        self._due.append((id[0], None))

    def _take_request(self, request: int, args: Any) -> None:
        self._calls.append((request, args))

    def _arrange_graph(
        self, name: str, graph: Graph, code: dict[str, Any]
    ) -> tuple[Graph, Component]:
        if not graph.trees and not graph.checkpointed:
            raise TopologyError(f"{name!r} must know when a request is done. Use at_least_once.")
        if any(step.serves == self._function for step in graph.steps.values()):
            raise TopologyError(f"Two spouts serve {self._function!r}. Give each its own function.")
        steps, rounds = dict(graph.steps), _rounds(name, graph, code)
        replies = [step for step in rounds if isinstance(code[step], DrpcReply)]
        if len(replies) != 1:
            raise TopologyError(f"{name!r} must lead to one DrpcReply, not to {len(replies)}.")
        (reply,) = replies
        if any(not bolt.in_driver for bolt, _ in graph.subscribers(reply)):
            raise TopologyError(f"{reply!r} answers the caller, so no step can read from it.")
        rounds[reply] = max(rounds.values()) + 1
        finishing = [step for step in rounds if isinstance(code[step], RequestBolt)]
        numbers = sorted({rounds[step] for step in finishing})
        added: dict[str, list[Input]] = {
            step: [Input(name, f"{_FINISH}{numbers.index(rounds[step])}", Rule.ALL, key=_SIGNAL)]
            for step in finishing
        }
        for step in (step for step in rounds if step != reply):
            read = [(b, b.inputs[i]) for b, i in graph.subscribers(step)]
            readers = {bolt.name for bolt, source in read if source.stream == ERRORS}
            if reply not in readers:
                key = _SHARED_ERROR if readers else _ERROR
                added[reply].append(Input(step, ERRORS, Rule.GLOBAL, key=key))
        for step, inputs in added.items():
            steps[step] = replace(steps[step], inputs=(*steps[step].inputs, *inputs))
        signals = {f"{_FINISH}{number}": ("request", "finished") for number in range(len(numbers))}
        streams = {**steps[name].streams, **signals}
        steps[name] = replace(steps[name], streams=streams, serves=self._function, reply=reply)
        arranged = copy.copy(self)
        arranged._rounds, arranged._checkpointed = len(numbers), graph.checkpointed
        # The reply step now reads errors, maybe of steps that were added after it.
        order = in_order({s.name: [i.component for i in s.inputs] for s in steps.values()})
        return replace(graph, steps={step: steps[step] for step in order}), arranged


class RequestBolt(Bolt):
    """A bolt that is told when all of one request's tuples have arrived."""

    requests: dict[Any, Any]
    """For what it gathers, by `tup.request`. An entry goes when its request is over."""

    def finish_request(self, request: int) -> None:
        """Runs in every task, even one that had no tuple of the request. It may emit."""

    def _tuple_taker(self) -> Callable[[Tuple], object]:
        self.requests, self._stale, self._swept = {}, set[Any](), self.now()
        process = self.process

        def take(tup: Tuple) -> None:
            (self._signal if tup._input == _SIGNAL else process)(tup)

        return take

    def _signal(self, tup: Tuple) -> None:
        if tup.finished:
            self.finish_request(tup.request)
        self.requests.pop(tup.request, None)  # not after an exception, since that may be retried
        if not self.auto_ack:
            self.ack(tup)
        if self.now() - self._swept > FORGET_AFTER:  # tuples may come after their request's failure
            for request in self._stale:
                self.requests.pop(request, None)
            self._stale, self._swept = set(self.requests), self.now()


class DrpcReply(RequestBolt):
    """Gives the caller a tuple's one field besides `request`, or a dict if it has several.

    A request must come to exactly one tuple; with `many`, the caller gets a list of any number.
    """

    def __init__(self, *, many: bool = False) -> None:
        self._many = many

    def process(self, tup: Tuple) -> None:
        if tup._input in (_ERROR, _SHARED_ERROR):
            return self._pass_error_on(tup)
        fields = tup._asdict()
        if (request := fields.pop("request", None)) is None:
            raise ValueError("a DrpcReply needs the field 'request'. Keep it in every step.")
        results = self.requests.setdefault(request, [])
        if len(results) <= MAX_RESULTS:
            results.append(fields if len(fields) != 1 else fields.popitem()[1])
        return None

    def finish_request(self, request: int) -> None:
        results = self.requests.get(request, [])
        too_many = f"it has over {MAX_RESULTS:,} results" if len(results) > MAX_RESULTS else None
        self._output_collector.respond(request, [] if too_many else results, too_many, self._many)

    def _pass_error_on(self, letter: Tuple) -> None:
        said = f"{letter.component!r} raised {letter.error_type}: {letter.message}"
        request = letter.record.get("request") if isinstance(letter.record, dict) else None
        if isinstance(request, Integral):
            self._output_collector.respond(
                int(request), [], f"{said}\n\n{letter.traceback}".rstrip()
            )
        elif letter._input == _ERROR:  # it is of no request, and nobody else will hear of it
            raise RuntimeError(f"{said}\n\n{letter.traceback}")


def _rounds(spout: str, graph: Graph, code: dict[str, Any]) -> dict[str, int]:
    """For each step that the spout leads to, how many `RequestBolt`s may come before it."""
    after = {spout: 0}
    rounds = {}
    for name, step in graph.steps.items():
        before = [after[source.component] for source in step.inputs if source.component in after]
        if before and not step.in_driver:
            finishes = isinstance(code[name], RequestBolt)
            if finishes and isinstance(code[name], BatchBolt | AsyncBolt):
                raise TopologyError(f"{name!r} is a RequestBolt, so it takes one tuple at a time.")
            rounds[name], after[name] = max(before), max(before) + finishes
    return rounds
