"""Implements the groupings, which choose the tasks that get each tuple."""

from collections.abc import Mapping
from typing import Any

from rainband.actors.wire.assignment import Assignment
from rainband.actors.wire.payload import OpenBatch
from rainband.topology.core import keyhash, pickling, raw
from rainband.topology.core.errors import EmitError
from rainband.topology.core.graph import ERRORS, PARTIALS, PARTIALS_LATE, Graph, Rule, Step
from rainband.topology.core.tuples import make_tuple, tuple_type

NOT_DIRECT = -1
_WHOLESALE = (Rule.SHUFFLE, Rule.LOCAL_OR_SHUFFLE, Rule.GLOBAL, Rule.ALL)


class Route:
    """One subscription, as the sender sees it. This base class sends to all of `batches`.

    `choose` leaves its answer in `one`, or if that is None in `several`, so that it allocates
    nothing. All routes choose before any sends, so a bad key sends nothing.
    """

    def __init__(self, input: int, batches: list[OpenBatch]) -> None:
        self.input = input
        self.batches = batches
        self.one = batches[0] if len(batches) == 1 else None
        self.several = batches
        self.next: Route | None = None  # a chain is quicker to walk than a list

    def choose(self, values: Any, direct: int) -> None:
        pass

    def instead_of(self, batch: OpenBatch) -> OpenBatch:
        """Returns another batch for a tuple whose chosen batch has no credit, if any will do."""
        return batch

    def pinned(self, batch: OpenBatch) -> "Route":
        """Returns a route for the same subscription that can send only to `batch`."""
        return Route(self.input, [batch])

    def refresh(self, assignment: Assignment, task: int) -> None:
        pass


class Shuffle(Route):
    def __init__(
        self, input: int, batches: list[OpenBatch], start: int, prefer_local: bool
    ) -> None:
        Route.__init__(self, input, batches)
        self._candidates = batches
        self._turn = start
        self._prefer_local = prefer_local

    def choose(self, values: Any, direct: int) -> None:
        self.one = self._next()

    def instead_of(self, batch: OpenBatch) -> OpenBatch:
        for _ in range(len(self._candidates)):
            other = self._next()
            if other.has_credit():
                return other
        return batch

    def _next(self) -> OpenBatch:
        self._turn = self._turn + 1 if self._turn + 1 < len(self._candidates) else 0
        return self._candidates[self._turn]

    def refresh(self, assignment: Assignment, task: int) -> None:
        if self._prefer_local:
            slots = assignment.slots
            near = [b for b in self.batches if slots[b.target].node == slots[task].node]
            self._candidates = near or self.batches


class ByKey(Route):
    def __init__(self, input: int, batches: list[OpenBatch], key: tuple[int, ...]) -> None:
        Route.__init__(self, input, batches)
        self._key = key
        self._only = key[0] if len(key) == 1 else -1

    def choose(self, values: Any, direct: int) -> None:
        key = raw.item(values, self._only) if self._only >= 0 else self._compound(values)
        self.one = self.batches[keyhash.key_owner(key, len(self.batches))]

    def _compound(self, values: Any) -> tuple[Any, ...]:
        return tuple([values[index] for index in self._key])


class PartialKey(ByKey):
    def __init__(self, input: int, batches: list[OpenBatch], key: tuple[int, ...]) -> None:
        ByKey.__init__(self, input, batches, key)
        self._sent = [0] * len(batches)

    def choose(self, values: Any, direct: int) -> None:
        hashed = keyhash.key_hash(self._compound(values))
        count = len(self.batches)
        first = keyhash.owner(hashed, count)
        second = (first + 1 + keyhash.owner(keyhash.mix(hashed), count - 1)) % count
        index = second if self._sent[second] < self._sent[first] else first
        self._sent[index] += 1
        self.one = self.batches[index]


class Direct(Route):
    def __init__(self, input: int, batches: list[OpenBatch]) -> None:
        Route.__init__(self, input, batches)
        self._by_task = {batch.target: batch for batch in batches}
        self.several = []

    def choose(self, values: Any, direct: int) -> None:
        if direct == NOT_DIRECT:
            raise EmitError("this stream has direct subscribers. Use emit_direct.")
        self.one = self._by_task.get(direct)


