"""What users ask of a running topology: a value of state, a savepoint, or other task counts."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from rainband.topology.core import keyhash, pickling
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import Graph, Step
from rainband.topology.streams import Stream

from ..protocol.messages import Answer, Query
from ..store.manifest import Manifest
from ..store.resuming import cannot_rescale, not_keyed
from ..store.store import Export, Stored, StoreFailed
from .checkpoints import Checkpoints, Round
from .events import Ask, Lookup, Rebalance, Reply, Savepoint, Survey
from .rescaling import checked_counts, step_called
from .roster import Roster
from .scheduler import Node, schedule

MAX_OPEN = 64


def lookup(bolt: str | Stream, key: Any, *, as_text: bool = False) -> Lookup:
    name = bolt.component if isinstance(bolt, Stream) else bolt
    return Lookup(name, pickling.dumps(key), keyhash.key_hash(key), as_text)


def decode(value: bytes | None, default: Any) -> Any:
    return default if value is None else pickling.loads(value)


def rebalance(tasks: Mapping[str, int]) -> Rebalance:
    if not isinstance(tasks, Mapping) or not tasks:
        raise TopologyError(f"tasks must be like {{'count': 4}}, not {tasks!r}.")
    return Rebalance(dict(tasks))


class Questions:
    """Lookups go side by side. Savepoints and rebalances take turns, and outlast a fault."""

    def __init__(self, roster: Roster, checkpoints: Checkpoints) -> None:
        self._roster = roster
        self._checkpoints = checkpoints
        self._lookups: dict[int, Lookup] = {}
        self._turns: deque[Ask] = deque()
        self._serving: Round | None = None  # the checkpoint of the first in turn
        self._fits = False
        self._applied = False  # the first in turn is a rebalance, and its graph is in force
        self.surveying = False

    def ask(self, ask: Ask, *, stable: bool, over: bool) -> None:
        question = ask.question
        try:
            if over:
                raise RuntimeError("The topology is no longer running.")
            if len(self._lookups) + len(self._turns) >= MAX_OPEN:
                raise RuntimeError(f"{MAX_OPEN} requests are already waiting. Ask fewer at once.")
            if isinstance(question, Lookup):
                _check_lookup(step_called(self._roster.graph, question.bolt))
            elif isinstance(question, Rebalance):
                ask = Ask(ask.number, Rebalance(checked_counts(self._roster.graph, question.tasks)))
        except (TopologyError, RuntimeError) as error:
            return self._roster.out.append(Reply(ask.number, error=error))
        if not isinstance(question, Lookup):
            return self._turns.append(ask)
        self._lookups[ask.number] = question
        if stable:
            self._forward(ask.number, question)

    def answer(self, step: Step, answer: Answer) -> None:
        if self._lookups.pop(answer.request, None):
            error = None if answer.foreign_key is None else _no_queries(step, answer.foreign_key)
            if answer.refusal:
                error = TopologyError(f"{step.name!r} cannot be queried: {answer.refusal}.")
            self._roster.out.append(Reply(answer.request, answer.value, error))

    def resume(self) -> None:
        """All tasks are open. One that was not may have lost its query."""
        if self._applied:
            self._done(None)
        for number, lookup in self._lookups.items():
            self._forward(number, lookup)

    def serve(self, now: float, version: int) -> bool:
        """With no checkpoint under way, takes a step for the first in turn, if there is one."""
        if not self._turns:
            return False
        rebalance = isinstance(self._turns[0].question, Rebalance)
        if rebalance and not self._fits:
            if not self.surveying:
                self.surveying = True
                self._roster.out.append(Survey())
        else:
            self._checkpoints.begin(now, version, hold=rebalance)
            self._serving = self._checkpoints.round
        return True

    def surveyed(self, nodes: Sequence[Node]) -> None:
        self.surveying = False
        if self._turns and isinstance(question := self._turns[0].question, Rebalance):
            graph = self._roster.graph.resized(question.tasks)
            live = {r.id: r.life.slot for r in self._roster if r.life and r.id in graph.tasks}
            try:
                schedule(graph, nodes, live)
                self._fits = True
            except TopologyError as error:
                self._done(error)

    def checkpointed(self, taken: Round, reply: Stored | StoreFailed) -> Graph | None:
        """Returns the graph to change to, if that checkpoint was a rebalance's."""
        if taken is not self._serving or not self._turns:
            return None
        question = self._turns[0].question
        if isinstance(reply, StoreFailed):
            self._done(OSError(f"The checkpoint failed, so nothing has changed. {reply.reason}"))
        elif isinstance(question, Savepoint):
            self._checkpoints.ask(Export(question.location))
        elif isinstance(question, Rebalance):
            return self._rescale(question, reply.manifest)
        return None

    def exported(self, reply: Stored | StoreFailed) -> None:
        if isinstance(reply, StoreFailed):
            self._done(OSError(f"No savepoint was made. {reply.reason}"))
        else:
            self._done(None)

    def close(self) -> None:
        error = RuntimeError("The topology ended before it could answer.")
        numbers = [*self._lookups, *(ask.number for ask in self._turns)]
        self._roster.out += [Reply(number, error=error) for number in numbers]
        self._lookups.clear()
        self._turns.clear()

    def _rescale(self, question: Rebalance, manifest: Manifest) -> Graph | None:
        graph = self._roster.graph.resized(question.tasks)
        if reason := cannot_rescale(manifest, graph):
            self._done(TopologyError(reason))
            return None
        self._applied = True
        return graph

    def _done(self, error: Exception | None) -> None:
        self._serving, self._fits, self._applied = None, False, False
        if self._turns:
            self._roster.out.append(Reply(self._turns.popleft().number, error=error))

    def _forward(self, number: int, lookup: Lookup) -> None:
        records = self._roster.of(lookup.bolt)
        owner = records[keyhash.owner(lookup.hashed, len(records))]
        self._roster.send(owner, Query(number, lookup.key, lookup.as_text))


def _check_lookup(step: Step) -> None:
    if not step.stateful:
        raise TopologyError(f"{step.name!r} has no state to query: it is no StatefulBolt.")
    if not step.keyed:
        raise _no_queries(step, None)


def _no_queries(step: Step, foreign_key: str | None) -> TopologyError:
    return TopologyError(f"{step.name!r} cannot be queried. {not_keyed(step, foreign_key)}")
