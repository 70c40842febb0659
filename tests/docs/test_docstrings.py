"""Every public name is documented, and the examples in the docstrings are run."""

import doctest
import inspect
from typing import Self

import griffe
import pytest
import surface

from rainband.topology import Stream, Table, streams

# Python's own protocols need no explanation, and users never call these with arguments.
UNDOCUMENTED = {"__enter__", "__iter__", "__len__", "__next__", "__init__"}


class Documented(surface.Names):
    """Walks the public surface as `surface.txt` lists it, and keeps the classes and functions."""

    def __init__(self):
        super().__init__()
        self.found = {}

    def cls(self, cls, built):
        self.found[cls.path] = cls, cls.all_members.get("__init__") if built else None
        return super().cls(cls, built)

    def function(self, function):
        if function.name not in UNDOCUMENTED and function.path.startswith("rainband."):
            self.found[function.path] = function, function
        return super().function(function)


def test_each_public_class_function_and_argument_has_a_docstring():
    names = Documented()
    list(names.lines())
    lacking = []
    for path, (member, signature) in names.found.items():
        if member.docstring is None:
            lacking.append(path)
            continue
        sections = member.docstring.parse("google", warnings=False)
        listed = (s.value for s in sections if s.kind is griffe.DocstringSectionKind.parameters)
        described = {argument.name.lstrip("*") for arguments in listed for argument in arguments}
        wanted = {p.name for p in signature.parameters} - {"self"} if signature else set()
        lacking += [f"{path}({name})" for name in sorted(wanted - described)]
    assert len(names.found) > 150 and not lacking


def fluent_steps():
    """The methods that add a step, which are those that return a stream or its windows."""
    for cls in Table, streams.Windowed, streams.Framed:
        for name, method in inspect.getmembers(cls, inspect.isfunction):
            returned = method.__annotations__.get("return")
            if name[0] != "_" and returned in (
                Stream,
                Self,
                "Stream",
                "Table",
                "Windowed",
                "Framed",
            ):
                yield pytest.param(method, id=f"{cls.__name__}.{name}")


@pytest.mark.parametrize("method", list(fluent_steps()))
def test_each_fluent_step_has_an_example_that_runs(method):
    names = {}
    for example in doctest.DocTestParser().get_examples(streams.__doc__):
        exec(example.source, names)
    (examples,) = doctest.DocTestFinder().find(method, globs=names)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed
