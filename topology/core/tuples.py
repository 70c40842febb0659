"""The tuple that a bolt receives.

Each input of a bolt has its own subclass of `Tuple` with one slot per field, because a slot is the
kind of attribute that Python reads fastest. tuples.pyi declares what the subclasses add.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

from . import raw, records
from .rows import in_order
from .times import NO_TIME


class Tuple:
    """One record of a stream, with named fields.

    Read it like a named tuple: `tup.word`, `tup["word"]`, `tup[0]`, or `word, n = tup`. Everything
    that is not a field starts with an underscore:

    - `_fields`: the names of the fields.
    - `_asdict()`: a dict of the values by field name.
    - `_replace(**values)`: a copy with other values in some fields.
    - `_as(cls)`: the values as an instance of a record class.
    - `_component`, `_stream` and `_task`: the step, stream and task that emitted the tuple.
    - `_input`: the key of the tuple's input, if the bolt's `inputs` is a dict.
    - `_time`: the event time in epoch seconds, or None.
    - `_late`: whether that time was below its partition's watermark when the tuple was read.
    - `_late_by`: how many seconds below, or 0.
    - `_deleted`: whether the tuple removes its key's row from a table.
    """

    __slots__ = ("_deleted", "_hold", "_lateness", "_micros", "_task")

    @property
    def _late(self) -> bool:
        return self._lateness != 0

    @property
    def _late_by(self) -> float:
        """How many seconds the time was below its partition's watermark when it was read."""
        return self._lateness / 1e6

    @property
    def _time(self) -> float | None:
        """The event time in epoch seconds, or None."""
        return None if self._micros == NO_TIME else self._micros / 1e6

    def _asdict(self) -> dict[str, Any]:
        """Returns a dict of the values by field name."""
        return dict(zip(self._fields, self, strict=True))

    def _replace(self, /, **values: Any) -> "Tuple":
        """Returns a copy in which some fields have other values.

        Args:
            **values: the new values, by field name.
        """
        changed = values_of(self)
        for name, value in values.items():
            if name not in self._indexes:
                raise ValueError(
                    f"_replace() cannot add the field {name!r}; the fields are "
                    f"{list(self._fields)}. To add one, use the stream's assign()."
                )
            changed[self._indexes[name]] = value
        made = derive(type(self), changed, self)
        return as_deleted(made) if self._deleted else made

    def _as(self, cls: Any) -> Any:
        """Returns an instance of a record class, with the values of the fields that it names.

        Args:
            cls: a dataclass, NamedTuple, msgspec Struct or pydantic model.
        """
        return records.build(cls, self._asdict())

    def __len__(self) -> int:
        """Returns the number of fields."""
        return len(self._fields)

    def __iter__(self) -> Iterator[Any]:
        """Iterates over the values, in the order of the fields."""
        return iter(values_of(self))

    def __getitem__(self, key: str | int | slice) -> Any:
        """Returns a field's value, or a plain tuple of values for a slice.

        Args:
            key: a field's name, an index or a slice.
        """
        if not isinstance(key, str):
            return tuple(self)[key]
        index = self._indexes.get(key)
        if index is None:
            raise KeyError(f"no field {key!r}; the fields are {list(self._fields)}")
        return self._slots[index].__get__(self)

    def __eq__(self, other: object) -> bool:
        return tuple(self) == _plain(other)

    def __lt__(self, other: Sequence[Any]) -> bool:
        return bool(tuple(self) < _plain(other))

    def __le__(self, other: Sequence[Any]) -> bool:
        return bool(tuple(self) <= _plain(other))

    def __gt__(self, other: Sequence[Any]) -> bool:
        return bool(tuple(self) > _plain(other))

    def __ge__(self, other: Sequence[Any]) -> bool:
        return bool(tuple(self) >= _plain(other))

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        shown = [f"{name}={value!r}" for name, value in self._asdict().items()]
        return f"Tuple({', '.join(shown + ['_deleted=True'] * self._deleted)})"

    def __reduce__(self) -> tuple[Callable[..., "Tuple"], tuple[Any, ...]]:
        values, micros, lateness = tuple(values_of(self)), self._micros, self._lateness
        return _restore, (self._tuple_origin, values, self._task, micros, lateness, self._deleted)


Sequence.register(Tuple)


def _plain(other: Any) -> Any:
    return tuple(other) if isinstance(other, Tuple) else other


