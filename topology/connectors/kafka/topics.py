"""Says which topics a spout reads, and which task reads each of their partitions."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence

from rainband.topology.components.context import Task
from rainband.topology.core.errors import TopologyError

from ..common.spout_arguments import sources
from .brokers import Key
from .settings import topic_name

NO_PARTITION = -1

_BEGUN = re.compile(r"(\d+)/(\d+) (.*)", re.DOTALL)  # no topic has such a name


class Topics:
    """`names` has the topics that were given, or those that are known to match a pattern."""

    def __init__(self, given: object) -> None:
        self.pattern: re.Pattern[str] | None = None
        self.names: list[str] = []
        if not isinstance(given, re.Pattern):
            self.names = sources("topics", given, topic_name)
        elif isinstance(given.pattern, str):
            self.pattern = given
        else:
            raise TopologyError("A pattern of topics must be compiled from text, and not bytes.")

    def __repr__(self) -> str:
        return repr(self.pattern or self.names)

    @property
    def is_one(self) -> bool:
        return self.pattern is None and len(self.names) == 1

    def has(self, name: str) -> bool:
        if self.pattern is None:
            return name in self.names
        return not name.startswith("__") and bool(self.pattern.fullmatch(name))

    def add(self, names: Iterable[str]) -> bool:
        """Takes note of those names that match. Returns whether any is new."""
        new = set(filter(self.has, names)).difference(self.names)
        self.names = sorted([*self.names, *new])
        return bool(new)

    def owned(self, keys: Sequence[Key], task: Task) -> list[Key]:
        """Returns a task's partitions. Adding partitions, or topics that match, moves none."""
        return [key for key in keys if self._place(key) % task.count == task.index]

    def begun_key(self, task: Task) -> Key | None:
        """Returns the key by which a task saves that it has listed its pattern's topics."""
        return self.pattern and (f"{task.index}/{task.count} {self.pattern.pattern}", NO_PARTITION)

    def begun_before(self, key: Key, saved: Mapping[Key, object]) -> Key | None:
        """Returns the `begun_key` of the task that would have read a partition, if that is saved.

        A partition that has no position is then newer than the first start.
        """
        for name, number in saved if self.pattern else ():
            found = _BEGUN.fullmatch(name) if number == NO_PARTITION else None
            is_ours = found and self.pattern and found[3] == self.pattern.pattern
            if found and is_ours and self._place(key) % int(found[2]) == int(found[1]):
                return name, number
        return None

    def _place(self, key: Key) -> int:
        return key[1] + (zlib.crc32(key[0].encode()) if self.pattern else self.names.index(key[0]))
