"""Joins made-up orders with their payments, and finds those not paid within 15 minutes."""

from datetime import datetime, timedelta

from rainband.actors import run
from rainband.topology import ListSpout, Topology, agg

START = datetime(2026, 1, 1, 9)
MINUTE = timedelta(minutes=1)
ORDERS = [(n, 10 + n, START + n * MINUTE) for n in range(100)]
# Every tenth is never paid, and order 7 is paid too late.
PAYMENTS = [(n, at + (20 if n == 7 else 3) * MINUTE) for n, _, at in ORDERS if n % 10]

topology = Topology("payments")
orders = topology.spout(
    "orders", ListSpout(ORDERS, fields=["order", "amount", "at"]), event_time="at"
)
payments = topology.spout(
    "payments", ListSpout(PAYMENTS, fields=["order", "paid"]), event_time="paid", lag=30 * MINUTE
)
joined = orders.join(payments, on="order", within=(0, 15 * MINUTE), how="left")
unpaid = joined.filter(lambda order: order.paid is None)
revenue = joined.filter(lambda order: order.paid).aggregate(total=agg.sum("amount"))

if __name__ == "__main__":
    result = run(topology, collect=[unpaid, revenue])
    print("unpaid:", sorted(order.order for order in result[unpaid]))
    print("paid in time:", result[revenue][0].total)
