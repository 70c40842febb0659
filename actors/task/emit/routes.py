"""Implements the groupings, which choose the tasks that get each tuple."""

import sys
from collections.abc import Mapping
from typing import Any

from rainband.actors.wire.assignment import Assignment
from rainband.actors.wire.payload import OpenBatch
from rainband.topology.core import keyhash, pickling, raw, tuples
from rainband.topology.core.binary.packed import Packed
from rainband.topology.core.binary.packer import Packer
from rainband.topology.core.errors import EmitError
from rainband.topology.core.graph import DEFAULT, ERRORS, Graph, Rule, Step
from rainband.topology.core.tuples import Tuple, make_tuple, tuple_type

from ..failures import show

NOT_DIRECT = -1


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
        self.skips = 0  # if not 0, the state of the random numbers by which some turns are skipped

    def choose(self, values: Any, direct: int) -> None:
        if self.skips:
            self.skips = keyhash.mix(self.skips) or 1
            if not self.skips & 15:
                self._next()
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
    """With `lenient`, a value that cannot be a key goes to the first task, and is no error."""

    def __init__(
        self, input: int, batches: list[OpenBatch], key: tuple[int, ...], names: tuple[str, ...]
    ) -> None:
        Route.__init__(self, input, batches)
        self._key, self._names = key, names
        self._only = key[0] if len(key) == 1 else -1
        self.lenient = False

    def choose(self, values: Any, direct: int) -> None:
        key = raw.item(values, self._only) if self._only >= 0 else self._compound(values)
        if type(key) is str or type(key) is int:
            self.one = self.batches[keyhash.key_owner(key, len(self.batches))]
        else:
            self.one = self.batches[keyhash.owner(self._hash(key), len(self.batches))]

    def divide(self, columns: list[Packed]) -> list[bytes]:
        """Returns the indexes of each task's rows, as 64-bit integers."""
        hashes = keyhash.key_hashes([columns[index] for index in self._key])
        shares = [Packer() for _ in self.batches]
        for row in range(len(hashes) >> 3):
            share = shares[keyhash.owner(raw.get_u64(hashes, 8 * row), len(shares))]
            share.add_integer(row)
        found = []
        for share in shares:
            found.append(share.take_integers())
        return found

    def _hash(self, key: Any) -> int:
        try:
            return keyhash.key_hash(key)
        except EmitError as error:
            if self.lenient:
                return 0
            raise bad_key(self._names, key, error) from None

    def _compound(self, values: Any) -> tuple[Any, ...]:
        return tuple([values[index] for index in self._key])


class SpreadByKey(ByKey):
    """Divides one task's keys among several. They share a range of hashes, so it mixes those."""

    def choose(self, values: Any, direct: int) -> None:
        hashed = keyhash.mix(self._hash(self._compound(values)))
        self.one = self.batches[keyhash.owner(hashed, len(self.batches))]


class PartialKey(ByKey):
    def __init__(
        self, input: int, batches: list[OpenBatch], key: tuple[int, ...], names: tuple[str, ...]
    ) -> None:
        ByKey.__init__(self, input, batches, key, names)
        self._sent = [0] * len(batches)

    def choose(self, values: Any, direct: int) -> None:
        hashed = self._hash(self._compound(values))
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

    def __init__(self, tap: Any, output: "Output") -> None:
        Route.__init__(self, 0, [])
        self._tap, self._output = tap, output

    def choose(self, values: Any, direct: int) -> None:
        if self._tap.open:
            self._tap.offer(values, self._output.is_deleting)


_BY_KEY = {Rule.FIELDS: ByKey, Rule.FORWARD: SpreadByKey, Rule.PARTIAL_KEY: PartialKey}


class KeyCheck:
    """Refuses a tuple whose key could not be routed, where no route has done so."""

    def __init__(self, fields: tuple[str, ...], key: tuple[str, ...]) -> None:
        self._slots = [fields.index(name) for name in key]

    def check(self, tup: Tuple) -> None:
        for slot in self._slots:
            value = raw.get_slot(tup, slot)
            if not tuples.is_immutable(value):
                try:
                    keyhash.key_hash(value)
                except EmitError as error:
                    raise bad_key((tup._fields[slot],), value, error) from None


def bad_key(names: tuple[str, ...], key: Any, error: EmitError) -> EmitError:
    return EmitError(f"the key {' and '.join(names)} is {show(key)}, but {error}")


