"""Finds what a column's name means in a query."""

from collections.abc import Sequence
from typing import NamedTuple

from rainband.topology.core import checks

from ..syntax import Node, Refused, is_named
from .terms import Term


class Entry(NamedTuple):
    """A column in scope. One that `is_covered` by USING needs its table's name."""

    table: str | None
    name: str
    term: Term
    is_covered: bool = False


class Scope:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries

    def find(self, name: Node, table: Node | None = None) -> Entry | None:
        found = [entry for entry in self.starred(table) if is_named(name, entry.name)]
        found = [entry for entry in found if entry.name == name.name] or found
        if len(found) > 1:
            spelled = " or ".join(".".join(filter(None, entry[:2])) for entry in found[:2])
            raise Refused(name, f"{name.name!r} may mean {spelled}. Say which, or rename one.")
        return found[0] if found else None

    def starred(self, table: Node | None = None) -> list[Entry]:
        """Returns the columns of `*`, or of `table.*`."""
        if table is None:
            return [entry for entry in self.entries if not entry.is_covered]
        return [e for e in self.entries if e.table is not None and is_named(table, e.table)]

    def missing(self, name: Node, table: Node | None = None) -> Refused:
        if table is not None and not self.starred(table):
            tables = dict.fromkeys(entry.table for entry in self.entries if entry.table)
            hint = checks.choices(table.name, tables)
            return Refused(table, f"FROM has no table {table.name!r}. {hint}")
        names = dict.fromkeys(entry.name for entry in self.starred(table))
        owner = "The input" if table is None else repr(table.name)
        cure = " For text, use single quotes." if name.args.get("quoted") else ""
        hint = checks.choices(name.name, names)
        return Refused(name, f"{owner} has no column {name.name!r}. {hint}{cure}")
