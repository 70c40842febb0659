"""`Debezium`, which a user gives as a `KafkaSpout`'s `format`."""

from collections.abc import Mapping
from typing import Literal

from rainband.topology.core.errors import TopologyError

from ..avro.format import Avro
from .logical_types import named_converter


class Debezium:
    """Debezium's change events, as the `format` of a `KafkaSpout` that has `fields` and a `key`.

    The spout's stream is then a `Table` of the database's rows.

    Args:
        inner: "json", with or without the schema in each record, or an `Avro`.
        logical_types: for JSON that has no schema, Debezium's type for each column whose value
            does not show it, such as `{"at": "MicroTimestamp", "price": "Decimal(2)"}`.
        placeholder: the connector's `unavailable.value.placeholder`, which stands for a large
            value that an update did not change.
    """

    def __init__(
        self,
        inner: Literal["json"] | Avro = "json",
        *,
        logical_types: Mapping[str, str] | None = None,
        placeholder: str = "__debezium_unavailable_value",
    ) -> None:
        if not isinstance(inner, Avro) and inner != "json":
            raise TopologyError(f"inner must be 'json' or an Avro(registry_url), not {inner!r}.")
        if isinstance(inner, Avro) and inner._schema is not None:
            raise TopologyError("Debezium reads each event by its own schema. Leave schema out.")
        if not isinstance(logical_types or {}, Mapping):
            raise TopologyError("logical_types must be a dict, like {'at': 'MicroTimestamp'}.")
        if not isinstance(placeholder, str) or not placeholder:
            raise TopologyError(f"placeholder must be text, not {placeholder!r}.")
        self._inner, self._placeholder = inner, placeholder
        self._logical_types = dict(logical_types or {})
        for name in self._logical_types.values():
            named_converter(name)

    def __repr__(self) -> str:
        return f"Debezium({self._inner!r})"
