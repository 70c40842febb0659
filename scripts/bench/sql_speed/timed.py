"""Runs a topology between two moments, and adds up its result for a check."""

import psutil
from costs import usage

from rainband.actors import run
from rainband.topology import BatchBolt, Bolt, ListSpout, Table


class Start(ListSpout):
    """Notes when the tasks, which have all opened by then, begin."""

    def __init__(self):
        super().__init__([], fields=["moment"])

    def activate(self):
        self.emit([usage.moment()])


class Digest:
    """Counts the rows and adds up some columns, of text its length."""

    outputs = ["rows", "total", "moment", "memory"]

    def __init__(self, stream, checked):
        self._checked = {name: stream.types[name] is str for name in checked}

    def report(self, rows, total):
        moment = usage.moment()
        memory = sum(_peak(psutil.Process(pid)) for pid in moment[2])
        self.emit([rows, total, moment, memory])


class StreamDigest(Digest, BatchBolt):
    batch_size = 8192

    def open(self):
        self._rows = self._total = 0

    def process_batch(self, batch):
        self._rows += len(batch)
        for name, is_text in self._checked.items():
            self._total += sum(map(len, batch[name]) if is_text else batch[name])

    def finish(self):
        self.report(self._rows, self._total)


class TableDigest(Digest, Bolt):
    """Folds a table by its key first."""

    def __init__(self, table, checked):
        super().__init__(table, checked)
        self._key = ", ".join(f"t.{name}" for name in table.key)

    def make_tuple_handler(self):
        parts = [f"len(t.{n})" if is_text else f"t.{n}" for n, is_text in self._checked.items()]
        self._rows = {}
        names, value = {"rows": self._rows}, " + ".join(parts)
        # It is compiled for the fields, so that the check costs a row as little as it can.
        exec(f"def take(t): rows[{self._key}] = None if t._deleted else {value}", names)
        return names["take"]

    def finish(self):
        kept = [one for one in self._rows.values() if one is not None]
        self.report(len(kept), sum(kept))


def _peak(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


def measure(topology, result, checked, tasks):
    """Returns the times, the tasks' CPU time and peak memory, and the digest of `result`."""
    began = topology.spout("start", Start())
    inputs = result if isinstance(result, Table) or tasks == 1 else result.local_or_shuffle()
    digest = (TableDigest if isinstance(result, Table) else StreamDigest)(result, checked)
    digests = topology.bolt("digest", digest, inputs=inputs, tasks=tasks)
    found = run(topology, collect=[began, digests])
    assert not any(counts.late for counts in found.counts.values())
    parts = found[digests]
    span = usage.between(found[began][0].moment, max(part.moment for part in parts))
    sums = [sum(part.rows for part in parts), sum(part.total for part in parts)]
    return span | {"digest": sums, "memory": max(part.memory for part in parts)}
