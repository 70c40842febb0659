"""`TableFields`, by which a component declares that one of its streams is a table."""

from collections.abc import Sequence
from typing import Any, Self

from ..core import checks
from ..core.errors import TopologyError
from ..core.graph import TableShape

# The further streams of a spout that reads a table. Each tuple has the table's fields, and then
# `CHANGE`, which holds (op, version, unchanged fields, old key).
CHANGES, TRUNCATES = "changes", "truncates"
CHANGE = "(change)"


class TableFields(tuple[str, ...]):
    """The fields of a stream that is a table. Give it as a bolt's `outputs`, or as one of them.

    Each emit on the stream then replaces the row of its key, and `emit_delete` removes that row.
    All the changes of one key must leave from the same task.

    As a spout's `outputs`, it has `Topology.spout` add a step `NAME/table`, which keeps the rows,
    and return that step's table. The spout sends its changes with `emit_change`.

    Args:
        fields: the names of the fields, or a record class.
        key: the field or fields that identify a row. With none, the table has one row.
        deletes: whether rows are ever deleted. A sink that only appends refuses such a table.
        retracts: whether each row is deleted, with all its values, before it is replaced. A bolt
            that reads such a table may group it by any field.
    """

    shape: TableShape

    def __new__(
        cls,
        fields: Sequence[str] | type,
        key: str | Sequence[str],
        deletes: bool = True,
        retracts: bool = False,
    ) -> Self:
        self = super().__new__(cls, checks.fields("A table's fields", fields))
        if not isinstance(key, (str, list, tuple)):
            raise TopologyError(f"A table's key must be a field or a list of fields, not {key!r}.")
        names = (key,) if isinstance(key, str) else tuple(key)
        for name in names:
            if name not in self:
                hint = checks.choices(name, self)
                raise TopologyError(f"The key {name!r} is no field of the table. {hint}")
        self.shape = TableShape(tuple(dict.fromkeys(names)), deletes or retracts, retracts)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return TableFields, (tuple(self), *self.shape)
