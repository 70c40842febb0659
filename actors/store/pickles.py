"""Pickles state, positions and tokens so that a later version of the user's code can load them.

A user's class is saved by its name, so that its instances come back with the new code's
methods. Only what has no name in the program, such as a lambda, is saved with its code.
Checkpoints name `named_class` and `saved_code`, so these must keep their names and arguments.
"""

import importlib.util
import io
import marshal
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping
from types import CodeType
from typing import Any

from rainband.topology.core import pickling

_SCALARS = {str, int, float, bool, bytes, type(None)}
_PYTHON = "{}.{}".format(*sys.version_info)


def named_class(module: str, name: str) -> type:
    raise pickle.UnpicklingError(f"only a task can find the class {name} of {module}")


def saved_code(python: str, magic: bytes, code: bytes) -> Any:
    if magic != importlib.util.MAGIC_NUMBER:
        raise pickle.UnpicklingError(
            f"it holds the code of a function, as Python {python} compiled it. Resume with that "
            "Python, and put plain data or an importable function in its place"
        )
    return marshal.loads(code)


class Pickles:
    """`classes` is `Program.classes`. `home` is the module of the task's component."""

    def __init__(self, classes: Mapping[tuple[str, str], bytes], home: str) -> None:
        self._classes = classes
        self._home = home

    def dumps(self, values: Iterable[Any]) -> bytes:
        """Pickles each value on its own, and joins the results."""
        file = io.BytesIO()
        for value in values:
            pickler = _Pickler(file, protocol=5)
            pickler.classes = self._classes
            # Pickle's memo of the objects seen is most of the work, and scalars need none.
            pickler.fast = type(value) is list and _SCALARS.issuperset(map(type, value))
            pickler.dump(value)
        return file.getvalue()

    def loads(self, data: bytes) -> list[Any]:
        file, values = io.BytesIO(data), []
        while file.tell() < len(data):
            unpickler = _Unpickler(file)
            unpickler.find = self._find
            values.append(unpickler.load())
        return values

    def _find(self, module: str, name: str) -> Any:
        """Finds a user's class. A script's module is `__main__` or its name, by how it is run."""
        namesakes = [key for key in self._classes if key[1] == name]
        if (module, name) in namesakes or len(namesakes) == 1:
            key = (module, name) if (module, name) in namesakes else namesakes[0]
            return pickling.loads(self._classes[key])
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
    classes: Mapping[tuple[str, str], bytes]

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, type) and (obj.__module__, obj.__qualname__) in self.classes:
            return named_class, (obj.__module__, obj.__qualname__)
        if isinstance(obj, CodeType):
            return saved_code, (_PYTHON, importlib.util.MAGIC_NUMBER, marshal.dumps(obj))
        return super().reducer_override(obj) if callable(obj) else NotImplemented


class _Unpickler(pickling.Unpickler):
    find: Callable[[str, str], Any]

    def find_class(self, module: str, name: str) -> Any:
        try:
            found = super().find_class(module, name)
        except (ImportError, AttributeError):
            return _moved_class(module, name) or self.find(module, name)
        return self.find if found is named_class else found
