"""100 and 1,000 tasks in the simulator: the cost of a start, a checkpoint and a recovery.

A "deep" topology is ten tasks wide, so its links grow with its tasks. A "wide" one has three steps,
so they grow with the square. The CPU is real, and that of the coordinator's decisions alone.
"""

import gc
import pickle
import time
from collections import Counter
from dataclasses import replace
from itertools import pairwise

from rainband.actors import Faults
from rainband.actors.collect import CollectSink
from rainband.actors.control.events import Launch, Send
from rainband.actors.control.scheduler import Node, schedule
from rainband.actors.simulation.world import World
from rainband.topology import Spout, StatefulBolt, Topology

TASKS_PER_NODE = 10


class Numbers(Spout):
    outputs = ["n"]
    sent = 0

    def next_tuple(self):
        if self.sent < 10:
            self.sent += 1
            self.emit([self.task.index * 10 + self.sent])

    def positions(self):
        return {self.task.index: self.sent}

    def seek(self, positions):
        self.sent = positions[self.task.index]


class Keep(StatefulBolt):
    outputs = ["n"]

    def process(self, tup):
        self.state[tup.n] = True
        self.emit(tup)


class Metered(World):
    """Counts frames, and the coordinator's CPU and the bytes that it would send."""

    def __init__(self, program):
        self.costs = Counter()
        super().__init__(program, {}, 0, Faults())

    def handle(self, event):
        began = time.process_time()
        instructions = self.coordinator.handle(event, self.timeline.now)
        self.costs["cpu"] += time.process_time() - began
        for instruction in instructions:
            if isinstance(instruction, Launch):  # the graph goes by Ray's store, once to a node
                bare = replace(instruction, spec=replace(instruction.spec, graph=None))
                self.costs["bytes"] += len(pickle.dumps(bare))
                self.costs["bytes"] += len(pickle.dumps(instruction.spec.graph)) / TASKS_PER_NODE
            elif isinstance(instruction, Send):
                self.costs["bytes"] += len(pickle.dumps(instruction))
            self._carry_out(instruction)

    def _carry(self, *wire):
        self.costs["frames"] += 1
        super()._carry(*wire)

    def cost_of(self, action):
        self.costs = Counter()
        action()
        self.run(until=lambda: self.timeline.next() > self.timeline.now + 0.002)
        self.run(until=self.is_at_rest)
        assert self.coordinator.outcome is None, self.coordinator.outcome
        return self.costs


def measure(widths):
    topology = Topology("scale", checkpoint_interval=1000)
    stream = topology.spout("numbers", Numbers(), tasks=widths[0])
    for index, width in enumerate(widths[1:]):
        stream = topology.bolt(f"keep{index}", Keep(), inputs=stream.by("n"), tasks=width)
    program = CollectSink([]).compile(topology)
    nodes = [Node(f"n{n}", f"h{n}", {"CPU": 8}) for n in range(sum(widths) // TASKS_PER_NODE)]
    began = time.process_time()
    schedule(program.graph, nodes, {})
    scheduling = time.process_time() - began
    world = Metered(program)
    checkpoints = world.coordinator.checkpoints

    def checkpoint():
        checkpoints.wanted = True
        world.run(until=lambda: not checkpoints.wanted)

    def crash():
        world.crash(world.process("keep0", 0).life)
        world.run(until=lambda: not world.coordinator.recovery.stable)

    costs = [world.cost_of(action) for action in (lambda: None, checkpoint, crash)]
    world.close()
    return scheduling, *costs


def report():
    gc.disable()  # it would charge the coordinator for looking at a thousand tasks' objects
    print("Simulated tasks; of each phase, its frames and the coordinator's CPU and bytes sent")
    print(f"{'':18}{'scheduling':>11}{'start':>30}{'checkpoint':>30}{'recovery':>30}")
    for name, widths in [
        ("deep", [10] * 10),
        ("deep", [10] * 100),
        ("wide", [10, 45, 45]),
        ("wide", [100, 450, 450]),
    ]:
        scheduling, *costs = measure(widths)
        links = sum(a * b for a, b in pairwise(widths))
        cells = [
            f"{c['frames']:>9,}{c['cpu'] * 1e3:8.0f} ms{c['bytes'] / 1e6:7.2f} MB" for c in costs
        ]
        print(
            f"{name}{sum(widths):5}{links:9,}{scheduling * 1e3:8.1f} ms", *cells, sep="", flush=True
        )
        gc.collect()
