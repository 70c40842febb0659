"""Compares ParquetSpout and ParquetSink with bare loops over pyarrow, in CPU time.

Both run in the simulator, which is the real engine in one thread, under checkpoints.

- Reading: a whole run that counts the spout's rows, against a loop that makes the same rows with
  `iter_batches` and `to_pylist`, and counts them.
- Reading and emitting: the same, but each row is also encoded as a tuple for another task. With
  lists and dicts that is mostly the time to pickle them, as for any spout, so it is only shown.
- Writing: a whole run whose sink is given the tuples one by one, against a loop that takes the same
  rows one by one, and writes them with `pyarrow.array` and `write_table`.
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
from rainband.topology import ListSpout, Topology
from rainband.topology.connectors import ParquetSink, ParquetSpout
from rainband.topology.core.tuples import make_tuple, tuple_type

ROWS, BATCH, ROUNDS = 400_000, 8192, 3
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
rows, tuples = [], []  # the simulator's tasks share them with this module


class CountingSpout(ParquetSpout):
    count = 0

    def emit_many(self, rows, **_):
        count = 0
        for _ in rows:
            count += 1
        self.count += count
        self.emit([None] * len(self.outputs))  # or the engine would take it for idle

    def close(self):
        super().close()
        assert self.count == ROWS


class FedSink(ParquetSink):
    def make_tuple_handler(self):
        handle = super().make_tuple_handler()

        def feed(_):
            for tup in sys.modules[__name__].tuples:
                handle(tup)

        return feed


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


def read(spout):
    topology = Topology("read", guarantee="exactly_once")
    topology.spout("rows", spout)
    simulate(topology)


def write(folder, schema):
    topology = Topology("write", guarantee="exactly_once")
    topology.spout("start", ListSpout([[1]], fields=["go"])).into(FedSink(folder, schema=schema))
    simulate(topology)


def seconds(function, *arguments):
    gc.collect()
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def compare(folder, shape):
    """Returns (our seconds, the bare loop's) for each action, each at its best."""
    noise, bare, out = random.Random(0), folder / "bare.parquet", folder / "out"
    rows[:] = [tuple(make(n, noise) for _, make in shape.values()) for n in range(ROWS)]
    schema = pa.schema({name: kind for name, (kind, _) in shape.items()})
    tuples[:] = [make_tuple(tuple_type(tuple(shape)), row) for row in rows]
    gc.freeze()  # so that neither side pays for collecting the input
    rounds = []
    for _ in range(ROUNDS):
        shutil.rmtree(out, ignore_errors=True)
        rounds.append(
            [
                seconds(bare_write, bare, schema),
                seconds(write, out, schema),
                seconds(bare_read, bare),
                seconds(read, CountingSpout(bare)),
                seconds(read, ParquetSpout(bare)),
            ]
        )
    assert pq.read_table(out).equals(pq.read_table(bare))
    bare_writing, writing, bare_reading, reading, sending = map(min, zip(*rounds, strict=True))
    return {
        "read": (reading, bare_reading),
        "read and emit": (sending, bare_reading),
        "write": (writing, bare_writing),
    }


def main():
    gc.set_threshold(50_000, 20, 100)  # as in a task on Ray
    shares = []
    print(f"{'Parquet, rows a CPU second':42}{'Rainband':>11}{'bare loop':>11}{'share':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for name, shape in SHAPES.items():
            for action, (ours, bare) in compare(Path(folder), shape).items():
                is_engines = action == "read and emit" and "tags" in shape
                shares += [] if is_engines else [bare / ours]
                rates = f"{ROWS / ours:11,.0f}{ROWS / bare:11,.0f}{bare / ours:7.2f}"
                print(f"{action + ', ' + name:42}{rates}{'  (not checked)' * is_engines}")
    print(f"The least share is {min(shares):.2f}, and must be {LEAST} or more.")
    return min(shares) < LEAST


if __name__ == "__main__":
    sys.exit(main())
