"""Pickles state, positions and tokens so that a later version of the user's code can load them.

A user's class is saved by its name, so that its instances come back with the new code's
methods. Only what has no name in the program, such as a lambda, is saved with its code.

Each pickle names the fields of a record's class once, before its first instance. If the class still
has those fields, the pickle loads at full speed. Otherwise it is loaded again by pickle's Python
version, whose steps can be overridden to match each record's values to its fields by name.

Checkpoints name `named_class`, `saved_fields`, `saved_code` and `saved_pages`, so these must keep
their names and arguments.
"""

import copy
import importlib.util
import io
import marshal
import pickle
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache, partial
from types import CodeType
from typing import IO, Any, ClassVar

import msgspec

from rainband.topology.components.containers.long_list import LongList
from rainband.topology.core import pickling

from .records import ConstructedLayout, FilledLayout, Layout, layout_of

Name = tuple[str, str]  # of a class: its module, and its name there
Shelve = Callable[[LongList], list[int]]  # stores a list's pages apart, and returns their numbers
Unshelve = Callable[[list[int], list[int]], LongList]  # takes the pages' numbers and sizes

_SCALARS = {str, int, float, bool, bytes, type(None)}
_PYTHON = "{}.{}".format(*sys.version_info)
_STEPS: dict[int, Callable[[Any], None]] = pickle._Unpickler.dispatch  # by opcode
# The function that msgspec pickles a Struct with, if that has keyword-only fields.
_REBUILD_STRUCT = msgspec.defstruct("Keywords", ["a"], kw_only=True)(a=0).__reduce__()[0]
_layout_of = lru_cache(maxsize=256)(layout_of)


def named_class(module: str, name: str) -> type:
    raise pickle.UnpicklingError(f"only a task can find the class {name} of {module}")


def saved_fields(cls: type, kind: str, names: tuple[str, ...]) -> type:
    return cls


def saved_pages(numbers: list[int], sizes: list[int]) -> LongList:
    raise pickle.UnpicklingError("the pages of a list can be found only with its key")


def saved_code(python: str, magic: bytes, code: bytes) -> Any:
    if magic != importlib.util.MAGIC_NUMBER:
        raise pickle.UnpicklingError(
            f"it holds the code of a function, as Python {python} compiled it. Resume with that "
            "Python, and put plain data or an importable function in its place"
        )
    return marshal.loads(code)


class Pickles:
    """`classes` is `Program.classes`. `home` is the module of the task's component."""

    def __init__(self, classes: Mapping[Name, bytes], home: str) -> None:
        self._classes = classes
        self._home = home
        # A nested class that reaches a task by value keeps only the last part of its name.
        short = {name: (name[0], name[1].rpartition(".")[2]) for name in classes}
        counts = Counter(short.values())
        self._by_short_name = {last: name for name, last in short.items() if counts[last] == 1}
        self._loaded: dict[Name, Any] = {}

    def dumps(self, values: Iterable[Any]) -> bytes:
        """Pickles each value on its own, and joins the results."""
        file = io.BytesIO()
        for value in values:
            self.dump(value, file)
        return file.getvalue()

    def dump(self, value: Any, file: Any, shelve: Shelve | None = None) -> set[type]:
        """Pickles a value to a file. Returns the classes that the pickle names."""
        pickler = _Pickler(file, protocol=5)
        pickler.name_of, pickler.described, pickler.shelve = self._name_of, set(), shelve
        # Pickle's memo of the objects seen is most of the work, and scalars need none.
        pickler.fast = type(value) is list and _SCALARS.issuperset(map(type, value))
        pickler.dump(value)
        return pickler.described

    def loads(self, data: bytes) -> list[Any]:
        return list(self.load_all(io.BytesIO(data), len(data)))

    def load_all(self, file: IO[bytes], end: int) -> Iterator[Any]:
        while file.tell() < end:
            yield self.load(file)

    def is_current(self, data: bytes) -> bool:
        """Whether a pickle loads, and its records' classes have the fields that they had."""
        unpickler = self._unpickler(io.BytesIO(data), None)
        try:
            unpickler.load()
        except Exception:
            return False
        return not unpickler.met_a_change()

    def load(self, file: IO[bytes], unshelve: Unshelve | None = None) -> Any:
        start, unpickler = file.tell(), self._unpickler(file, unshelve)
        try:
            value = unpickler.load()
            if not unpickler.met_a_change():
                return value
        except Exception:
            if not unpickler.met_a_change():
                raise
        file.seek(start)
        return _FittingUnpickler(file, unpickler).load()

    def _unpickler(self, file: IO[bytes], unshelve: Unshelve | None) -> "_Unpickler":
        unpickler = _Unpickler(file)
        unpickler.find, unpickler.namesake, unpickler.layouts = self._find, self._namesake, {}
        unpickler.unshelve = unshelve
        return unpickler

    def _name_of(self, cls: type) -> Name | None:
        """Returns the name that a class has in the program, if a task cannot import it."""
        name = cls.__module__, cls.__qualname__
        if name in self._classes:
            return name
        found = self._by_short_name.get(name)
        return found if found and not pickling.is_importable(cls) else None

    def _namesake(self, module: str, name: str) -> Any:
        """Returns the program's class for one that format 1 saved with its code, or None."""
        found = self._by_short_name.get((module, name))
        return found and self._find(*found)

    def _find(self, module: str, name: str) -> Any:
        """Finds a user's class. A script's module is `__main__` or its name, by how it is run."""
        namesakes = [key for key in self._classes if key[1] == name]
        if (module, name) in namesakes or len(namesakes) == 1:
            key = (module, name) if (module, name) in namesakes else namesakes[0]
            if key not in self._loaded:
                self._loaded[key] = pickling.loads(self._classes[key])
            return self._loaded[key]
        for place in (module, self._home):
            found: Any = sys.modules.get(place) if place != "__main__" else None
            for part in name.split("."):
                found = getattr(found, part, None)
            if found is not None:
                return found
        raise pickle.UnpicklingError(
            f"it needs {name} of {module}, which the new code neither has nor uses. Keep a class "
            "of that name, and mention it in the component"
        )


