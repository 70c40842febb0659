"""The lakes' connectors in the conformance suites, on a disk and on SeaweedFS."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lake_readers import Delta, Iceberg, Parquet
from lake_relay import relay_process
from ports import free_ports
from stores import KEYS
from suites import Appending, Serverless, from_json

from rainband.actors.conformance import SinkSuite, SpoutSuite
from rainband.topology.arrow.types import arrow_type
from rainband.topology.connectors import JsonLinesSink, ParquetSpout


class InLake:
    s3 = None

    def set_up(self):
        (self.folder / self.name).mkdir()
        self.lake = self.kind(self.folder / self.name, self.s3)


class OnDisk(Serverless, InLake):
    pass


@pytest.mark.long
class OnS3(InLake):
    secrets = [KEYS["secret"]]

    @pytest.fixture(autouse=True)
    def _store(self, s3, tmp_path):
        with relay_process(s3, tmp_path) as self.relay:
            self.s3 = self.relay.s3
            yield

    def stop_server(self):
        self.relay.kill()

    def start_server(self):
        self.relay.start()


class ParquetSpouts(SpoutSuite):
    kind, follows = Parquet, False

    def spout(self, options=None):
        options = options or self.s3
        return ParquetSpout(self.lake.url, self.fields, self.follows, storage_options=options)

    def put(self, rows):
        schema = pa.schema({name: arrow_type(kind) for name, kind in self.fields.items()})
        for at in range(3):
            self.write(pa.Table.from_pylist(rows[at::3], schema))

    def put_bad(self):
        self.write(pa.table({"n": [0.5]}))

    def write(self, table):
        pq.write_table(table, data := io.BytesIO(), row_group_size=25)
        self.lake.system.makedirs(self.lake.url, exist_ok=True)
        path = f"{self.lake.url}/{len(self.lake.files()):03}.parquet"
        self.lake.system.pipe_file(path, data.getvalue())

    def mistakes(self):
        self.put([{"n": 1}])
        found = [(lambda: ParquetSpout(self.lake.url, ["m"], storage_options=self.s3), "column")]
        wrong = self.s3 and [(lambda: self.spout(self.s3 | {"secret": "wrong"}), "be listed")]
        return found + (wrong or [])


@pytest.mark.slow
class TestParquetSpout(OnDisk, ParquetSpouts):
    pass


@pytest.mark.long
class TestFollowingParquetSpout(OnDisk, ParquetSpouts):
    follows = True


class TestParquetSpoutOnS3(OnS3, ParquetSpouts):
    pass


class TestFollowingParquetSpoutOnS3(OnS3, ParquetSpouts):
    follows = True


class LakeSinks(SinkSuite):
    def sink(self):
        return self.lake.sink(roll_after=0.12)  # most checkpoints make no roll

    def read(self):
        assert not self.lake.staged()
        return self.lake.rows()

    def mistakes(self):
        found = [(lambda: self.lake.sink(partition_by="m"), "no field 'm'")]
        if self.s3:
            closed = {"endpoint_url": f"http://127.0.0.1:{free_ports(1)[0]}"}
            for change, cause in ({"secret": "wrong"}, "be written"), (closed, "not answered"):
                lake = self.kind(self.lake.folder, self.s3 | change)
                found.append((lambda lake=lake: lake.sink(connect_timeout=0.2), cause))
        return found


@pytest.mark.slow
class TestParquetSink(OnDisk, Appending, LakeSinks):
    kind = Parquet


@pytest.mark.long
class TestDeltaSink(OnDisk, LakeSinks):
    kind, upserts = Delta, True


@pytest.mark.long
class TestIcebergSink(OnDisk, Appending, LakeSinks):
    kind = Iceberg


class TestParquetSinkOnS3(OnS3, Appending, LakeSinks):
    kind = Parquet


class TestDeltaSinkOnS3(OnS3, LakeSinks):
    kind, upserts = Delta, True


class TestIcebergSinkOnS3(OnS3, Appending, LakeSinks):
    kind = Iceberg


@pytest.mark.long
class TestFieldsInPaths(Serverless, Appending, SinkSuite):
    test_a_mistake_fails_clearly = None

    def sink(self):
        return JsonLinesSink(self.folder / "{n:.0e}.jsonl")

    def read(self):
        lines = b"".join(path.read_bytes() for path in self.folder.glob("[!.]*")).splitlines()
        return [from_json(line, self.fields) for line in lines]
