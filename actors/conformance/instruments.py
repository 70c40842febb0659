"""The components that a check puts around a connector, and the notebook that they all write in."""

import itertools
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from rainband.topology import Sink, Spout, StatefulBolt, Tuple
from rainband.topology.components.base import Component, Outputs
from rainband.topology.core import pickling

C = TypeVar("C", bound=Component)
Row = Mapping[str, Any]

PACE = 0.004  # seconds for each record, so that checkpoints fall between them
_FOR_EVER = 1e6

_notebooks: "weakref.WeakValueDictionary[int, Notebook]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


class Notebook:
    """What a check shares with its tasks. They all run in one process, so a pickle is a reference.

    A *trap* stops the task that comes to a certain point, so that the check can kill it there.
    """

    def __init__(self) -> None:
        self._number = next(_numbers)
        _notebooks[self._number] = self
        self.rows: list[Row | None] = []  # what the `Faucet` may emit; None ends it
        self.emitted = 0  # how many of those it has emitted since it last rewound
        self.seen: list[Tuple] = []  # by the `Recorder`, committed or not
        self.commits: dict[int, list[Tuple]] = {}  # the `Recorder`'s, by token
        self.saved: set[bytes] = set()  # the connector's positions and tokens, pickled
        self.pace = PACE  # the least time for a call of the spout under test
        self.held = False  # the spout under test gets no calls
        self.trap: tuple[str, int] | None = None  # the point, and how many times to let it pass
        self.trapped: tuple[str, int] | None = None  # the step and index of the stopped task

    def __reduce__(self) -> Any:
        return _notebook, (self._number,)

    def committed(self, *, errors: bool = False) -> list[Tuple]:
        tuples = itertools.chain.from_iterable(self.commits.values())
        return [tup for tup in tuples if (tup._stream == "errors") == errors]

    def reach(self, point: str, component: Component) -> None:
        if self.trap and self.trap[0] == point:
            self.trap = (point, self.trap[1] - 1) if self.trap[1] else None
            if self.trap is None:
                self.trapped = component.task.component, component.task.index
                time.sleep(_FOR_EVER)


def _notebook(number: int) -> Notebook:
    return _notebooks[number]


def _with_methods(component: C, methods: Mapping[str, Callable[..., Any]]) -> C:
    """Moves the component to a subclass that has these methods, which its copies then have too."""
    cls = type(component)
    subclass = type(cls.__name__, (cls,), {**methods, "__module__": cls.__module__})
    object.__setattr__(component, "__class__", subclass)
    return component


def watched_spout(spout: Spout, notebook: Notebook) -> Spout:
    """Slows a spout down, and notes what it saves."""
    cls = type(spout)

    def open(self: Spout) -> None:
        cls.open(self)
        pull, locate = self.next_tuple, self.positions  # a spout may choose these for itself
        collector: Any = self._output_collector

        def next_tuple() -> None:
            if not notebook.held:
                before = collector.emitted
                pull()
                time.sleep(max(notebook.pace, min(PACE * (collector.emitted - before), 0.1)))

        def positions() -> dict[Any, Any]:
            notebook.saved.add(pickling.dumps(found := locate()))
            return found

        vars(self).update(next_tuple=next_tuple, positions=positions)

    return _with_methods(spout, {"open": open})


def watched_sink(sink: C, notebook: Notebook) -> C:
    """Gives a sink a trap in each phase of a commit, and notes what it saves."""
    cls: Any = type(sink)

    def make_tuple_handler(self: Component) -> Callable[[Tuple], None]:
        handle = cls.make_tuple_handler(self)

        def handle_and_reach(tup: Tuple) -> None:
            handle(tup)
            notebook.reach("after process", self)

        return handle_and_reach

    def prepare(self: Component, checkpoint: int) -> Any:
        token = cls.prepare(self, checkpoint)
        notebook.saved.add(pickling.dumps(token))
        notebook.reach("after prepare", self)
        return token

    def commit(self: Component, token: Any) -> None:
        notebook.reach("before commit", self)
        cls.commit(self, token)
        notebook.reach("after commit", self)

    def recover(self: Component, tokens: list[Any]) -> None:
        cls.recover(self, tokens)
        notebook.reach("after recover", self)

    phases = {"prepare": prepare, "commit": commit, "recover": recover}
    methods: dict[str, Any] = phases if isinstance(sink, Sink) else {}
    return _with_methods(sink, methods | {"make_tuple_handler": make_tuple_handler})


class Faucet(Spout):
    """Emits the notebook's rows as they are added."""

    def __init__(self, notebook: Notebook, fields: Mapping[str, Any]) -> None:
        self._notebook, self._fields = notebook, dict(fields)
        self.outputs: Outputs = list(fields)

    def output_types(self) -> Mapping[str, object]:
        return self._fields

    def open(self) -> None:
        self._notebook.emitted = 0

    def next_tuple(self) -> None:
        notebook = self._notebook
        if notebook.emitted < len(notebook.rows):
            if (row := notebook.rows[notebook.emitted]) is None:
                return self.end()
            self.emit(row)
            notebook.emitted += 1
            time.sleep(PACE)

    def positions(self) -> dict[Any, Any]:
        return {"rows": self._notebook.emitted}

    def seek(self, positions: dict[Any, Any]) -> None:
        self._notebook.emitted = positions["rows"]


class Recorder(Sink):
    """Commits its tuples to the notebook, exactly once."""

    def __init__(self, notebook: Notebook) -> None:
        self._notebook = notebook

    def for_table(self, key: tuple[str, ...]) -> Self:
        return self

    def open(self) -> None:
        self._places: list[int] = []  # in the notebook's `seen`

    def process(self, tup: Tuple) -> None:
        time.sleep(PACE / 8)
        self._places.append(len(self._notebook.seen))
        self._notebook.seen.append(tup)
        self._notebook.reach("recorded", self)

    def prepare(self, checkpoint: int) -> tuple[int, list[int]]:
        token, self._places = (next(_numbers), self._places), []
        return token

    def commit(self, token: tuple[int, list[int]]) -> None:
        self._notebook.commits[token[0]] = [self._notebook.seen[at] for at in token[1]]


class Stateful(StatefulBolt):
    """Makes a topology use checkpoints, even if its spout cannot rewind."""

    def process(self, tup: Tuple) -> None:
        pass
