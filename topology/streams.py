"""Handles on a component's streams, and the subscriptions made from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .components.grouping import Grouping
from .core import checks
from .core.errors import TopologyError
from .core.graph import ERRORS, Input, Rule
from .core.pickling import ship
from .fluent import Fluent, Groupable


@dataclass(frozen=True)
class Stream(Fluent):
    """One output of a component. As a bolt's input, a bare stream is shuffled."""

    component: str
    name: str
    _topology: Any = field(repr=False)
    _streams: Mapping[str, tuple[str, ...]] = field(repr=False, compare=False)

    @property
    def fields(self) -> tuple[str, ...]:
        if self.name not in self._streams:
            raise TopologyError(
                f"{self.component!r} has no stream {self.name!r}. "
                f"{checks.choices(self.name, self._streams)} Pick one with stream[name], "
                "or declare it in the component's outputs."
            )
        return self._streams[self.name]

    def __getitem__(self, name: str) -> "Stream":
        """Another stream of the same component."""
        other = Stream(self.component, name, self._topology, self._streams)
        _ = other.fields
        return other

    @property
    def errors(self) -> "Stream":
        """The component's dead letters."""
        return self[ERRORS]

    def shuffle(self) -> "Subscription":
        """Each task in turn, passing over those that are behind."""
        return self._subscribe(Rule.SHUFFLE)

    def local_or_shuffle(self) -> "Subscription":
        """A shuffle among the tasks on the sender's node, or among all if it has none."""
        return self._subscribe(Rule.LOCAL_OR_SHUFFLE)

    def by(self, *fields: str) -> "Subscription":
        """Tuples that are equal in these fields go to the same task."""
        return self._subscribe(Rule.FIELDS, self._key(fields))

    def partial_key(self, *fields: str) -> "Subscription":
        """Each key goes to the less loaded of two tasks, which evens out hot keys."""
        return self._subscribe(Rule.PARTIAL_KEY, self._key(fields))

    def all(self) -> "Subscription":
        """Every task gets every tuple."""
        return self._subscribe(Rule.ALL)

    def global_(self) -> "Subscription":
        """The first task gets every tuple."""
        return self._subscribe(Rule.GLOBAL)

    def direct(self) -> "Subscription":
        """The sender names the task, with `emit_direct`."""
        return self._subscribe(Rule.DIRECT)

    def custom(self, grouping: Grouping) -> "Subscription":
        """`grouping.choose` picks the tasks."""
        if not isinstance(grouping, Grouping):
            raise TopologyError(f"custom() takes an instance of a Grouping, not {grouping!r}.")
        return self._subscribe(Rule.CUSTOM, custom=ship(type(grouping).__name__, grouping))

    def _grouped(self) -> "tuple[Subscription, tuple[str, ...]]":
        return self.global_(), ()

    def _key(self, fields: tuple[str, ...]) -> tuple[str, ...]:
        if not fields:
            raise TopologyError("Name at least one field to group by, or use global_().")
        for name in fields:
            if not isinstance(name, str):
                raise TopologyError(
                    f"Give each field's name as an argument, as in by('a', 'b'), not {name!r}. To "
                    "group by something computed, map it to a field first."
                )
            if name not in self.fields:
                raise TopologyError(
                    f"Stream {self.name!r} of {self.component!r} has no field {name!r}. "
                    + checks.choices(name, self.fields)
                )
        return fields

    def _subscribe(
        self, rule: Rule, fields: tuple[str, ...] = (), custom: bytes | None = None
    ) -> "Subscription":
        _ = self.fields
        return Subscription(self, Input(self.component, self.name, rule, fields, custom))


@dataclass(frozen=True)
class Subscription(Groupable):
    """A stream with a grouping, to be given as a bolt's `inputs`."""

    stream: Stream
    _input: Input = field(repr=False)

    def _grouped(self) -> "tuple[Subscription, tuple[str, ...]]":
        if self._input.rule not in (Rule.FIELDS, Rule.GLOBAL):
            raise TopologyError(
                f"After {self._input.rule.value}(), no one task has all of a key. Use by(...)."
            )
        return self, self._input.fields
