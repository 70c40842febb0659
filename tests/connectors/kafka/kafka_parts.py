"""What the tests of the Kafka connectors share."""

from parts import numbers, until

from rainband.actors import Simulation
from rainband.topology import Topology
from rainband.topology.connectors.kafka import KafkaSink, KafkaSpout


def advance(sim, condition):
    """Keeps a simulation going until the real broker has done something."""
    return until(lambda: sim.advance(0.2) or condition())


def take(sim, stream, count):
    rows = []
    advance(sim, lambda: rows.extend(sim.take(stream)) or len(rows) >= count)
    return [tuple(row) for row in rows]


def reading(spout, *, tasks=1, timing=None, **settings):
    topology = Topology("test", **settings)
    return topology, topology.spout("in", spout, tasks=tasks, **timing or {})


class Watched(KafkaSpout):
    """For the simulator: it shows a test its newest copy of each task, and what it has marked."""

    tasks, states = {}, {}

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.tasks.clear()
        self.states.clear()

    def open(self):
        super().open()
        self.tasks[self.task.index] = self

    def mark_partition(self, partition, state):
        super().mark_partition(partition, state)
        self.states[partition and partition[1]] = state


def feeding(broker, topic, kind=KafkaSink, *, tasks=1, guarantee="exactly_once", **options):
    topology, source = numbers(0, guarantee=guarantee, checkpoint_interval=3600)
    sink = kind(broker.address, topic, value="n", **options)
    topology.bolt("out", sink, inputs=source, tasks=tasks)
    return Simulation(topology, feed=[source], collect=[source]), source


def feed(sim, source, rows):
    sim.send(source, [[n] for n in rows])
    sim.take(source)  # a checkpoint
