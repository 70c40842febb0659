"""Groups made-up clicks into visits, which end after half an hour without a click."""

from datetime import datetime, timedelta

from rainband.actors import run
from rainband.topology import ListSpout, Session, Topology, agg

CLICKS = [
    (user, page, datetime(2026, 1, 1, 9) + timedelta(minutes=minute))
    for user, page, minute in [
        ("user-1", "/", 0),
        ("user-2", "/prices", 2),
        ("user-1", "/checkout", 12),
        ("user-1", "/prices", 10),  # a little out of order
        ("user-2", "/docs", 50),
        ("user-2", "/", 70),
    ]
]

topology = Topology("sessions")
clicks = topology.spout(
    "clicks",
    ListSpout(CLICKS, fields=["user", "page", "at"]),
    event_time="at",
    lag=timedelta(minutes=5),
)
visits = (
    clicks.by("user")
    .window(Session(timedelta(minutes=30)))
    .aggregate(clicks=agg.count(), landed=agg.first("page"), left=agg.last("page"), tasks=2)
)

if __name__ == "__main__":
    for v in sorted(run(topology, collect=[visits])[visits]):
        print(f"{v.user} at {v.window_start:%H:%M}: {v.clicks} click(s), {v.landed} to {v.left}")
