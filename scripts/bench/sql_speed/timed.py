"""Runs a topology between two moments, and adds up its result for a check."""

import psutil
from costs import usage

from rainband.actors import run
from rainband.topology import Bolt, ListSpout, Table


class Start(ListSpout):
    """Notes when the tasks, which have all opened by then, begin."""

    def __init__(self):
        super().__init__([], fields=["moment"])

    def activate(self):
        self.emit([usage.moment()])


class Digest(Bolt):
    """Counts the rows and adds up some columns, of text its length. It folds a table by its key."""

    outputs = ["rows", "total", "moment", "memory"]

    def __init__(self, stream, checked):
        parts = [f"len(t.{name})" if stream.types[name] is str else f"t.{name}" for name in checked]
        self._key = (
            ", ".join(f"t.{name}" for name in stream.key) if isinstance(stream, Table) else None
        )
        self._value = " + ".join(parts)

    def make_tuple_handler(self):
        self._rows, self._sums = {}, [0, 0]
        if self._key is None:
            body = f"sums[0] += 1; sums[1] += {self._value}"
        else:
            body = f"rows[{self._key}] = None if t._deleted else {self._value}"
        names = {"rows": self._rows, "sums": self._sums}
        exec(f"def take(t): {body}", names)  # so that the check costs a row as little as it can
        return names["take"]

    def finish(self):
        moment, kept = usage.moment(), [one for one in self._rows.values() if one is not None]
        memory = sum(_peak(psutil.Process(pid)) for pid in moment[2])
        self.emit([self._sums[0] + len(kept), self._sums[1] + sum(kept), moment, memory])


def _peak(process):
    with open(f"/proc/{process.pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


def measure(topology, result, checked, tasks):
    """Returns the times, the tasks' CPU time and peak memory, and the digest of `result`."""
    began = topology.spout("start", Start())
    inputs = result if isinstance(result, Table) or tasks == 1 else result.local_or_shuffle()
    digests = topology.bolt("digest", Digest(result, checked), inputs=inputs, tasks=tasks)
    found = run(topology, collect=[began, digests])
    assert not any(counts.late for counts in found.counts.values())
    parts = found[digests]
    span = usage.between(found[began][0].moment, max(part.moment for part in parts))
    digest = [sum(part.rows for part in parts), sum(part.total for part in parts)]
    return span | {"digest": digest, "memory": max(part.memory for part in parts)}
