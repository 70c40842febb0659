"""Alerts when over a fifth of a path's requests in a minute are server errors.

Give it web server logs in the common format, or nothing for a made-up one.
"""

import re
import sys
from datetime import UTC, datetime, timedelta

from rainband.actors import run
from rainband.topology import ListSpout, Sliding, Topology, agg
from rainband.topology.connectors import TextSpout

REQUEST = re.compile(r'\[(.+?)\] "\S+ ([^ ?]+)\S* [^"]*" (\d{3}) ')
STAMP = "%d/%b/%Y:%H:%M:%S %z"


def made_up_log():
    for second in range(600):
        at = datetime(2026, 1, 1, 9, tzinfo=UTC) + timedelta(seconds=second)
        for path in ("/", "/checkout"):
            status = 503 if path == "/checkout" and 300 <= second < 320 else 200
            yield [f'192.0.2.1 - - [{at:{STAMP}}] "GET {path} HTTP/1.1" {status} 512']


def parse(tup):
    if not (found := REQUEST.search(tup.line)):
        raise ValueError("not a line of the common log format")
    return datetime.strptime(found[1], STAMP), found[2], int(found[3]) >= 500


topology = Topology("alerts")
log = TextSpout(sys.argv[1:]) if sys.argv[1:] else ListSpout(made_up_log(), fields=["line"])
requests = topology.spout("log", log).map(parse, outputs=["at", "path", "failed"], name="parse")
alerts = (
    requests.with_time("at", lag=10)
    .by("path")
    .window(Sliding(timedelta(minutes=1), every=30))
    .aggregate(requests=agg.count(), error_rate=agg.mean("failed"))
    .filter(lambda minute: minute.requests >= 10 and minute.error_rate > 0.2)
)

if __name__ == "__main__":
    result = run(topology, collect=[alerts, requests.errors])
    for alert in result[alerts]:
        print(f"{alert.window_start:%F %T} {alert.path!r}: {alert.error_rate:.0%} errors")
    print(f"{len(result[requests.errors])} unreadable line(s)")
