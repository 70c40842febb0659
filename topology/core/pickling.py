"""Pickles components and values, even if their classes cannot be imported on a worker."""

import io
import marshal
import pickle
import sys
from collections.abc import Iterable
from types import CodeType
from typing import Any
from weakref import WeakSet

import cloudpickle

from .errors import TopologyError

# The classes that are fully defined in this process. When cloudpickle loads a copy of such a class,
# it would overwrite the class's methods and attributes with the copy's, which cuts them off from
# their module's globals. `Unpickler` prevents that.
_complete: WeakSet[type] = WeakSet()

_SCRIPTS = ("__main__", "__mp_main__")  # multiprocessing's children use the second name


def is_importable(cls: type) -> bool:
    """Whether another process can find `cls` by its name."""
    found: Any = sys.modules.get(cls.__module__) if cls.__module__ not in _SCRIPTS else None
    for name in cls.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is cls


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    met: set[type] | None = None  # if not None, each class that is pickled is added to it

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type):
            _complete.add(obj)
            if self.met is not None:
                self.met.add(obj)
        elif isinstance(obj, CodeType):
            # cloudpickle drops the file's name, which tracebacks and breakpoints need.
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name != "_class_setstate":
            return found

        def fill_once(cls: type, state: Any) -> type:
            if cls not in _complete:
                found(cls, state)
                _complete.add(cls)
            return cls

        return fill_once


def dumps(value: object, met: set[type] | None = None) -> bytes:
    file = io.BytesIO()
    pickler = Pickler(file, protocol=5)
    pickler.met = met
    pickler.dump(value)
    return file.getvalue()


def loads(data: bytes) -> Any:
    return Unpickler(io.BytesIO(data)).load()


def ship(what: str, value: object, met: set[type] | None = None) -> bytes:
    """Pickles a component or a grouping, or raises an error that names the unpicklable part."""
    if getattr(script := sys.modules.get(_SCRIPTS[1]), "__name__", None) == _SCRIPTS[1]:
        cloudpickle.register_pickle_by_value(script)
    try:
        return dumps(value, met)
    except Exception as error:
        culprit = _culprit(value, "self", depth=5)
        raise TopologyError(
            f"{what} cannot be pickled because of {culprit}: {error}. Create connections, locks, "
            "files and models in open(), which runs in the task, not in __init__ or a global."
        ) from None


def by_name(classes: Iterable[type]) -> dict[tuple[str, str], bytes]:
    """Pickles each class that a task cannot import, unless another has the same name."""
    named: dict[tuple[str, str], list[type]] = {}
    for cls in classes:
        if cls.__module__ != "builtins" and not is_importable(cls):
            named.setdefault((cls.__module__, cls.__qualname__), []).append(cls)
    for same in named.values():
        same[:] = [cls for cls in same if not any(_remade_as(cls, other) for other in same)]
    return {name: dumps(same[0]) for name, same in named.items() if len(same) == 1}


def _remade_as(cls: type, other: type) -> bool:
    """Whether `@dataclass(slots=True)` made `other` from `cls`, which its methods may refer to."""
    fields = vars(cls).get("__dataclass_fields__")
    shared = fields is not None and fields is vars(other).get("__dataclass_fields__")
    return shared and "__slots__" in vars(other) and "__slots__" not in vars(cls)


def _culprit(value: object, path: str, depth: int) -> str:
    for name, part in _parts(value, path) if depth else ():
        try:
            dumps(part)
        except Exception:
            return _culprit(part, name, depth - 1)
    return path


def _parts(value: Any, path: str) -> Iterable[tuple[str, object]]:
    if isinstance(value, dict):
        yield from ((f"{path}[{key!r}]", part) for key, part in value.items())
    elif isinstance(value, (list, tuple)):
        yield from ((f"{path}[{index}]", part) for index, part in enumerate(value))
    elif hasattr(value, "__code__"):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        used = {name: cell.cell_contents for name, cell in cells}
        used |= {n: value.__globals__[n] for n in value.__code__.co_names if n in value.__globals__}
        yield from ((f"{name} (used by {path})", part) for name, part in used.items())
    else:
        attributes = getattr(value, "__dict__", {}).items()
        yield from ((f"{path}.{name}", part) for name, part in attributes if name[:2] != "__")
        if not isinstance(value, type):
            yield type(value).__name__, type(value)
