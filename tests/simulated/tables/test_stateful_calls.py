"""A `StatefulBolt` may also be an `AsyncBolt` or a `BatchBolt`."""

import asyncio

import pytest
from faulted import simulate_faults
from feeding import fed, source

from rainband.actors import Faults, simulate
from rainband.topology import AsyncBolt, BatchBolt, StatefulBolt, Topology, TopologyError

ROWS = [[t % 5, t] for t in range(200)]


class Windows(StatefulBolt):
    """Lists each key's times, and emits them ten seconds after the first."""

    outputs = ["key", "times"]

    def note(self, tup, before):
        assert self.current_watermark() <= tup.t
        self.state[tup.key] = [*before, tup.t]
        if not self.get_timer(tup.key):
            self.set_timer(tup.key, tup.t + 10)

    def on_timer(self, key, at, name):
        self.emit([key, self.state.pop(key)])


class Awaiting(AsyncBolt, Windows):
    async def process(self, tup):
        before = self.state.get(tup.key, [])
        await asyncio.sleep(0.02 * (tup.t * 7 % 4))
        self.note(tup, before)


class Batched(BatchBolt, Windows):
    batch_size = 9

    def process_batch(self, batch):
        for tup in batch:
            self.note(tup, self.state.get(tup.key, []))


@pytest.mark.parametrize("kind", [Awaiting, Batched])
@pytest.mark.parametrize("seed", range(4))
def test_each_tuple_counts_once_and_in_order_through_crashes(kind, seed):
    topology = Topology("calls", checkpoint_interval=0.1, max_pending=8)
    events = source(topology, "events", "key t", ROWS)
    lists = topology.bolt("lists", kind(), inputs=events.by("key"), tasks=2)
    faults = Faults(crashes=3, spacing=30)
    rows = simulate_faults(topology, collect=[lists], faults=faults, seed=seed)[lists]
    for key in range(5):
        assert [t for row in rows if row.key == key for t in row.times] == [*range(key, 200, 5)]


@pytest.mark.parametrize("kind", [Awaiting, Batched])
def test_the_state_can_be_queried_and_divided(kind):
    topology = Topology("calls")
    topology.bolt("lists", kind(), inputs=source(topology, "events", "key t").by("key"))
    with fed(topology) as sim:
        sim.send("events", ROWS[:9])
        sim.rebalance({"lists": 3})
        sim.send("events", [[3, 9]])
        sim.advance(1)
        assert sim.query("lists", 3) == [3, 8, 9]


class Counting(AsyncBolt, StatefulBolt):
    state_ttl = 0.5
    key = staticmethod(lambda tup: tup.key)

    async def process(self, tup):
        self.state.setdefault(self.key(tup), 0)
        await asyncio.sleep(1)
        self.state[self.key(tup)] += 1


def test_keys_run_at_once_and_none_expires_during_its_call():
    topology = Topology("calls")
    events = source(topology, "events", "key", [[n % 8] for n in range(32)])
    topology.bolt("counts", Counting(), inputs=events.by("key"))
    assert 4 <= simulate(topology).seconds < 7


def test_state_under_another_key_is_noticed():
    class Shared(Counting):
        state_ttl, key = None, staticmethod(lambda tup: "all")

    topology = Topology("calls")
    topology.bolt("counts", Shared(), inputs=source(topology, "events", "key").by("key"))
    with fed(topology) as sim, pytest.raises(TopologyError, match="have the key 'all'"):
        sim.send("events", [[1], [2]])
        sim.advance(2)
        sim.query("counts", 1)


def test_a_batch_that_fails_is_not_run_again_in_halves():
    class Failing(BatchBolt, StatefulBolt):
        batch_size, max_wait = 4, 1

        def process_batch(self, batch):
            for tup in batch:
                self.state[tup.key] = self.state.get(tup.key, 0) + 1 // tup.key

    topology = Topology("calls")
    sums = topology.bolt("sums", Failing(), inputs=source(topology, "events", "key").by("key"))
    with fed(topology, sums.errors) as sim:
        sim.send("events", [[1], [1], [0], [1]])
        assert sim.state("sums") == {1: 2} and len(sim.take(sums.errors)) == 4
