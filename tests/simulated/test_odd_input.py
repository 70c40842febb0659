import asyncio
import enum

import pytest
from parts import Do, forward, numbers, values

from rainband.actors import simulate
from rainband.topology import ListSpout, Topology, TopologyFailed


@pytest.mark.parametrize("kind", [asyncio.CancelledError, SystemExit, BaseException])
def test_any_exception_fails_the_run_even_over_a_tuple_that_will_not_print(kind):
    def throw(bolt, tup):
        raise kind

    topology = Topology("odd")
    source = topology.spout("huge", ListSpout([[10**5000]], fields=["n"]))
    topology.bolt("throws", Do(throw), inputs=source)
    with pytest.raises(TopologyFailed, match=kind.__name__):
        simulate(topology)


def test_enums_can_be_names():
    name = enum.StrEnum("Name", "SOURCE SIDE N")
    topology = Topology(name.SOURCE)
    source = topology.spout(name.SOURCE, ListSpout([[1]], fields=[name.N]))
    bolt = Do(lambda b, t: b.emit([t.n], stream=name.SIDE), {name.SIDE: [name.N]})
    out = topology.bolt(name.SIDE, bolt, inputs=source.by(name.N))[name.SIDE]
    assert values(simulate(topology, collect=[out]), out) == [1]


def test_a_value_that_does_not_unpickle_is_explained():
    class Fussy(Exception):
        def __init__(self, one, two):
            super().__init__()

    topology, source = numbers(1)
    made = topology.bolt("makes", Do(lambda b, t: b.emit([Fussy(1, 2)])), inputs=source)
    topology.bolt("gets", forward(), inputs=made)
    with pytest.raises(TopologyFailed, match=r"an earlier step emitted.*Fussy"):
        simulate(topology)


def test_a_batch_larger_than_max_pending_is_flushed_not_timed_out():
    def flush(bolt):
        while bolt.seen:
            bolt.ack(bolt.seen.pop())

    topology, source = numbers(50, max_pending=10)
    batching = Do(lambda bolt, tup: bolt.seen.append(tup), auto_ack=False, flush=flush)
    topology.bolt("batches", batching, inputs=source)
    result = simulate(topology)
    assert result.counts["batches"].executed == 50 and result.seconds < 2
