"""Loads saved values without the user's code: a stand-in replaces each of their classes."""

import builtins
import pickle
from functools import partial
from typing import IO, Any, Self

from .pickles import Pickles, Unshelve

# The packages whose objects are loaded as they are, since they are data and loading has no effect.
_DATA = {
    *("rainband", "numpy", "pandas", "dateutil", "sortedcontainers"),
    *("array", "collections", "copyreg", "datetime", "decimal", "fractions", "ipaddress"),
    *("pathlib", "re", "uuid", "zoneinfo"),
}


class StandIn:
    """Keeps whatever a pickle gives it. `names` are its class's fields, if the pickle has them."""

    names: tuple[str, ...] = ()
    arguments: tuple[Any, ...]
    state: Any
    items: Any

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        made = super().__new__(cls)
        made.arguments, made.state, made.items = arguments, keywords or None, None
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def extend(self, items: list[Any]) -> None:
        self.items = [*(self.items or ()), *items]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items = self.items or {}
        self.items[key] = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StandIn) and self.contents() == other.contents()

    def __hash__(self) -> int:
        return hash(type(self).__name__)

    def contents(self) -> Any:
        """Returns its fields by name where it can, or else what it was made from."""
        state = self.state
        if type(state) is tuple and len(state) == 2 and isinstance(state[1], dict):
            state = {**(state[0] or {}), **state[1]}  # its dict and its slots
        if self.items is not None:
            return self.items
        if isinstance(state, dict):
            return state.get("__dict__", state)  # a pydantic model's fields are in there
        values = self.arguments if state is None else state
        if isinstance(values, list | tuple) and len(values) == len(self.names):
            return dict(zip(self.names, values, strict=True))
        return values[0] if state is None and len(values) == 1 else values


def _class(name: str) -> type[StandIn]:
    return type(name, (StandIn,), {})


def _with_fields(cls: Any, kind: str, names: tuple[str, ...]) -> Any:
    if issubclass(cls, StandIn):
        cls.names = names
    return cls


def _member(owner: Any, name: str) -> Any:
    return name if isinstance(owner, type) and issubclass(owner, StandIn) else getattr(owner, name)


_REPLACED: dict[str, Any] = {
    "named_class": lambda module, name: _class(name),
    "saved_fields": _with_fields,
    "saved_code": lambda *_: "code",
    "_make_skeleton_class": lambda _, name, *rest: _class(name),
    "_make_skeleton_enum": lambda _, name, *rest: _class(name),
    "_rebuild": lambda cls, fields: cls(**fields),  # msgspec's, for keyword-only fields
    "getattr": _member,
}


class _Unpickler(pickle.Unpickler):
    unshelve: Unshelve | None

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if name == "saved_pages" and self.unshelve:
            return self.unshelve
        if name in _REPLACED and package in ("rainband", "cloudpickle", "msgspec", "builtins"):
            return partial(_REPLACED[name])
        is_type = module == "builtins" and isinstance(getattr(builtins, name, None), type)
        if is_type or package in _DATA:
            try:
                return super().find_class(module, name)
            except (ImportError, AttributeError):
                pass
        return _class(name)


class StandInPickles(Pickles):
    def __init__(self) -> None:
        super().__init__({}, "")

    def load(self, file: IO[bytes], unshelve: Unshelve | None = None) -> Any:
        unpickler = _Unpickler(file)
        unpickler.unshelve = unshelve
        return unpickler.load()
