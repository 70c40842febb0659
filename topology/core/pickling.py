"""Pickles components and values, even if their classes cannot be imported on a worker."""

import io
import marshal
import pickle
import sys
from collections.abc import Iterable
from functools import partial
from types import CodeType
from typing import Any
from weakref import WeakSet

import cloudpickle
import msgspec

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
            return _mended(obj, super().reducer_override(obj))
        if isinstance(obj, CodeType):
            # cloudpickle drops the file's name, which tracebacks and breakpoints need.
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)


def _mended(cls: type, reduced: Any) -> Any:
    """Corrects cloudpickle's recipe for a class that msgspec has used or made."""
    if reduced is NotImplemented or len(reduced) < 3:
        return reduced
    make, arguments, (attributes, slots), *rest = reduced
    attributes.pop("__msgspec_cache__", None)  # it cannot be pickled
    if issubclass(cls, msgspec.Struct):  # its fields are fixed when the class is made
        arguments = (_struct_maker(cls), *arguments[1:])
        made = {*cls.__struct_fields__, "__slots__", "__match_args__"}
        attributes = {k: v for k, v in attributes.items() if k not in made and "__struct_" not in k}
    return make, arguments, (attributes, slots), *rest


def _struct_maker(cls: Any) -> Any:
    names, config = cls.__struct_fields__, cls.__struct_config__
    inherited = {name for base in cls.__bases__ for name in getattr(base, "__struct_fields__", ())}
    own = [n for n in names if n not in inherited or n in vars(cls).get("__annotations__", ())]
    defaults = dict(zip(reversed(names), reversed(cls.__struct_defaults__), strict=False))
    fields = {}
    for name in own:
        default = defaults.get(name, msgspec.NODEFAULT)
        is_factory = type(default).__name__ == "Factory" and "msgspec" in type(default).__module__
        fields[name] = {"default_factory": default.factory} if is_factory else {"default": default}
    options = {name: getattr(config, name) for name in dir(config) if not name.startswith("_")}
    options["rename"] = dict(zip(names, cls.__struct_encode_fields__, strict=True))
    options["kw_only"] = not set(own) <= set(cls.__match_args__)
    return partial(_make_struct, type(cls), fields, options, "__post_init__" in vars(cls))


def _make_struct(
    meta: Any, fields: Any, options: Any, post_init: bool, name: str, bases: Any, body: Any
) -> Any:
    """Makes a Struct with no methods yet. Checkpoints may name this, so keep its arguments."""
    body |= {field: msgspec.field(**default) for field, default in fields.items()}
    body["__annotations__"] = dict.fromkeys(fields, Any)
    if post_init:  # msgspec keeps the one that it finds now
        body["__post_init__"] = lambda self: made.__post_init__(self)
    made: Any = meta(name, bases, body, **options)
    return made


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
