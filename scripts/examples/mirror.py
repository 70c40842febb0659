"""Keeps a Delta table equal to PostgreSQL's `customers`, and gives each order its customer's row.

mirror.py POSTGRES_URL KAFKA_SERVERS REGISTRY_URL FOLDER

It reads the Avro topic `orders`, whose records have an `order_id`, a `customer` and `cents`, and
writes the topic `orders-enriched`. FOLDER gets the Delta table and the checkpoints.
"""

import sys

from rainband.actors import run
from rainband.topology import Topology
from rainband.topology.connectors import (
    Avro,
    DeltaSink,
    KafkaSink,
    KafkaSpout,
    PostgresChangesSpout,
)

database, servers, registry, folder = sys.argv[1:]
topology = Topology("mirror", checkpoints=f"{folder}/checkpoints")
avro = Avro(registry)

customers = topology.spout("customers", PostgresChangesSpout(database, "customers"))
customers.into(DeltaSink(f"{folder}/customers", roll_after=5), name="lake")

fields = {"order_id": int, "customer": int, "cents": int}
orders = topology.spout("orders", KafkaSpout(servers, "orders", format=avro, fields=fields))
enriched = orders.lookup(customers, on={"customer": "id"}, name="enrich")
enriched.into(KafkaSink(servers, "orders-enriched", format=avro, key="customer"), name="out")

if __name__ == "__main__":
    run(topology)
