"""Keeps each country's revenue by New York's days in a SQL table: revenue.py FOLDER DATABASE

An order gets the customer and the rate of its own moment. made_up.py writes the files.
"""

import sys
from datetime import datetime, timedelta

from rainband.actors import run
from rainband.topology import Calendar, Topology, agg
from rainband.topology.connectors import CsvSpout, SqlSink

folder, database = sys.argv[1:]
topology = Topology("revenue", guarantee="exactly_once")


def read(name, **fields):
    spout = CsvSpout(f"{folder}/{name}.csv", fields={**fields, "at": datetime})
    return topology.spout(name, spout, event_time="at", lag=60)


orders = read("orders", order_id=int, customer=int, currency=str, cents=int)
changes = read("customers", op=str, id=int, country=str)
customers = changes.to_table("id", deleted=lambda row: row.op == "delete").select("id", "country")
revenue = (
    orders.distinct("order_id", within=timedelta(hours=1))
    .join_asof(customers, on={"customer": "id"})
    .join_asof(read("rates", currency=str, rate=float), on="currency")
    .assign(euros=lambda order: order.cents * order.rate / 100)
    .by("country")
    .window(Calendar("day", tz="America/New_York"), allowed_lateness=timedelta(hours=1))
    .aggregate(orders=agg.count(), euros=agg.sum("euros"), p95=agg.quantile("euros", 0.95))
)
revenue.into(SqlSink(database, "revenue"))  # a late order corrects its day's row

if __name__ == "__main__":
    print(f"{run(topology).counts[revenue.component].late} order(s) came too late to count")
