"""Queries of a bolt's live state: each goes to the task that owns its key."""

from collections.abc import Callable, Mapping
from typing import Any

from rainband.topology.core import keyhash, pickling
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import Rule, Step
from rainband.topology.streams import Stream, Table

from ..protocol.messages import Answer, Query
from ..store.resuming import not_keyed
from .events import Lookup, Reply
from .roster import Roster
from .scaling.counts import step_called


class ResultOfQuery(TopologyError):
    """The name is that of a SQL query. The one argument is the pickled `View` of its table."""


def lookup(bolt: str | Stream, key: Any, *, as_text: bool = False) -> Lookup:
    """Builds the question, in the caller's process."""
    name = bolt.component if isinstance(bolt, Stream) else bolt
    if isinstance(bolt, Table):
        name, key = bolt._view.locate(key)
    return Lookup(name, pickling.dumps(key), keyhash.key_hash(key), as_text)


def decode(value: bytes | None, default: Any) -> Any:
    """Reads the reply, in the caller's process."""
    return default if value is None else pickling.loads(value)


def query(ask: Callable[[Lookup], bytes | None], bolt: str | Stream, key: Any, default: Any) -> Any:
    """Asks for a key's state, or for a table's row."""
    try:
        reply = ask(lookup(bolt, key))
        if not isinstance(bolt, Table):
            return decode(reply, default)
        view = bolt._view
    except ResultOfQuery as found:
        view = pickling.loads(found.args[0])
        reply = ask(lookup(*view.locate(key)))
    row = view.row(decode(reply, None), key)
    return default if row is None else row


class Queries:
    """The queries that await an answer, by the number of their `Ask`. They outlast a fault."""

    def __init__(self, roster: Roster, views: Mapping[str, bytes | None]) -> None:
        self._roster, self._views = roster, views
        self.waiting: dict[int, Lookup] = {}

    def ask(self, number: int, asked: Lookup, *, stable: bool) -> None:
        """Raises `TopologyError` if the step cannot be queried."""
        if asked.bolt in self._views:
            raise _redirection(asked.bolt, self._views[asked.bolt])
        step = step_called(self._roster.graph, asked.bolt)
        if not step.stateful:
            raise TopologyError(f"{step.name!r} has no state to query: it is no StatefulBolt.")
        is_whole = step.tables and all(source.rule is Rule.GLOBAL for source in step.inputs)
        if not step.keyed and not is_whole:
            raise _not_keyed(step, None)
        self.waiting[number] = asked
        if stable:
            self._forward(number, asked)

    def resend(self) -> None:
        """Sends every query again after a recovery, since its task may have lost it."""
        for number, asked in self.waiting.items():
            self._forward(number, asked)

    def hear(self, step: Step, answer: Answer) -> None:
        if self.waiting.pop(answer.request, None):
            error = None if answer.foreign_key is None else _not_keyed(step, answer.foreign_key)
            if answer.refusal:
                error = TopologyError(f"{step.name!r} cannot be queried: {answer.refusal}.")
            self._roster.out.append(Reply(answer.request, answer.value, error))

    def fail_all(self, error: Exception) -> None:
        self._roster.out += [Reply(number, error=error) for number in self.waiting]
        self.waiting.clear()

    def _forward(self, number: int, asked: Lookup) -> None:
        records = self._roster.of(asked.bolt)
        is_keyed = records[0].step.keyed
        owner = records[keyhash.owner(asked.hashed, len(records)) if is_keyed else 0]
        self._roster.send(owner, Query(number, asked.key, asked.as_text))


def _redirection(name: str, view: bytes | None) -> TopologyError:
    if view is not None:
        return ResultOfQuery(view)
    return TopologyError(
        f"The result of the query {name!r} is no table whose rows can be looked up by a key that "
        "it lists. To see its rows as they come, watch it."
    )


def _not_keyed(step: Step, foreign_key: str | None) -> TopologyError:
    return TopologyError(f"{step.name!r} cannot be queried. {not_keyed(step, foreign_key)}")
