"""`emit_many`, and values so large that they travel apart from their frames."""

import numpy as np
import pytest
from faulted import simulate_faults
from parts import Count, Do

from rainband.actors import Faults, simulate
from rainband.topology import AsyncBolt, Bolt, Retry, Spout, Topology, TopologyFailed

SIZE = 10_000  # numbers in an array, which makes it a part of its own


class Lines(Spout):
    outputs = {"default": ["line"], "acked": ["id"]}

    def next_tuple(self):
        self.emit_many([["a b"], {"line": "c"}], ids=["first", "second"], partition="only")
        self.emit_many(iter([("d",)]))
        self.end()

    def ack(self, id):
        self.log.warning("acked %s", id)


class Split(Bolt):
    outputs = {"default": ["word"], "other": ["word"]}

    def process(self, tup):
        self.emit_many((word,) for word in tup.line.split())
        self.emit_many([[tup.line]], stream="other", anchors=[tup], time=7)


class Shouting(Split):
    def emit(self, values, **options):
        super().emit([values[0].upper()], **options)


class Concurrent(AsyncBolt):
    outputs = Split.outputs

    async def process(self, tup):
        Split.process(self, tup)


@pytest.mark.parametrize("kind", [Split, Shouting, Concurrent])
def test_emit_many_is_emit_in_a_loop(kind, caplog):
    topology = Topology("many")
    words = topology.bolt("split", kind(), inputs=topology.spout("lines", Lines()), retries=1)
    result = simulate(topology, collect=[words, words["other"]])
    assert "".join(tup.word for tup in result[words]) == ("ABCD" if kind is Shouting else "abcd")
    assert [tup._micros for tup in result[words["other"]]] == [7_000_000] * 3
    assert caplog.messages == ["acked first", "acked second"]


def test_ids_must_be_as_many_as_rows():
    topology = Topology("many")
    body = {"next_tuple": lambda self: self.emit_many([["a"], ["b"]], ids=[1])}
    topology.spout("lines", type("Short", (Lines,), body)())
    with pytest.raises(TopologyFailed, match="was given 2 rows, but 1 ids"):
        simulate(topology)


class Arrays(Spout):
    """Changes its one array after each emit. It cannot rewind, so its tuples are kept."""

    outputs = ["n", "array", "blob"]

    def open(self):
        self.array = np.zeros(SIZE)

    def next_tuple(self):
        n = int(self.array[0])
        self.emit([n, {"nested": [self.array, self.array * 2]}, bytes([n]) * 8 * SIZE])
        self.array += 1
        if n == 19:
            self.end()


class Spoiling(Bolt):
    """Changes its input in place, and fails its first try at every third tuple."""

    outputs = Arrays.outputs

    def open(self):
        self.tried = set()

    def process(self, tup):
        tup.array["nested"][0] += 100
        self.emit(tup)
        tup.array["nested"][0] += 1000
        if tup.n % 3 == 0 and tup.n not in self.tried:
            self.tried.add(tup.n)
            raise ValueError("not yet")


def describe(bolt, tup):
    one, two = tup.array["nested"]
    assert one.flags.writeable and one.flags.aligned and type(tup.blob) is bytes
    bolt.emit([tup.n, one.sum() / SIZE, two.sum() / SIZE, sum(tup.blob) / len(tup.blob)])
    two[:] = -1


def spoiled(**settings):
    topology = Topology("large", max_restarts=50, **settings)
    arrays = topology.spout("arrays", Arrays())
    changed = topology.bolt("spoil", Spoiling(), inputs=arrays, retries=Retry(1, backoff=0))
    outputs = ["n", "one", "two", "blob"]
    return topology, topology.bolt("see", Do(describe, outputs), inputs=changed.all(), tasks=2)


EXPECTED = sorted([(n, n + 100, 2 * n, n) for n in range(20)] * 2)


@pytest.mark.seam
def test_large_values_are_captured_and_each_receiver_and_each_try_has_its_own(execute):
    topology, seen = spoiled()
    assert sorted(map(tuple, execute(topology, seen)[seen])) == EXPECTED


@pytest.mark.parametrize("checkpointed", [False, True])
def test_large_values_are_replayed_as_they_were_emitted(checkpointed):
    topology, seen = spoiled(guarantee="at_least_once")
    if checkpointed:
        topology.bolt("count", Count(), inputs=seen.by("n"))
    result = simulate_faults(topology, collect=[seen], faults=Faults(drops=2, spacing=15))
    assert result.counts["arrays"].replayed
    assert set(map(tuple, result[seen])) == set(EXPECTED)
