"""Rainband's fluent steps, with checkpoints: "count" TEXT, or "window" EVENTS."""

import json
import sys
import time

from workloads import events

from rainband.actors import run
from rainband.topology import Bolt, Spout, Topology, Tumbling, agg
from rainband.topology.connectors import TextSpout


class Lines(TextSpout):
    outputs = {"default": ["line"], "began": ["when"]}

    def activate(self):
        self.emit([time.time()], stream="began")


class Events(Spout):
    outputs = {"default": events.FIELDS, "began": ["when"]}
    activate = Lines.activate

    def __init__(self, count):
        self.count = count

    def open(self):
        self.rows, self.next = events.make(self.count), 0

    def next_tuple(self):
        for row in self.rows[self.next : self.next + 100]:
            self.emit(row)
        self.next += 100
        if self.next >= self.count:
            self.end()

    def positions(self):
        return {0: self.next}

    def seek(self, positions):
        self.next = positions[0]


class Ended(Bolt):
    outputs = ["when"]

    def process(self, tup):
        pass

    def finish(self):
        self.emit([time.time()])


topology = Topology("fluent")
if sys.argv[1] == "count":
    source = topology.spout("lines", Lines(sys.argv[2]))
    words = source.flat_map(lambda tup: tup.line.lower().split(), outputs="word", tasks=2)
    out = words.by("word").aggregate(n=agg.count(), tasks=1)
else:
    source = topology.spout("events", Events(int(sys.argv[2])), event_time="at", lag=events.LAG)
    minutes = source.by("user").window(Tumbling(events.WINDOW))
    out = minutes.aggregate(n=agg.count(), total=agg.sum("amount"), largest=agg.max("size"))
ended = out.into(Ended())

result = run(topology, collect=[out, source["began"], ended])
counts = (
    dict(result[out])
    if sys.argv[1] == "count"
    else {
        f"{t.user} {(t.window_start - events.START) // events.WINDOW}": t[3:] for t in result[out]
    }
)
times = {"began": result[source["began"]][0].when, "ended": result[ended][0].when}
json.dump(times | {"counts": counts}, sys.stdout)