def slot_name(index: int) -> str:
    """Returns the name of the slot for the field at `index`, whatever that field is called."""
    return f"_{index:05}"


@lru_cache(maxsize=1024, typed=True)
def tuple_type(
    fields: tuple[str, ...], component: str = "", stream: str = "default", key: object = None
) -> type[Tuple]:
    """Returns the `Tuple` subclass for one stream, as read by the input with this `key`."""
    names = tuple([slot_name(index) for index in range(len(fields))])
    body = {
        "__slots__": names,
        "__module__": __name__,
        "_fields": fields,
        "_component": component,
        "_stream": stream,
        "_input": key,
        "_tuple_origin": (fields, component, stream, key),  # one object, so it is pickled once
        "_indexes": {name: index for index, name in enumerate(fields)},
    }
    # Compiled code writes the slots directly, so __setattr__ can refuse every change. Interpreted
    # code sets several attributes per tuple, so there only the fields are guarded, by properties.
    if raw.compiled():
        body["__setattr__"] = body["__delattr__"] = _refuse_change
    cls: Any = type("Tuple", (Tuple,), body)
    cls._slots = tuple([getattr(cls, name) for name in names])
    for name, slot in zip(fields, cls._slots, strict=True):
        # Other names, such as "_task" or "__len__", can be read only as tup[name].
        if not name.startswith("__") and not hasattr(cls, name):
            guarded = slot if raw.compiled() else property(slot.__get__, *[_refuse_change] * 2)
            setattr(cls, name, guarded)
    return cls


def _refuse_change(*_: object) -> None:
    raise AttributeError(
        "a Tuple cannot be changed. Emit a copy, such as tup._replace(field=value)."
    )


def make_tuple(
    cls: type[Tuple], values: Iterable[Any], task: int = -1, micros: int = NO_TIME
) -> Tuple:
    tup: Tuple = cls()
    for index, (_, value) in enumerate(zip(cls._fields, values, strict=True)):
        raw.set_slot(tup, index, value)
    tup._task = task
    tup._micros = micros
    tup._lateness, tup._deleted = 0, False
    tup._hold = None
    return tup


def values_of(tup: Tuple) -> list[Any]:
    values = []
    for index in range(len(tup._fields)):
        values.append(raw.get_slot(tup, index))
    return values


def row_of(tup: Tuple) -> tuple[Any, ...]:
    """Returns the values for a built-in step to keep."""
    size = len(tup._fields)
    row = raw.new_row(size)
    for index in range(size):
        raw.set_item(row, index, raw.get_slot(tup, index))
    return raw.untracked(tuple(row))


def fill(tup: Tuple, fields: tuple[str, ...], values: Any, parent: Tuple) -> None:
    """Sets the tuple's values, and copies its task, time and lateness from `parent`."""
    if (type(values) is not tuple and type(values) is not list) or raw.length(values) != len(
        fields
    ):
        values = in_order(values, fields, "outputs")
    for index in range(len(fields)):
        raw.set_slot(tup, index, raw.item(values, index))
    tup._task, tup._micros, tup._lateness = parent._task, parent._micros, parent._lateness
    tup._hold, tup._deleted = None, False


def derive(cls: type[Tuple], values: Any, parent: Tuple, stamp: Any = None) -> Tuple:
    """Makes a tuple with `parent`'s task, time and lateness.

    `stamp`, if given, is the (time, lateness) to use instead.
    """
    tup: Tuple = cls()
    fill(tup, cls._fields, values, parent)
    if stamp is not None:
        tup._micros, tup._lateness = stamp
    return tup


def as_deleted(tup: Tuple) -> Tuple:
    """Returns a copy of a tuple that removes its row from a table."""
    made = derive(type(tup), values_of(tup), tup)
    made._deleted = True
    return made


def is_immutable(value: Any) -> bool:
    """Whether a value can be passed on without a copy. True only for the common scalars."""
    kind = type(value)
    scalar = kind is str or kind is int or kind is float or kind is bool or kind is bytes
    return scalar or value is None or kind is datetime


def _restore(
    origin: Any, values: Any, task: int, micros: int, lateness: int, deleted: bool = False
) -> Tuple:
    """Unpickles a `Tuple`. Stored checkpoints name this, so keep its name and arguments.

    In format 1, `lateness` is True or False.
    """
    tup: Tuple = make_tuple(tuple_type(*origin), values, task, micros)
    tup._lateness, tup._deleted = int(lateness), deleted
    return tup
