"""Works out a dashboard's figures from a file of flights: flights.py FILE

The columns are those of the nycflights13 data set. made_up.py writes a small file like it.
"""

import sys
from datetime import datetime, timedelta

from rainband.actors import run
from rainband.topology import Calendar, Topology, agg
from rainband.topology.connectors import CsvSpout

FIELDS = {"time_hour": datetime, "origin": str, "carrier": str, "tailnum": str, "dep_delay": float}
DAY = Calendar("day", tz="America/New_York")

topology = Topology("flights")
spout = CsvSpout(sys.argv[1], fields=FIELDS)
# The months of that data set are not in order, so no day can close before the end of the file.
flights = topology.spout("flights", spout, event_time="time_hour", lag=timedelta(days=366))
airports = flights.by("origin").aggregate(
    flights=agg.count(),
    delayed=agg.count().where(lambda flight: (flight.dep_delay or 0) > 15),
    p95=agg.quantile("dep_delay", 0.95),
    spread=agg.stddev("dep_delay"),
    aircraft=agg.approx_distinct("tailnum"),
)
daily = flights.by("carrier").window(DAY).aggregate(delay=agg.mean("dep_delay"))
worst = daily.by("window_start").top(1, by="delay")
blamed = worst.by("carrier").aggregate(days=agg.count()).top(3, by="days")

if __name__ == "__main__":
    result = run(topology, collect=[airports, blamed])
    for row in sorted(result[airports]):
        print(f"{row.origin}: {row.delayed / row.flights:.0%} delayed, p95 {row.p95:.0f} minutes")
    for row in sorted(result.table(blamed), key=lambda row: row.rank):
        print(f"{row.carrier} was the latest on {row.days} day(s)")
