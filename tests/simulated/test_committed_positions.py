"""`Spout.committed`: positions that no fault can rewind past."""

import pytest
from faulted import simulate_faults
from parts import Do, values

from rainband.actors import Faults, simulate
from rainband.topology import ListSpout, Spout, Topology

GUARANTEES = ["exactly_once", "at_least_once"]


class Careful(Spout):
    """It emits nothing until it has heard that its start is saved."""

    outputs = ["n"]
    events = []  # on the class, which no simulated crash reaches

    def open(self):
        self.n, self.saved = 0, False

    def next_tuple(self):
        if self.n == 200:
            self.end()
        elif self.saved:
            self.emit([self.n])
            self.n += 1
            self.sleep(0.02)

    def positions(self):
        return {"only": self.n}

    def seek(self, positions):
        self.n = positions["only"]
        self.events.append(("seek", self.n))

    def committed(self, positions):
        self.saved = True
        self.events.append(("committed", positions["only"]))


def careful(**settings):
    Careful.events.clear()
    topology = Topology("test", **settings)
    return topology, topology.spout("careful", Careful())


@pytest.mark.parametrize("guarantee", GUARANTEES)
def test_it_hears_of_the_first_and_the_last_without_waiting_for_an_interval(guarantee):
    topology, stream = careful(guarantee=guarantee, checkpoint_interval=3600)
    assert values(simulate(topology, collect=[stream], timeout=60), stream) == list(range(200))
    assert Careful.events[0] == ("committed", 0) and Careful.events[-1] == ("committed", 200)


@pytest.mark.parametrize("seed", range(10))
def test_no_rollback_goes_behind_what_it_heard(seed):
    topology, stream = careful(guarantee="exactly_once", checkpoint_interval=0.2)
    faults = Faults(crashes=4, store_failures=3, spacing=30)
    result = simulate_faults(topology, collect=[stream], seed=seed, faults=faults)
    assert values(result, stream) == list(range(200))
    heard = 0
    for event, position in Careful.events:
        assert position >= heard
        heard = position if event == "committed" else heard


def test_under_trees_it_hears_of_nothing_past_the_oldest_unacked_tuple():
    def ack_all_but_one(bolt, tup):
        if tup.n == 50:
            bolt.seen.append(tup)
        else:
            bolt.ack(tup)

    def release(bolt):
        while bolt.seen:
            Careful.events.append(("released", 50))
            bolt.ack(bolt.seen.pop())

    topology, stream = careful()
    topology.bolt("hold", Do(ack_all_but_one, auto_ack=False, flush=release), inputs=stream)
    simulate(topology)
    before = Careful.events[: Careful.events.index(("released", 50))]
    assert 0 < max(position for _, position in before) <= 50
    assert Careful.events[-1] == ("committed", 200)


@pytest.mark.parametrize("guarantee", GUARANTEES)
def test_an_emit_from_activate_does_not_hold_up_the_first_checkpoint(guarantee):
    class Greeting(ListSpout):
        def activate(self):
            self.emit([-1])

    topology = Topology("test", guarantee=guarantee)
    stream = topology.spout("in", Greeting([[0]], fields=["n"]))
    assert values(simulate(topology, collect=[stream], timeout=60), stream) == [-1, 0]
