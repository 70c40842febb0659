"""Compares ParquetSpout and ParquetSink with bare loops over pyarrow, in CPU time.

Both run in the simulator, which is the real engine in one thread, under checkpoints.

- Reading: the spout's whole run, up to tuples that are emitted, against a loop that makes the same
  rows with `iter_batches` and `to_pylist`.
- Writing: a run into the sink, less the same run into a bolt that drops its tuples, against a loop
  that takes the same rows one by one, and writes them with `pyarrow.array` and a `ParquetWriter`.
"""

import gc
import random
import shutil
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from rainband.actors import simulate
from rainband.topology import Bolt, Spout, Topology
from rainband.topology.connectors import ParquetSink, ParquetSpout

ROWS, BATCH, ROUNDS = 400_000, 8192, 5
LEAST = 0.5
START = datetime(2025, 3, 14, tzinfo=UTC)
PLAIN = {
    "id": (pa.int64(), lambda n, noise: n),
    "user": (pa.string(), lambda n, noise: f"user-{noise.randrange(50_000)}"),
    "country": (pa.string(), lambda n, noise: noise.choice(["NO", "DE", "US", "BR", None])),
    "score": (pa.float64(), lambda n, noise: noise.random()),
    "paid": (pa.bool_(), lambda n, noise: n % 3 == 0),
}
SHAPES = {
    "numbers and text": PLAIN,
    "with times and decimals": PLAIN
    | {
        "at": (pa.timestamp("us", "UTC"), lambda n, noise: START + timedelta(seconds=n / 7)),
        "price": (pa.decimal128(38, 2), lambda n, noise: Decimal(noise.randrange(10**5)) / 100),
    },
    "with lists and structs": PLAIN
    | {
        "tags": (pa.list_(pa.string()), lambda n, noise: ["new", "gift", "sale"][: n % 4]),
        "place": (
            pa.struct({"city": pa.string(), "floor": pa.int64()}),
            lambda n, noise: {"city": f"city-{n % 100}", "floor": n % 9},
        ),
    },
}
rows = []  # the simulator's tasks share it with this module


class Rows(Spout):
    def __init__(self, fields):
        self.outputs, self.at = fields, 0

    def next_tuple(self):
        self.emit_many(sys.modules[__name__].rows[self.at : self.at + 1024])
        self.at += 1024
        if self.at >= ROWS:
            self.end()

    def positions(self):
        return {0: self.at}

    def seek(self, positions):
        self.at = positions[0]


class Drop(Bolt):
    def make_tuple_handler(self):
        return id  # no Python code runs for a tuple


def bare_read(path):
    count = 0
    for batch in pq.ParquetFile(path).iter_batches(BATCH, use_threads=False):
        for _ in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            count += 1
    assert count == ROWS


def bare_write(path, schema):
    def write():
        columns = zip(zip(*held, strict=True), schema.types, strict=True)
        tables.append(pa.table([pa.array(*column) for column in columns], schema=schema))
        held.clear()

    held, tables = [], []
    for row in rows:
        held.append(row)
        if len(held) == BATCH:
            write()
    write()
    pq.write_table(pa.concat_tables(tables), path, compression="zstd")


def read(path):
    topology = Topology("read", guarantee="exactly_once")
    topology.spout("rows", ParquetSpout(path))
    assert simulate(topology).counts["rows"].emitted == ROWS


def write(sink, schema):
    topology = Topology("write", guarantee="exactly_once")
    topology.spout("rows", Rows(schema.names)).into(sink, name="sink")
    assert simulate(topology).counts["sink"].executed == ROWS


def seconds(function, *arguments):
    gc.collect()
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def compare(folder, shape):
    """Returns (our seconds, the bare loop's) for reading and for writing, each at its best."""
    noise, bare, out = random.Random(0), folder / "bare.parquet", folder / "out"
    rows[:] = [tuple(make(n, noise) for _, make in shape.values()) for n in range(ROWS)]
    schema = pa.schema({name: kind for name, (kind, _) in shape.items()})
    gc.freeze()  # so that neither side pays for collecting the input
    rounds = []
    for _ in range(ROUNDS):
        shutil.rmtree(out, ignore_errors=True)
        rounds.append(
            [
                seconds(bare_write, bare, schema),
                seconds(write, ParquetSink(out, schema=schema), schema),
                seconds(write, Drop(), schema),
                seconds(bare_read, bare),
                seconds(read, bare),
            ]
        )
    assert pq.read_table(out).equals(pq.read_table(bare))
    bare_writing, writing, dropping, bare_reading, reading = map(min, zip(*rounds, strict=True))
    return {"read": (reading, bare_reading), "write": (writing - dropping, bare_writing)}


def main():
    shares = []
    print(f"{'Parquet, rows a CPU second':32}{'Rainband':>11}{'bare loop':>11}{'share':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for name, shape in SHAPES.items():
            for action, (ours, bare) in compare(Path(folder), shape).items():
                shares.append(bare / ours)
                rates = f"{ROWS / ours:11,.0f}{ROWS / bare:11,.0f}{shares[-1]:7.2f}"
                print(f"{action + ', ' + name:32}{rates}")
    print(f"The least share is {min(shares):.2f}, and must be {LEAST} or more.")
    return min(shares) < LEAST


if __name__ == "__main__":
    sys.exit(main())