class Custom(Route):
    def __init__(self, input: int, batches: list[OpenBatch], grouping: Any, cls: Any) -> None:
        Route.__init__(self, input, batches)
        self._by_task = {batch.target: batch for batch in batches}
        self._targets = tuple(self._by_task)
        self._grouping = grouping
        self._cls = cls
        self.one = None

    def choose(self, values: Any, direct: int) -> None:
        chosen = self._grouping.choose(make_tuple(self._cls, values), self._targets)
        try:
            tasks = chosen if hasattr(chosen, "__iter__") else [chosen]
            self.several = [self._by_task[task] for task in tasks]
        except (KeyError, TypeError):
            raise EmitError(
                f"{type(self._grouping).__name__}.choose returned {chosen!r}. It must return task "
                f"ids from its targets, {list(self._targets)}."
            ) from None


class Tapped(Route):
    """Sends to no task, and shows some tuples to a watcher."""

    def __init__(self, tap: Any) -> None:
        Route.__init__(self, 0, [])
        self._tap = tap

    def choose(self, values: Any, direct: int) -> None:
        if self._tap.open:
            self._tap.offer(values)


class Output:
    """One stream of the task's component."""

    def __init__(self, step: Step, name: str) -> None:
        self.name = name
        self.fields = step.streams[name]
        timed = step.timing is not None and step.timing.field in self.fields
        timed = timed and name not in (ERRORS, PARTIALS, PARTIALS_LATE)
        self.time_index = self.fields.index(step.timing.field) if step.timing and timed else -1

    def wire(self, graph: Graph, task: int, batches: Mapping[int, OpenBatch]) -> None:
        step, name = graph.tasks[task], self.name
        self.routes: list[Route] = []
        self.direct_targets: set[int] = set()
        self.takes_blocks = self.time_index < 0  # whether many rows may go as one tuple
        for bolt, input in graph.subscribers(step.name):
            source = bolt.inputs[input]
            if source.stream != name:
                continue
            targets = [batches[target] for target in bolt.tasks]
            key = tuple([self.fields.index(field) for field in source.fields])
            self.takes_blocks = self.takes_blocks and bolt.batches and source.rule in _WHOLESALE
            route: Route
            if source.rule in (Rule.SHUFFLE, Rule.LOCAL_OR_SHUFFLE):
                local = source.rule is Rule.LOCAL_OR_SHUFFLE
                route = Shuffle(input, targets, task % len(targets), local)
            elif source.rule is Rule.FORWARD:
                index = step.tasks.index(task)
                route = Shuffle(input, targets[index :: len(step.tasks)], 0, False)
            elif source.rule is Rule.FIELDS:
                route = ByKey(input, targets, key)
            elif source.rule is Rule.PARTIAL_KEY:
                route = PartialKey(input, targets, key)
            elif source.rule is Rule.DIRECT:
                route = Direct(input, targets)
                self.direct_targets.update(bolt.tasks)
            elif source.custom is not None:
                cls = tuple_type(self.fields, step.name, name, source.key)
                route = Custom(input, targets, pickling.loads(source.custom), cls)
            else:
                route = Route(input, targets[:1] if source.rule is Rule.GLOBAL else targets)
            if self.routes:
                self.routes[-1].next = route
            self.routes.append(route)
        self.first = self.routes[0] if self.routes else None

    def tap(self, taps: list[Any]) -> None:
        """Puts taps in the chain of routes but not in `routes`, so they are no subscribers."""
        self.first = self.routes[0] if self.routes else None
        for tap in taps:
            route = Tapped(tap)
            route.next, self.first = self.first, route
            tap.fields = self.fields

    def check_target(self, task: Any) -> int:
        if task not in self.direct_targets:
            raise EmitError(
                f"task {task!r} does not subscribe to stream {self.name!r} with .direct(). The "
                f"tasks that do are {sorted(self.direct_targets)}; see self.task.tasks_of(name)."
            )
        return int(task)

    def chosen(self) -> list[tuple[Route, OpenBatch]]:
        """Returns where the last tuple went, as pairs of a route and a batch."""
        found = []
        for route in self.routes:
            for batch in route.several if route.one is None else [route.one]:
                found.append((route, batch))
        return found
