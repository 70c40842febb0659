"""The simulator's world, for tests that look inside it while it runs."""

from rainband.actors import Faults
from rainband.actors.collect import STEP, CollectSink
from rainband.actors.simulation.world import World


class Stepped(World):
    def __init__(self, topology, *collect, faults=None):
        self.collect = CollectSink(collect)
        super().__init__(
            self.collect.compile(topology), {STEP: self.collect}, 0, faults or Faults()
        )

    def advance(self, seconds):
        end = self.timeline.now + seconds
        self.run(until=lambda: self.timeline.now >= end)
        return self.coordinator.status(self.timeline.now)

    def process_of(self, task):
        return self.processes[self.coordinator.roster.tasks[task].life.number]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
