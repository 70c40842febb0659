"""Fits the saved values of a record to the fields that its class has now.

A record is an instance of a dataclass, an attrs class, a pydantic model, a NamedTuple or a msgspec
Struct. Neither attrs nor pydantic is imported here.
"""

import copyreg
import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pickle import UnpicklingError
from typing import Any, ClassVar

import msgspec

Default = Callable[[Any], Any]  # makes a field's default for the instance that it is given

_HOOKS = (
    "__reduce__", "__reduce_ex__", "__getstate__", "__setstate__",
    "__getnewargs__", "__getnewargs_ex__",
)  # fmt: skip
_LIBRARIES = {"builtins", "collections", "dataclasses", "attr", "pydantic", "msgspec"}
_HASH = "_attrs_cached_hash"
_PRIVATE = "__pydantic_private__"


class Layout:
    """The fields of a record's class, in the order in which it pickles them."""

    kind: ClassVar[str]  # checkpoints hold this text

    def __init__(self, cls: Any, names: Sequence[str]) -> None:
        self.cls = cls
        self.names = tuple(names)
        self._saved_names: tuple[str, ...] | None = None  # format 1 does not have them

    def was_saved_as(self, kind: str, names: tuple[str, ...]) -> None:
        if kind != self.kind:
            raise UnpicklingError(
                f"{self.cls.__qualname__} was a {kind}, and is now a {self.kind}. Change it back, "
                "and give the new class another name"
            )
        self._saved_names = names

    @property
    def is_unchanged(self) -> bool:
        return self._saved_names == self.names

    def by_name(self, values: Sequence[Any]) -> dict[str, Any]:
        """Names values that were pickled by position. Without saved names, new fields are last."""
        names = self.names if self._saved_names is None else self._saved_names
        if len(values) > len(names):
            raise UnpicklingError(
                f"{self.cls.__qualname__} had {len(values)} fields, and now has {len(names)}. This "
                "checkpoint does not have their names, so resume once with the old fields first"
            )
        return dict(zip(names, values, strict=False))

    def _no_default(self, name: str) -> UnpicklingError:
        return UnpicklingError(
            f"{self.cls.__qualname__} has the new field {name!r}, which has no default. Give it a "
            "default, which the saved values will get"
        )


class ConstructedLayout(Layout):
    """A record that gets its values as it is created."""

    def create(self, values: Mapping[str, Any]) -> Any:
        raise NotImplementedError


class TupleLayout(ConstructedLayout):
    kind = "NamedTuple"

    def create(self, values: Mapping[str, Any]) -> Any:
        values = {**self.cls._field_defaults, **values}
        for name in self.names:
            if name not in values:
                raise self._no_default(name)
        return self.cls.__new__(self.cls, *[values[name] for name in self.names])


class StructLayout(ConstructedLayout):
    kind = "msgspec Struct"

    def create(self, values: Mapping[str, Any]) -> Any:
        defaults = dict(zip(self.names[::-1], self.cls.__struct_defaults__[::-1], strict=False))
        for name in self.names:
            if name not in values and defaults.get(name, msgspec.NODEFAULT) is msgspec.NODEFAULT:
                raise self._no_default(name)
        return self.cls(**{name: values[name] for name in self.names if name in values})


class FilledLayout(Layout):
    """A record that is created empty, and then gets its values as pickle's state.

    `unset` names the fields that `__init__` does not take, and that an instance may therefore lack.
    """

    def __init__(self, cls: Any, defaults: Mapping[str, Default | None], unset: set[str]) -> None:
        super().__init__(cls, list(defaults))
        self._defaults, self._unset = defaults, unset

    def fill(self, record: Any, state: Any) -> None:
        """Gives `record` its saved values, and then a default for each new field."""
        self._restore(record, state)
        for name, default in self._defaults.items():
            if name in (self._saved_names or ()) or self._has(record, name):
                continue
            if default is not None:
                self._set(record, name, default(record))
            elif self._saved_names is not None or name not in self._unset:
                raise self._no_default(name)

    def _restore(self, record: Any, state: Any) -> None:
        raise NotImplementedError

    def _has(self, record: Any, name: str) -> bool:
        raise NotImplementedError

    def _set(self, record: Any, name: str, value: Any) -> None:
        raise NotImplementedError


class AttributeLayout(FilledLayout):
    kind = "dataclass or attrs class"

    def __init__(self, cls: Any, defaults: Mapping[str, Default | None], unset: set[str]) -> None:
        super().__init__(cls, defaults, unset)
        members = {name: value for base in cls.__mro__[::-1] for name, value in vars(base).items()}
        self._slots = {name for name, value in members.items() if inspect.ismemberdescriptor(value)}
        self._caches_hash = any(_HASH in vars(base).get("__slots__", ()) for base in cls.__mro__)
        self._descriptors = {name for name in defaults if hasattr(members.get(name), "__get__")}

    def _restore(self, record: Any, state: Any) -> None:
        if isinstance(state, list):  # from a frozen dataclass with slots
            state = self.by_name(state)
        elif isinstance(state, tuple):  # the instance's dict, and its slots
            state = {**(state[0] or {}), **state[1]}
        if self._caches_hash:
            object.__setattr__(record, _HASH, None)
        for name, value in (state or {}).items():
            if name in self._slots:
                object.__setattr__(record, name, value)
            elif hasattr(record, "__dict__"):
                vars(record)[name] = value

    def _has(self, record: Any, name: str) -> bool:
        return hasattr(record, name) if name in self._descriptors else name in vars(record)

    def _set(self, record: Any, name: str, value: Any) -> None:
        object.__setattr__(record, name, value)


