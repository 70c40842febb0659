"""From `run` to the first tuple in the last of five tasks, on a private Ray."""

import json
import sys
import time

from rainband.actors import run
from rainband.topology import Bolt, ListSpout, Topology


class Stamp(Bolt):
    outputs = ["at"]

    def process(self, tup):
        self.emit([time.time()])


topology = Topology("start")
stream = topology.spout("one", ListSpout([[0.0]], fields=["at"]))
for name in "first", "second":
    stream = topology.bolt(name, Stamp(), inputs=stream, tasks=2)
began = time.time()  # `run` imports Ray
result = run(topology, collect=[stream])
json.dump({"began": began, "ended": result[stream][0].at, "counts": {"up": 1}}, sys.stdout)
