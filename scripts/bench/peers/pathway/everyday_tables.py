"""Pathway's side of the everyday jobs: JOB FOLDER THREADS.

Each job is the fastest of the programs that were tried, and says what the others were. Static mode
takes a whole file in one commit, so Pathway forgets nothing, and corrects few of its results.
"""

import json
import sys
import time
from collections import deque

from running import pw, run
from workloads import orders

JOB, FOLDER = sys.argv[1:3]
this = pw.this
report = {"counts": {}}


def read(names="rows-*", fields=orders.FIELDS[JOB]):
    schema = pw.schema_from_types(**fields)
    return pw.io.jsonlines.read(f"{FOLDER}/{names}", schema=schema, mode="static")


def read_side():
    return read(orders.SIDE, orders.SIDE_FIELDS[JOB])


def read_at_once():
    """With a reader each, both files are in one commit. That pays only where order matters."""
    return pw.Table.concat_reindex(*map(read, orders.FILES))


def lookup():
    """`asof_now_join` is slower, and `ix` fails on a customer that has no row."""
    rows, customers = read(), read_side()
    joined = rows.join_left(customers, rows.customer == customers.customer)
    return joined.select(customers.country, value=rows.amount)


def asof():
    rows, rates = read_at_once(), read_side()
    joined = rows.asof_join_left(rates, rows.at, rates.at, rows.currency == rates.currency)
    return joined.select(rows.country, value=rows.amount * pw.unwrap(rates.rate))


def distinct():
    """`deduplicate` is slower, since it calls Python for each repeat. `earliest` is no faster."""
    one = pw.reducers.any
    return read().groupby(this.order).reduce(country=one(this.country), value=one(this.amount))


@pw.udf(deterministic=True)
def means(payments: tuple) -> list[tuple[str, int]]:
    results, frame, total = [], deque(), 0
    for _, country, amount in payments:
        if len(frame) == orders.FRAME:
            total -= frame.popleft()
        frame.append(amount)
        total += amount
        results.append((country, int(total / len(frame))))
    return results


def rolling():
    """Pathway has no frame of rows. Its engine sorts each card's payments, and a UDF walks them."""
    payment = pw.make_tuple(this.at, this.country, this.amount)
    cards = read_at_once().groupby(this.card).reduce(payments=pw.reducers.sorted_tuple(payment))
    each = cards.select(result=means(this.payments)).flatten(this.result)
    return each.select(country=this.result[0], value=this.result[1])


def table():
    """Keeps each order's greatest version.

    An upsert session is slower, since it needs a connector in Python, and `argmax` with `ix` is no
    faster. `stream_to_table` applies the changes of one commit in no set order.
    """
    change = pw.make_tuple(this.version, this.deleted, this.country, this.amount)
    last = read().groupby(this.order).reduce(row=pw.reducers.max(change))
    return last.filter(~this.row[1]).select(country=this.row[2], value=this.row[3])


def keep(key, row, time, is_addition):
    if is_addition:
        report["counts"][str(row["country"])] = row["n"], row["total"]


def note_end(_):
    report["ended"] = time.time()


@pw.udf
def note_start(_: int) -> int:
    report["began"] = time.time()
    return 0


results = {job.__name__: job for job in (lookup, asof, distinct, rolling, table)}[JOB]()
totals = results.groupby(this.country).reduce(
    this.country, n=pw.reducers.count(), total=pw.reducers.sum(this.value)
)
pw.io.subscribe(totals, keep, on_time_end=note_end)
# The engine takes this one row once its graph is built and its readers have started.
pw.io.null.write(pw.debug.table_from_markdown("n\n0").select(n=note_start(this.n)))
run()
json.dump(report, sys.stdout)
