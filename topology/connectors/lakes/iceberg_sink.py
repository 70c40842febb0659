"""The sink for Iceberg tables."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require
from rainband.topology.core.times import Duration

from ..common.urls import is_url
from .writing.base import ROLL_AFTER, ROLL_BYTES, LakeSink, Schema

_SQLITE = "sqlite:///"


class IcebergSink(LakeSink):
    """Appends to an Iceberg table, which it creates if need be.

    Rows wait in a hidden folder of the table, `_rainband`, until there are enough for a commit.

    Guarantee: exactly once under checkpoints, by a property that is set in the table's own commit,
    and otherwise at least once, as long as the hidden folder is left alone.

    Args:
        catalog: a pyiceberg `Catalog`, the name of one in pyiceberg's configuration, or a dict of
            a catalog's properties, with its name under "name".
        table: the table's name, such as "shop.orders".
        partition_by: the partition columns of a new table.
        roll_bytes: about how large a file is, if its rows come within `roll_after`.
        roll_after: how long a row may wait for a commit.
        schema: types for new columns, as `{field: type}`, a record class or a `pyarrow.Schema`.
            Other fields have the stream's types, or those of their first values.
        shared: whether every node sees a local catalog or warehouse. If not, tasks run on the
            driver's node.
        connect_timeout: how long to wait for a catalog that has not yet answered in this run.
    """

    def __init__(
        self,
        catalog: Any,
        table: str,
        *,
        partition_by: str | Sequence[str] = (),
        roll_bytes: int = ROLL_BYTES,
        roll_after: Duration = ROLL_AFTER,
        schema: Schema = None,
        shared: bool = False,
        connect_timeout: Duration = 10,
    ) -> None:
        require("pyiceberg", "iceberg", "IcebergSink")
        require("pyarrow", "iceberg", "IcebergSink")
        super().__init__(partition_by, schema, roll_bytes, roll_after, connect_timeout)
        name = ".".join(table) if isinstance(table, tuple) else table
        if not isinstance(name, str) or "." not in name or not all(name.split(".")):
            raise TopologyError(
                f"table must have a namespace and a name, like 'shop.orders', not {table!r}."
            )
        self._table, self._catalog = name, _described(catalog)
        properties = self._catalog[1]
        if (uri := properties.get("uri", "")).startswith(_SQLITE):
            properties["uri"] = _SQLITE + os.path.abspath(uri.removeprefix(_SQLITE))
        warehouse = properties.get("warehouse", "")
        # A REST catalog's warehouse is a name, and not a path.
        if warehouse and not is_url(warehouse) and uri.startswith(_SQLITE):
            properties["warehouse"] = warehouse = os.path.abspath(warehouse)
        is_local = uri.startswith(_SQLITE) or warehouse.startswith(("file:", "/"))
        self.on_driver_node: bool = is_local and not shared

    def _destination(self, former: str | None) -> Any:
        from .writing.iceberg_table import IcebergTable

        partition_by = () if former else self._partition_by
        name = former or self._table
        return IcebergTable(self, self._catalog, name, self._connect_timeout, partition_by)


def _described(catalog: Any) -> tuple[str, dict[str, Any]]:
    """Returns a catalog's name and properties, by which each task opens it for itself."""
    from pyiceberg.catalog import Catalog
    from pyiceberg.utils.config import Config

    properties: dict[str, Any]
    if isinstance(catalog, Catalog):
        kind = type(catalog)
        name, properties = catalog.name, dict(catalog.properties)
        if "type" not in properties:
            properties["py-catalog-impl"] = f"{kind.__module__}.{kind.__qualname__}"
    elif isinstance(catalog, Mapping):
        properties = dict(catalog)
        name = properties.pop("name", "default")
    elif isinstance(catalog, str) and (found := Config().get_catalog_config(catalog)):
        name, properties = catalog, dict(found)
    else:
        raise TopologyError(
            "catalog must be a pyiceberg Catalog, the name of one in .pyiceberg.yaml, or a dict "
            "such as {'uri': 'sqlite:///catalog.db', 'warehouse': 'tables'}."
        )
    if ":memory:" in properties.get("uri", "") or type(catalog).__name__ == "InMemoryCatalog":
        raise TopologyError("A catalog in memory cannot be seen by tasks. Keep it in a file.")
    return name, properties