class ModelLayout(FilledLayout):
    """A pydantic model. Its private attributes count as fields, if they have a default."""

    kind = "pydantic model"

    def fill(self, record: Any, state: Any) -> None:
        super().fill(record, state)
        values = vars(record)
        for name in self.names:  # pydantic shows and dumps the fields in this dict's order
            if name in values:
                values[name] = values.pop(name)

    def _restore(self, record: Any, state: Any) -> None:
        record.__setstate__(state)
        if self.cls.__private_attributes__ and getattr(record, _PRIVATE, None) is None:
            object.__setattr__(record, _PRIVATE, {})
        extra = getattr(record, "__pydantic_extra__", None) or {}
        for name in extra.keys() & self.names:  # an extra value that has become a field
            vars(record)[name] = extra.pop(name)

    def _has(self, record: Any, name: str) -> bool:
        return name in self._values(record, name)

    def _set(self, record: Any, name: str, value: Any) -> None:
        self._values(record, name)[name] = value

    def _values(self, record: Any, name: str) -> Any:
        private = name in self.cls.__private_attributes__
        return getattr(record, _PRIVATE) if private else vars(record)


def layout_of(cls: Any) -> Layout | None:
    """Returns the layout of a record's class. A class that pickles in its own way has none."""
    layout: Layout
    if issubclass(cls, msgspec.Struct):
        layout = StructLayout(cls, getattr(cls, "__struct_fields__", ()))
    elif issubclass(cls, tuple) and hasattr(cls, "_field_defaults"):
        layout = TupleLayout(cls, cls._fields)
    elif hasattr(cls, "__dataclass_fields__"):
        fields, infos = dataclasses.fields(cls), getattr(cls, "__pydantic_fields__", {})
        defaults = {
            f.name: _pydantic_default(infos[f.name]) if f.name in infos else _dataclass_default(f)
            for f in fields
        }
        layout = AttributeLayout(cls, defaults, {f.name for f in fields if not f.init})
    elif (attributes := getattr(cls, "__attrs_attrs__", None)) is not None:
        defaults = {a.name: _attrs_default(a) for a in attributes}
        layout = AttributeLayout(cls, defaults, {a.name for a in attributes if not a.init})
    elif hasattr(cls, "__pydantic_decorators__") and hasattr(cls, "__private_attributes__"):
        defaults = {name: _pydantic_default(info) for name, info in cls.model_fields.items()}
        for name, info in cls.__private_attributes__.items():
            if info.default_factory or repr(info.default) != "PydanticUndefined":
                defaults[name] = _pydantic_default(info)
        layout = ModelLayout(cls, defaults, set())
    else:
        return None
    return None if _pickles_itself(cls) else layout


def _pickles_itself(cls: type) -> bool:
    for hook in filter(None, (getattr(cls, name, None) for name in _HOOKS)):
        owner = getattr(hook, "__objclass__", hook)  # a method written in C has only its class
        if str(getattr(owner, "__module__", "")).partition(".")[0] not in _LIBRARIES:
            return True
    return issubclass(cls, BaseException) or cls in copyreg.dispatch_table


def _dataclass_default(field: dataclasses.Field[Any]) -> Default | None:
    missing = type(dataclasses.MISSING)  # a class that was pickled by value has a copy of MISSING
    factory: Any = field.default_factory
    if not isinstance(factory, missing):
        return lambda record: factory()
    return None if isinstance(field.default, missing) else lambda record: field.default


def _attrs_default(attribute: Any) -> Default | None:
    given, converter = attribute.default, attribute.converter

    def default(record: Any) -> Any:
        value = given
        if type(given).__name__ == "Factory":
            value = given.factory(record) if given.takes_self else given.factory()
        if hasattr(converter, "takes_field"):  # an attrs.Converter
            more = [record] * converter.takes_self + [attribute] * converter.takes_field
            return converter.converter(value, *more)
        return converter(value) if converter else value

    return None if type(given).__name__ == "_Nothing" else default


def _pydantic_default(info: Any) -> Default | None:
    if hasattr(info, "is_required") and info.is_required():
        return None
    accepted = inspect.signature(info.get_default).parameters  # they vary with pydantic's version
    get = info.get_default
    if "call_default_factory" in accepted:
        get = partial(get, call_default_factory=True)
    if "validated_data" in accepted:
        return lambda record: get(validated_data=getattr(record, "__dict__", {}))
    return lambda record: get()