class Output:
    """One stream of the task's component."""

    def __init__(self, step: Step, name: str) -> None:
        self.name = name
        self.fields = step.streams[name]
        self.key = step.tables[name].key if name in step.tables else None
        self.is_combined = step.combines and name == DEFAULT  # it feeds the fused steps
        self.is_gathered = bool(step.tails) and name == DEFAULT  # it feeds the tails
        # Such a stream often has no reader in another task.
        self.may_be_unread = self.is_combined or self.is_gathered or self.key is not None
        self.is_deleting = False  # the tuple that is being routed removes a row
        timed = step.timing is not None and step.timing.field in self.fields
        timed = timed and name != ERRORS and not name.startswith("__")
        self.time_index = self.fields.index(step.timing.field) if step.timing and timed else -1

    def wire(self, graph: Graph, task: int, batches: Mapping[int, OpenBatch]) -> None:
        step, name = graph.tasks[task], self.name
        self.routes: list[Route] = []
        self.direct_targets: set[int] = set()
        # If many rows may go as one tuple, the fewest that any reader takes in a batch. Else 0.
        self.block_rows = sys.maxsize if self.time_index < 0 else 0
        # If its only reader takes blocks, among how many tasks their rows are divided. Else 0.
        self.block_tasks = 0
        for bolt, input in graph.subscribers(step.name):
            source = bolt.inputs[input]
            if source.stream != name:
                continue
            targets = [batches[target] for target in graph.targets(task, bolt, source)]
            route = self._route(graph, task, bolt, input, targets)
            whole = type(route) is Route or type(route) is Shuffle
            self.block_rows = min(self.block_rows, bolt.batch_size if whole else 0)
            divides = {Route: 1, ByKey: len(targets)}.get(type(route), 0)
            self.block_tasks = divides if bolt.takes_blocks and not self.routes else 0
            if source.rule is Rule.DIRECT:
                self.direct_targets.update(bolt.tasks)
            if self.routes:
                self.routes[-1].next = route
            self.routes.append(route)
        self.first = self.routes[0] if self.routes else None

    def _route(
        self, graph: Graph, task: int, bolt: Step, input: int, targets: list[OpenBatch]
    ) -> Route:
        step, source = graph.tasks[task], bolt.inputs[input]
        if source.rule is Rule.DIRECT:
            return Direct(input, targets)
        if source.custom is not None:
            cls = tuple_type(self.fields, *source.origin, source.key)
            return Custom(input, targets, pickling.loads(source.custom), cls)
        if source.rule in (Rule.ALL, Rule.GLOBAL) or (len(targets) == 1 and not source.chosen):
            return Route(input, targets)
        if source.fields:
            key = tuple([self.fields.index(field) for field in source.fields])
            by_key: ByKey = _BY_KEY[source.rule](input, targets, key, source.fields)
            # A bad key is the sender's dead letter if it can be, or else the receiver's.
            theirs = graph.errors_are_read(bolt.name) and not graph.errors_are_read(step.name)
            by_key.lenient = theirs or not source.chosen
            return by_key
        shuffle = Shuffle(input, targets, task % len(targets), source.rule is Rule.LOCAL_OR_SHUFFLE)
        # Partitions that take turns must not fall in step with the tasks, or a task could miss one.
        shuffle.skips = task + 1 if step.sends_partitions and len(targets) > 1 else 0
        return shuffle

    def tap(self, taps: list[Any]) -> None:
        """Puts taps in the chain of routes but not in `routes`, so they are no subscribers."""
        self.first = self.routes[0] if self.routes else None
        for tap in taps:
            route = Tapped(tap, self)
            route.next, self.first = self.first, route
            tap.fields, tap.key = self.fields, self.key

    def divide(self, columns: list[Packed]) -> list[bytes] | None:
        """Does as `ByKey.divide`, or returns None if a block may go to any task as it is."""
        route = self.routes[0]
        return route.divide(columns) if isinstance(route, ByKey) else None

    def routed(self) -> list[int]:
        """Returns the indexes of the fields that the routes and the taps read."""
        route = self.first
        found: set[int] = set()
        while route is not None:
            if isinstance(route, ByKey):
                by_key = route
                found.update(by_key._key)
            elif isinstance(route, (Custom, Tapped)):
                return list(range(len(self.fields)))
            route = route.next
        return list(found)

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
