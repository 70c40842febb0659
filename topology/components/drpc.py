"""Distributed RPC: a call goes through a topology as tuples, and its result comes back.

1. The `DrpcSpout` emits the call. Its tree completes when every step has processed it.
2. The spout then emits a signal, on which the first `RequestBolt`s finish the request.
3. When that signal's tree completes, another goes to the `RequestBolt`s after those, and so on.
4. The last signal has the `DrpcReply` answer the caller.

So the steps in between may be of any kind. plan/drpc.py adds the streams for the signals.
"""

from collections import deque
from collections.abc import Callable
from numbers import Integral
from typing import Any

from ..core import checks
from ..core.errors import EmitError
from ..core.tuples import Tuple
from .base import Bolt, Spout, base_class

MAX_RESULTS = 100_000  # for each task of a reply step
FORGET_AFTER = 900.0  # longer than any call may wait

FINISH = "__finish"  # followed by a round's number, it names a stream of the spout
SIGNAL, ERROR, SHARED_ERROR = "__signal", "__error", "__shared error"  # keys of inputs


class DrpcSpout(Spout):
    """Emits a tuple for each call of a function: the request's id, and the caller's `args`.

    Every step up to a `DrpcReply` must keep that id in a field called `request`.

    Args:
        function: the name by which callers ask for it, as in `handle.call(function, args)`.
    """

    outputs = ["request", "args"]

    def __init__(self, function: str) -> None:
        self._function = checks.name("a function", function)
        self._rounds = 0  # of signals; the planner sets it

    def open(self) -> None:
        self._due: deque[tuple[int, int | None]] = deque()  # a request, and its next round

    def next_tuple(self) -> None:
        if self._due:
            request, round = self._due.popleft()
            for number in range(self._rounds) if round is None else [round]:
                id = None if round is None else (request, round + 1)
                self.emit([request, round is not None], id=id, stream=f"{FINISH}{number}")
        elif self._output_collector.requests:
            request, args = self._output_collector.requests.popleft()
            try:
                self.emit([request, args], id=(request, 0))
            except EmitError as error:
                self._output_collector.respond(request, [], f"its args cannot be emitted: {error}")
        else:
            return
        if self.task._graph.checkpointed:
            self._output_collector.ask_for_checkpoint()  # under checkpoints, only a commit acks

    def ack(self, id: Any) -> None:
        if id[1] < self._rounds:
            self._due.append(id)

    def fail(self, id: Any) -> None:
        self._output_collector.respond(
            id[0], [], "a step failed one of its tuples, or held it too long"
        )
        self._due.append((id[0], None))


@base_class
class RequestBolt(Bolt):
    """A bolt that is told when all of one request's tuples have arrived."""

    requests: dict[Any, Any]
    """Holds what the bolt gathers, by `tup.request`. An entry is removed when its request ends."""

    def finish_request(self, request: int) -> None:
        """Runs when all of a request's tuples have arrived, even in a task that got none.

        It may emit.

        Args:
            request: the request's id.
        """

    def make_tuple_handler(self) -> Callable[[Tuple], object]:
        self.requests, self._stale, self._swept = {}, set[Any](), self.now()
        process = self.process

        def take(tup: Tuple) -> None:
            (self._signal if tup._input == SIGNAL else process)(tup)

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
    """Answers the caller with a tuple's one field besides `request`, or a dict of several.

    Args:
        many: whether the caller gets a list of any number of results. Otherwise exactly one tuple
            of each request must arrive.
    """

    def __init__(self, *, many: bool = False) -> None:
        self._many = many

    def process(self, tup: Tuple) -> None:
        if tup._input in (ERROR, SHARED_ERROR):
            return self._pass_error_on(tup)
        fields = tup._asdict()
        if (request := fields.pop("request", None)) is None:
            raise ValueError("a DrpcReply needs the field 'request'. Keep it in every step.")
        results = self.requests.setdefault(request, [])
        if len(results) <= MAX_RESULTS:
            results.append(fields if len(fields) != 1 else fields.popitem()[1])
        return None

    def finish_request(self, request: int) -> None:
        """Sends the results to the caller.

        Args:
            request: the request's id.
        """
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
        elif letter._input == ERROR:  # it belongs to no request, and has no other subscriber
            raise RuntimeError(f"{said}\n\n{letter.traceback}")
