"""Yahoo's streaming benchmark, with checkpoints: a folder, or kafka://HOST:PORT/TOPIC."""

import json
import sys
from urllib.parse import urlsplit

from costs import usage
from workloads.ads import CAMPAIGNS

from rainband.actors import run
from rainband.topology import Bolt, Topology, Tumbling, agg
from rainband.topology.connectors import JsonLinesSpout, KafkaSpout

FIELDS = {"ad_id": None, "event_type": None, "event_time": int}
URL = urlsplit(sys.argv[1])


class Events(KafkaSpout if URL.scheme else JsonLinesSpout):
    def activate(self):
        self.emit([usage.moment()], stream="began")


class Ended(Bolt):
    outputs = ["moment"]

    def process(self, tup):
        pass

    def finish(self):
        self.emit([usage.moment()])


if URL.scheme:
    spout = Events(URL.netloc, URL.path[1:], fields=FIELDS, follow=False)
else:
    spout = Events(f"{URL.path}/*.jsonl", fields=FIELDS)
spout.outputs = {"default": list(FIELDS), "began": ["moment"]}

topology = Topology("yahoo")
events = topology.spout("events", spout, tasks=2, event_time="event_time", time_unit="ms")
views = events.filter(lambda event: event.event_type == "view")
campaigns = views.map(lambda view: CAMPAIGNS[view.ad_id], outputs="campaign")
out = campaigns.by("campaign").window(Tumbling(10)).aggregate(n=agg.count(), tasks=1)
ended = out.into(Ended())

result = run(topology, collect=[out, events["began"], ended])
counts = {f"{row.campaign} {row.window_start.timestamp():.0f}": row.n for row in result[out]}
span = usage.between(min(t.moment for t in result[events["began"]]), result[ended][0].moment)
json.dump(span | {"counts": counts}, sys.stdout)
