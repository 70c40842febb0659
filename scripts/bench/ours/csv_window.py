"""Typed CSV into a keyed tumbling window, with checkpoints: a file from `sales.write`."""

import json
import sys
from datetime import datetime

from costs import usage
from workloads import sales

from rainband.actors import run
from rainband.topology import Bolt, Topology, Tumbling, agg
from rainband.topology.connectors import CsvSpout

FIELDS = {"store": str, "quantity": int, "price": float, "at": datetime}


class Sales(CsvSpout):
    def activate(self):
        self.emit([usage.moment()], stream="began")


class Ended(Bolt):
    outputs = ["moment"]

    def process(self, tup):
        pass

    def finish(self):
        self.emit([usage.moment()])


spout = Sales(sys.argv[1], fields=FIELDS)
spout.outputs = {"default": list(FIELDS), "began": ["moment"]}

topology = Topology("csv")
rows = topology.spout("sales", spout, event_time="at")
minutes = rows.by("store").window(Tumbling(sales.WINDOW))
out = minutes.aggregate(n=agg.count(), items=agg.sum("quantity"), total=agg.sum("price"), tasks=1)
ended = out.into(Ended())

result = run(topology, collect=[out, rows["began"], ended])
counts = sales.answer((t.store, t.window_start.timestamp(), *t[3:]) for t in result[out])
span = usage.between(result[rows["began"]][0].moment, result[ended][0].moment)
json.dump(span | {"counts": counts}, sys.stdout)
