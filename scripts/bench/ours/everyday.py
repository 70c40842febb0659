"""The everyday jobs, with checkpoints: JOB FOLDER, where the folder is from `orders.write`."""

import json
import sys
from datetime import timedelta

from costs import usage
from workloads import orders
from workloads.order_answers import TOP

from rainband.actors import run
from rainband.topology import Bolt, Table, Topology, agg
from rainband.topology.connectors import JsonLinesSpout

EVENT_TIME = {"event_time": "at", "time_unit": "ms", "lag": timedelta(milliseconds=orders.LAG)}


def summary(stream, field):
    return stream.by("country").aggregate(n=agg.count(), value=agg.sum(field))


def lookup(rows, customers):
    return summary(rows.lookup(customers.to_table("customer"), on="customer"), "amount")


def asof(rows, rates):
    priced = rows.join_asof(rates, on="currency")
    return summary(priced.assign(cost=lambda order: order.amount * order.rate), "cost")


def distinct(rows):
    return summary(rows.distinct("order", within=timedelta(hours=1)), "amount")


def rolling(rows, of=agg.mean("amount"), **frame):  # noqa: B008
    rolled = rows.by("card").rolling(**frame or {"rows": orders.FRAME}).aggregate(usual=of)
    return summary(rolled.assign(cents=lambda payment: int(payment.usual)), "cents")


def table(rows, of=agg.sum("amount")):  # noqa: B008
    current = rows.to_table("order", deleted="deleted")
    return current.by("country").aggregate(n=agg.count(), value=of)


def table_top(rows):
    current = rows.to_table("order", deleted="deleted")
    return summary(current.by("country").top(TOP, by="amount"), "amount")


class Rows(JsonLinesSpout):
    def activate(self):
        self.emit([usage.moment()], stream="began")


class Ended(Bolt):
    outputs = ["moment"]

    def process(self, tup):
        pass

    def finish(self):
        self.emit([usage.moment()])


class Job:
    """A topology in which `steps` reads the input called `source`, and its clock."""

    def __init__(self, steps, source, folder, tasks=2):
        self.topology = Topology(source, guarantee="exactly_once")
        inputs = [self._spout("rows", f"{folder}/rows-*", orders.FIELDS[source], tasks)]
        if fields := orders.SIDE_FIELDS.get(source):
            inputs.append(self._spout("side", f"{folder}/{orders.SIDE}", fields, tasks=1))
        self.out = steps(*inputs)
        self.began, self.ended = [stream["began"] for stream in inputs], self.out.into(Ended())
        self.collect = [self.out, *self.began, self.ended]

    def _spout(self, name, path, fields, tasks):
        spout = Rows(path, fields=fields)
        spout.outputs = {"default": list(fields), "began": ["moment"]}
        timing = EVENT_TIME if "at" in fields else {}
        return self.topology.spout(name, spout, tasks=tasks, **timing)

    def counts(self, result):
        rows = result.table(self.out) if isinstance(self.out, Table) else result[self.out]
        return {str(row.country): [row.n, row.value] for row in rows}

    def report(self, result):
        first = min(tup.moment for stream in self.began for tup in result[stream])
        return usage.between(first, result[self.ended][0].moment) | {"counts": self.counts(result)}


def main():
    name, folder = sys.argv[1:]
    steps = {steps.__name__: steps for steps in (lookup, asof, distinct, rolling, table)}[name]
    job = Job(steps, name, folder)
    json.dump(job.report(run(job.topology, collect=job.collect)), sys.stdout)


if __name__ == "__main__":
    main()
