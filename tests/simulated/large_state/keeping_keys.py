"""A job whose state is many times its `state_memory`, and ways to stop it and look at its files."""

import time
from collections import Counter

from stepping import Stepped

from rainband.actors import simulate
from rainband.actors.simulation.files import SlowFiles
from rainband.actors.store import manifest as formats
from rainband.topology import ListSpout, StatefulBolt, Topology

TINY = 20_000  # bytes, for a few dozen keys
KEYS, ROWS = 500, 3000
EXPECTED = {key: list(range(key, ROWS, KEYS)) for key in range(KEYS)}


class Paced(ListSpout):
    """Emits 500 rows a second."""

    def next_tuple(self):
        time.sleep(0.002)
        super().next_tuple()


class Gather(StatefulBolt):
    outputs = ["key", "items"]

    def process(self, tup):
        self.state.setdefault(tup.key, []).append(tup.n)

    def finish(self):
        for key, items in self.state.items():
            self.emit([key, items])


def gathering(location, *, memory=TINY, tasks=2, bolt=None, rows=ROWS, **settings):
    topology = Topology("test", checkpoints=location, **settings)
    spout = Paced([[n % KEYS, n] for n in range(rows)], fields=["key", "n"])
    inputs = topology.spout("source", spout).by("key")
    bolt = bolt or Gather()
    return topology, topology.bolt("gather", bolt, inputs=inputs, tasks=tasks, state_memory=memory)


def interrupt(topology, *_, after=2.5):
    with Stepped(topology) as world:
        assert world.advance(after).checkpoints.completed >= 2


def finish(topology, out):
    result = simulate(topology, collect=[out])
    assert result.checkpoints.resumed and result.counts["source"].emitted < ROWS - KEYS
    return dict(result[out])


def manifests(location):
    paths = sorted(location.glob("manifest-*"))
    return [formats.decode(path.read_bytes(), str(path)) for path in paths]


def segments(location):
    return [part for part in manifests(location)[-1].parts if part.kind == "segment"]


def count_reads(monkeypatch):
    """Returns the bytes that tasks read from the store, by file."""
    counts, read = Counter(), SlowFiles.read

    def counted(files, name, *span):
        data = read(files, name, *span)  # in which other tasks run
        counts[name] += len(data)
        return data

    monkeypatch.setattr(SlowFiles, "read", counted)
    return counts
