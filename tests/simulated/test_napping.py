"""When a spout is taken to have caught up."""

from rainband.actors import Simulation, simulate
from rainband.topology import Spout, Topology


class Patchy(Spout):
    """Of each ten calls, the first `empty` emit nothing."""

    outputs = ["at"]

    def __init__(self, empty):
        self.empty, self.calls = empty, 0

    def next_tuple(self):
        self.calls += 1
        if self.calls > 5000:
            self.end()
        elif self.calls % 10 >= self.empty:
            self.emit([self.now()])


def seconds_taken(empty):
    topology = Topology("test")
    stream = topology.spout("in", Patchy(empty))
    times = [tup.at for tup in simulate(topology, collect=[stream])[stream]]
    return max(times) - min(times)


def test_two_empty_calls_amid_others_bring_a_nap_and_one_does_not():
    assert seconds_taken(1) < 0.1 and 0.3 < seconds_taken(2) < 0.6


class Paced(Spout):
    outputs = ["at"]

    def next_tuple(self):
        self.emit([self.now()])
        self.sleep(1)


def test_a_simulation_rests_while_an_endless_spout_sleeps():
    topology = Topology("paced")
    beats = topology.spout("beats", Paced())
    with Simulation(topology, collect=[beats]) as simulation:
        simulation.advance(10.5)
        assert len(simulation.take(beats)) == 11
