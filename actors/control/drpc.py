"""Calls of a topology's functions: each goes to a `DrpcSpout`, and its `DrpcReply` answers."""

import itertools
from dataclasses import dataclass, field
from typing import Any

from rainband.topology.core import checks, pickling
from rainband.topology.core.errors import RequestFailed, TopologyError
from rainband.topology.core.graph import MAX_REQUESTS, Step
from rainband.topology.core.times import Duration, seconds

from ..protocol.messages import MAX_CALL_BYTES, Request, Response
from .events import Invoke, Reply, Wake
from .roster import Roster

MAX_TIMEOUT = 600.0


def invocation(function: str, args: Any, timeout: Duration) -> Invoke:
    pickled, limit = pickling.ship("args", args), seconds("timeout", timeout)
    if len(pickled) > MAX_CALL_BYTES:
        raise TopologyError(f"args take over {MAX_CALL_BYTES >> 20} MiB. Pass the data's address.")
    if limit > MAX_TIMEOUT:
        raise TopologyError(f"timeout is at most {MAX_TIMEOUT:g} s, not {limit:g}.")
    return Invoke(function, pickled, limit)


def result(reply: bytes | None) -> Any:
    assert reply
    many, parts = pickling.loads(reply)
    results = [value for part in parts for value in pickling.loads(part)]
    if many:
        return results
    if len(results) != 1:
        raise RequestFailed(
            f"The request came to {len(results)} results, not one. See that exactly one tuple "
            "reaches the reply step, or use DrpcReply(many=True)."
        )
    return results[0]


@dataclass
class _Call:
    asked: Invoke
    spout: str
    deadline: float
    version: int = 0  # of the assignment under which it was sent
    parts: list[bytes] = field(default_factory=list)  # one from each task of the reply step


class Calls:
    """The calls that await a result. The number of a call's `Ask` is its request's id."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._open: dict[int, _Call] = {}
        self._turns = itertools.count()

    def ask(self, number: int, asked: Invoke, now: float, refusal: str | None) -> None:
        served = {s.serves: s.name for s in self._roster.graph.steps.values() if s.serves}
        error: Exception
        if asked.function not in served:
            hint = checks.choices(asked.function, served)
            error = TopologyError(f"The topology has no function {asked.function!r}. {hint}")
        elif refusal or len(self._open) >= MAX_REQUESTS:
            error = RuntimeError(refusal or f"{MAX_REQUESTS:,} calls are already waiting.")
        else:
            self._open[number] = _Call(asked, served[asked.function], now + asked.timeout)
            return self._roster.out.append(Wake(asked.timeout)) if asked.timeout < 2 else None
        return self._roster.out.append(Reply(number, error=error))

    def advance(self, now: float, version: int | None) -> None:
        """Sends new calls on, and fails lost or late ones. `version` is None in a recovery."""
        for number, call in list(self._open.items()):
            if call.version and call.version != version:  # a step may have lost what it gathered
                self._fail(number, "the topology had a fault or a rebalance meanwhile. Call again")
            elif now >= call.deadline:
                said = f"{call.asked.function!r} gave no result in {call.asked.timeout:g} s."
                self._close(Reply(number, error=TimeoutError(said)))
            elif version and not call.version:
                call.version, spouts = version, self._roster.of(call.spout)
                self._roster.send(
                    spouts[next(self._turns) % len(spouts)], Request(number, call.asked.args)
                )

    def hear(self, response: Response) -> None:
        if (call := self._open.get(response.request)) is None:
            return
        if response.error is not None:
            return self._fail(response.request, response.error)
        call.parts.append(response.results)
        spout: Step = self._roster.graph.steps[call.spout]
        if len(call.parts) == len(self._roster.of(spout.reply or "")):
            self._close(Reply(response.request, pickling.dumps((response.many, call.parts))))
        return None

    def close(self) -> None:
        for number in list(self._open):
            self._fail(number, "the topology ended before it could answer")

    def _fail(self, number: int, why: str) -> None:
        function = self._open[number].asked.function
        self._close(Reply(number, error=RequestFailed(f"The call of {function!r} failed: {why}")))

    def _close(self, reply: Reply) -> None:
        del self._open[reply.number]
        self._roster.out.append(reply)
