"""Bytewax's side of the everyday jobs: JOB FOLDER WAY PROCESSES. See `everyday` for the ways."""

import sys
import time
from pathlib import Path

import bytewax.operators as op
import everyday_keyed
import everyday_sharded
import msgspec
from bytewax.dataflow import Dataflow
from bytewax.inputs import FixedPartitionedSource, StatefulSourcePartition
from bytewax.testing import TestingSink
from processes import report
from workloads import orders

JOB, FOLDER, WAY, PROCESSES = sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
BATCH_BYTES = 1 << 23  # about 100,000 rows
times = {}


def decoder(name, fields):
    # The class is a global so that its rows can be pickled for the other process.
    globals()[name] = msgspec.defstruct(name, list(fields.items()), module=__name__, gc=False)
    return msgspec.json.Decoder(globals()[name]).decode_lines


decode_rows = decoder("Row", orders.FIELDS[JOB])
decode_side = decoder("Side", orders.SIDE_FIELDS.get(JOB, {}))


class Blocks(StatefulSourcePartition):
    def __init__(self, name, offset):
        self.name, self.file = name, (FOLDER / name).open("rb")
        self.decode = decode_side if name == orders.SIDE else decode_rows
        self.file.seek(offset)

    def next_batch(self):
        times.setdefault("began", time.time())
        if not (block := self.file.read(BATCH_BYTES) + self.file.readline()):
            raise StopIteration
        return [(self.name, self.decode(block))]

    def snapshot(self):
        return self.file.tell()


class Files(FixedPartitionedSource):
    """Gives (a file's name, many of its rows). `DirSource` gives lines, without their file."""

    def __init__(self, names):
        self.names = names

    def list_parts(self):
        return self.names

    def build_part(self, step_id, for_part, resume_state):
        return Blocks(for_part, resume_state or 0)


def note_end(batch):
    times["ended"] = time.time()
    return batch


def add(one, other):
    return one[0] + other[0], one[1] + other[1]


flow = Dataflow(JOB)
blocks = op.input("rows", flow, Files(orders.FILES))
job = getattr({"keyed": everyday_keyed, "sharded": everyday_sharded}[WAY], JOB)
if JOB == "lookup":
    results = job(blocks, lambda: decode_side((FOLDER / orders.SIDE).read_bytes()))
elif JOB == "asof":
    results = job(op.merge("both", blocks, op.input("rates", flow, Files([orders.SIDE]))))
else:
    results = job(blocks)
rows = []
totals = op.reduce_final("totals", results, add)
op.output("out", op.flat_map_batch("ended", totals, note_end), TestingSink(rows))
report(flow, times, lambda: dict(rows), PROCESSES)
