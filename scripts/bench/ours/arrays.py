"""COUNT arrays of 1 MiB through two hops, with the default guarantee: tuple trees."""

import json
import sys
import time

from workloads import arrays

from rainband.actors import run
from rainband.topology import Bolt, Spout, Topology


class Arrays(Spout):
    outputs = {"default": ["array"], "began": ["at"]}

    def __init__(self, count):
        self.count = count

    def open(self):
        self.pool, self.sent = arrays.pool(), 0

    def activate(self):
        self.emit([time.time()], stream="began")

    def next_tuple(self):
        self.emit([self.pool[self.sent % len(self.pool)]])
        self.sent += 1
        if self.sent == self.count:
            self.end()


class Forward(Bolt):
    outputs = ["array"]

    def process(self, tup):
        self.emit([tup.array])


class AddUp(Bolt):
    outputs = ["marks", "at"]
    marks = 0

    def process(self, tup):
        self.marks += arrays.mark(tup.array)

    def finish(self):
        self.emit([self.marks, time.time()])


topology = Topology("arrays")
source = topology.spout("arrays", Arrays(int(sys.argv[1])))
total = topology.bolt("add", AddUp(), inputs=topology.bolt("forward", Forward(), inputs=source))
result = run(topology, collect=[source["began"], total])
(began,), (marks, ended) = result[source["began"]][0], result[total][0]
json.dump({"began": began, "ended": ended, "counts": {"marks": marks}}, sys.stdout)
