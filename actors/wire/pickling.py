"""Pickles the values for which the codec has no encoding of its own.

A class that cannot be imported, such as one in the driver's `__main__`, must be pickled by value.
That is slow and bulky. So each value refers to its class by a key, and the class's definition is
sent once per batch.
"""

import threading
from decimal import Decimal
from functools import lru_cache
from typing import Any

from xxhash import xxh3_64_intdigest

from rainband.topology.core import pickling

Definitions = dict[int, bytes]

MAX_CLASSES = 4096
_classes: dict[int, type] = {}  # the most recently defined comes last
_lock = threading.Lock()  # a driver may collect from several runs at once


def define(key: int, definition: bytes) -> None:
    """Loads a class's definition, so that values that refer to `key` can be unpickled."""
    with _lock:
        _classes[key] = _classes.pop(key) if key in _classes else pickling.loads(definition)
        if len(_classes) > MAX_CLASSES:
            del _classes[next(iter(_classes))]


def _defined(key: int) -> type:
    return _classes[key]


@lru_cache(maxsize=MAX_CLASSES)
def _definition(cls: type) -> tuple[int, bytes] | None:
    if pickling.is_importable(cls):
        return None
    definition = pickling.dumps(cls)
    return xxh3_64_intdigest(definition), definition


class ValuePickler(pickling.Pickler):
    def __init__(self, file: Any, buffer_callback: Any) -> None:
        self._used: Definitions = {}
        super().__init__(file, protocol=5, buffer_callback=buffer_callback)

    def pickle(self, value: object, used: Definitions) -> None:
        """Pickles `value`, and adds the class definitions that it needs to `used`."""
        self._used = used
        try:
            self.dump(value)
        finally:
            self.clear_memo()

    def reducer_override(self, obj: Any) -> Any:
        if obj is Decimal or type(obj) is Decimal:  # the checks below take most of its time
            return NotImplemented
        if isinstance(obj, type) and (found := _definition(obj)):
            key, self._used[found[0]] = found
            return _defined, (key,)
        return super().reducer_override(obj)
