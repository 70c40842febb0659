"""The three lakes, each with the other program that reads it back."""

import os

import deltalake
import duckdb
import fsspec
import pyarrow as pa
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import NoSuchTableError

from rainband.topology.connectors import DeltaSink, IcebergSink, ParquetSink

# No client may ask a cloud's metadata service for keys or a region.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


class Lake:
    """A table in `folder`, or with the options of `s3`, in a folder of that name in the bucket."""

    def __init__(self, folder, s3=None):
        self.folder, self.s3 = folder, s3
        self.url = f"s3://bucket/{folder.name}/out" if s3 else str(folder / "out")
        self.system = fsspec.filesystem("s3" if s3 else "file", **s3 or {})

    def files(self, pattern="**/*.parquet"):
        self.system.invalidate_cache()
        return [path for path in self.system.glob(f"{self.url}/{pattern}") if "_log/" not in path]

    def staged(self):
        return [path for path in self.files("**/_rainband/*/*.*") if self.system.isfile(path)]

    def column(self, name):
        return sorted(row[name] for row in self.rows())


class Parquet(Lake):
    kind = ParquetSink

    def sink(self, kind=ParquetSink, **options):
        return kind(self.url, storage_options=self.s3, **options)

    def rows(self):
        if not self.files():
            return []
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            if self.s3:
                database.register_filesystem(self.system)
            query = "FROM read_parquet(?, union_by_name=true, hive_partitioning=true)"
            table = database.sql(query, params=[f"{self.url}/**/*.parquet"]).to_arrow_table()
        return table.to_pylist(maps_as_pydicts="strict")


class Delta(Lake):
    kind = DeltaSink

    @property
    def options(self):
        return self.s3 and {
            "AWS_ACCESS_KEY_ID": self.s3["key"],
            "AWS_SECRET_ACCESS_KEY": self.s3["secret"],
            "AWS_ENDPOINT_URL": self.s3["endpoint_url"],
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }

    def sink(self, kind=DeltaSink, **options):
        return kind(self.url, storage_options=self.options, **options)

    def table(self):
        return deltalake.DeltaTable(self.url, storage_options=self.options)

    def rows(self):
        try:
            table = self.table()
        except deltalake.exceptions.TableNotFoundError:
            return []
        return pa.table(table.scan()).to_pylist(maps_as_pydicts="strict")

    def append(self, rows):
        deltalake.write_deltalake(self.url, rows, mode="append", storage_options=self.options)


class Iceberg(Lake):
    kind = IcebergSink

    @property
    def properties(self):
        found = {"uri": f"sqlite:///{self.folder}/catalog.db", "warehouse": self.url}
        return found | (
            {
                "s3.access-key-id": self.s3["key"],
                "s3.secret-access-key": self.s3["secret"],
                "s3.endpoint": self.s3["endpoint_url"],
                "s3.region": "us-east-1",
            }
            if self.s3
            else {}
        )

    def sink(self, kind=IcebergSink, **options):
        return kind(self.properties, "shop.orders", **options)

    def catalog(self):
        return load_catalog("default", **self.properties)

    def table(self):
        return self.catalog().load_table("shop.orders")

    def rows(self):
        try:
            return self.table().scan().to_arrow().to_pylist(maps_as_pydicts="strict")
        except NoSuchTableError:
            return []

    def append(self, rows):
        self.table().append(rows)


LAKES = [Parquet, Delta, Iceberg]
