"""A shop's made-up orders, without end: priced, checked for fraud, and added up by region.

rainband run scripts/examples/orders.py --ui [-- --slow | --failing]
"""

import argparse
import random
import time

from rainband.actors import run
from rainband.topology import Bolt, Spout, Topology, Tumbling, agg

RATE = 3000  # orders a second
CURRENCIES = {"americas": "USD", "asia": "JPY", "britain": "GBP", "europe": "EUR"}
EUROS = {"USD": 0.92, "JPY": 0.0061, "GBP": 1.17, "EUR": 1.0}


class Orders(Spout):
    """Orders come due at a steady rate, whether or not they are read, as in a queue."""

    outputs = ["id", "at", "customer", "region", "amount", "currency"]

    def __init__(self, strange):
        self.strange = strange  # the share in a currency that has no rate

    def open(self):
        self.next = int(time.time() * RATE)

    def next_tuple(self):
        for _ in range(min(self.backlog(), 50)):
            if self.next % self.task.count == self.task.index:
                self.emit(self.order(self.next))
            self.next += 1

    def order(self, id):
        dice = random.Random(id)
        region, currency = dice.choice(list(CURRENCIES.items()))
        amount = round(dice.lognormvariate(3.5, 1) / EUROS[currency], 2)
        currency = "CHF" if dice.random() < self.strange else currency
        return [id, id / RATE, f"c-{dice.randrange(50_000)}", region, amount, currency]

    def backlog(self):
        return max(int(time.time() * RATE) - self.next, 0)

    def positions(self):
        return {self.task.index: self.next}

    def seek(self, positions):
        self.next = positions.get(self.task.index, self.next)


class Price(Bolt):
    outputs = ["id", "customer", "region", "euros"]

    def process(self, order):
        euros = round(order.amount * EUROS[order.currency], 2)
        self.metrics.histogram("order_euros").observe(euros)
        self.emit([order.id, order.customer, order.region, euros])


class Fraud(Bolt):
    outputs = ["id", "customer", "euros"]

    def __init__(self, delay):
        self.delay = delay

    def process(self, order):
        if self.delay:
            time.sleep(self.delay)  # as if it asked another service about each order
        if order.euros > 300:
            self.emit([order.id, order.customer, order.euros])


class Review(Bolt):
    def __init__(self, down):
        self.down = down

    def process(self, order):
        self.metrics.counter("flagged", size="large" if order.euros > 1000 else "medium").inc()
        if self.down:
            self.set_problem("the review desk's server does not answer")


class Report(Bolt):
    def process(self, row):
        print(f"{row.window_end:%T} {row.region}: {row.orders:,} orders, €{row.euros:,.0f}")


class Rejects(Bolt):
    def process(self, error):
        self.metrics.counter("rejected", error=error.error_type).inc()


def build(slow=False, failing=False):
    topology = Topology("orders")
    orders = topology.spout("orders", Orders(0.04 if failing else 0), event_time="at", lag=1)
    priced = topology.bolt("price", Price(), inputs=orders)
    fraud = Fraud(0.001 if slow else 0)
    flagged = topology.bolt("fraud", fraud, inputs=priced.by("customer"), tasks=2)
    topology.bolt("review", Review(down=failing), inputs=flagged)
    windows = priced.by("region").window(Tumbling(5))
    revenue = windows.aggregate(name="revenue", orders=agg.count(), euros=agg.sum("euros"))
    topology.bolt("report", Report(), inputs=revenue)
    topology.bolt("rejects", Rejects(), inputs=priced.errors)
    return topology


parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("--slow", action="store_true", help="the fraud check cannot keep up")
parser.add_argument("--failing", action="store_true", help="bad orders, and a server that is down")
# Tasks import this file too, and their command lines are Ray's.
topology = build(**vars(parser.parse_known_args()[0]))

if __name__ == "__main__":
    run(topology)
