"""The program behind 1-objects, whose state holds instances of Rainband's own classes.

A checkpoint names each class by the module that it had when the checkpoint was written.
"""

from rainband.topology import (
    Counted,
    ListSpout,
    Retry,
    Session,
    Sliding,
    StatefulBolt,
    Topology,
    Tumbling,
)

OBJECTS = [Retry(3), Tumbling(60), Sliding(60, 10), Session(5), Counted(2)]


class Paced(ListSpout):
    def next_tuple(self):
        self.sleep(0.5)
        super().next_tuple()


class Keep(StatefulBolt):
    outputs = ["objects", "step"]

    def process(self, tup):
        self.state.setdefault(0, (OBJECTS, self.task))

    def finish(self):
        objects, task = self.state[0]
        self.emit([objects, (task.component, task.tasks_of("rows"), task.resumed)])


def build(location):
    topology = Topology("objects", checkpoints=location)
    rows = topology.spout("rows", Paced([[0]] * 20, fields=["n"]))
    return topology, topology.bolt("keep", Keep(), inputs=rows.by("n"))