def _moved_class(module: str, name: str) -> type | None:
    """Finds a class of Rainband's own whose module has moved since a checkpoint named it.

    The name is enough, because no two classes in the package share one.
    """
    package = "rainband.topology."
    for place, loaded in sys.modules.copy().items() if module.startswith(package) else ():
        if place.startswith(package) and isinstance(found := getattr(loaded, name, None), type):
            return found
    return None


class _Pickler(pickling.Pickler):
    name_of: Callable[[type], Name | None]
    described: set[type]
    shelve: Shelve | None

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is datetime:  # cloudpickle would first search two tables for it, in Python
            return obj.__reduce_ex__(5)
        if isinstance(obj, type):
            if obj not in self.described:
                self.described.add(obj)  # so that the argument below is saved as any class is
                if layout := _layout_of(obj):
                    return saved_fields, (obj, layout.kind, layout.names)
            if name := self.name_of(obj):
                return named_class, name
        if type(obj) is LongList and self.shelve:
            return saved_pages, (self.shelve(obj), obj._sizes())
        if isinstance(obj, CodeType):
            return saved_code, (_PYTHON, importlib.util.MAGIC_NUMBER, marshal.dumps(obj))
        return super().reducer_override(obj) if callable(obj) else NotImplemented


class _Unpickler(pickling.Unpickler):
    find: Callable[[str, str], Any]
    namesake: Callable[[str, str], Any]
    layouts: dict[type, Layout]  # of the records' classes that the pickle has named
    unshelve: Unshelve | None

    def find_class(self, module: str, name: str) -> Any:
        try:
            found = super().find_class(module, name)
        except (ImportError, AttributeError):
            found = _moved_class(module, name) or self.find(module, name)
        # These functions end up in the memo. If they referred to `self`, the cycle would keep all
        # that was loaded alive until the garbage collector next ran.
        find, layouts = self.find, self.layouts
        if found is named_class:
            return lambda module, name: _note_layout(layouts, find(module, name))
        if name == "_make_skeleton_class":  # cloudpickle's first step in loading a class's code
            return partial(_namesake_or_skeleton, layouts, self.namesake, found)
        if found is saved_pages and self.unshelve:
            return self.unshelve
        if found is saved_fields:
            return partial(_note_saved_fields, layouts)
        return _note_layout(layouts, found)

    def met_a_change(self) -> bool:
        """Whether some record's class has, or may have, other fields than it was saved with."""
        return bool(self.layouts) and not all(one.is_unchanged for one in self.layouts.values())


def _note_layout(layouts: dict[type, Layout], found: Any) -> Any:
    if isinstance(found, type) and found not in layouts and (layout := _layout_of(found)):
        layouts[found] = copy.copy(layout)  # it will note the fields that this pickle has
    return found


def _namesake_or_skeleton(
    layouts: dict[type, Layout], namesake: Callable[[str, str], Any], make: Any, *arguments: Any
) -> Any:
    _, name, _, namespace, *_ = arguments
    found = namesake(namespace.get("__module__"), name)
    return make(*arguments) if found is None else _note_layout(layouts, found)


def _note_saved_fields(
    layouts: dict[type, Layout], cls: type, kind: str, names: tuple[str, ...]
) -> type:
    if cls in layouts:
        layouts[cls].was_saved_as(kind, names)
    return cls


class _FittingUnpickler(pickle._Unpickler):
    """Gives each record its new fields as it is built, before a set or a dict can hash it."""

    stack: list[Any]

    def __init__(self, file: IO[bytes], finder: _Unpickler) -> None:
        super().__init__(file)
        self._finder, self._layouts = finder, finder.layouts
        self._empty: dict[int, tuple[FilledLayout, Any]] = {}  # records that await their state

    def find_class(self, module: str, name: str) -> Any:
        return self._finder.find_class(module, name)

    def load(self) -> Any:
        value = super().load()
        for layout, record in self._empty.values():  # pickle saves no state that is empty
            layout.fill(record, None)
        return value

    def _changed(self, cls: Any) -> Layout | None:
        layout = self._layouts.get(cls) if isinstance(cls, type) else None
        return None if layout is None or layout.is_unchanged else layout

    def _new(self) -> None:
        arguments, cls = self.stack.pop(), self.stack.pop()
        layout = self._changed(cls)
        if isinstance(layout, ConstructedLayout):
            return self.stack.append(layout.create(layout.by_name(arguments)))
        self.stack.append(record := cls.__new__(cls, *arguments))
        if isinstance(layout, FilledLayout):
            self._empty[id(record)] = layout, record

    def _call(self) -> None:
        arguments, function = self.stack.pop(), self.stack.pop()
        by_keyword = function is _REBUILD_STRUCT
        layout = self._changed(arguments[0] if by_keyword else function)
        if isinstance(layout, ConstructedLayout):
            values = arguments[1] if by_keyword else layout.by_name(arguments)
            return self.stack.append(layout.create(values))
        self.stack.append(function(*arguments))

    def _set_state(self) -> None:
        if (waiting := self._empty.pop(id(self.stack[-2]), None)) is None:
            return _STEPS[pickle.BUILD[0]](self)
        layout, record = waiting
        layout.fill(record, self.stack.pop())

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = _STEPS | {
        pickle.NEWOBJ[0]: _new,
        pickle.REDUCE[0]: _call,
        pickle.BUILD[0]: _set_state,
    }
