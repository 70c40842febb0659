"""The everyday jobs with Bytewax's state for each key.

Each job takes a stream of (a file's name, rows), and returns one of (country, (count, sum)).
"""

import bisect
import functools
import math
from collections import deque
from operator import attrgetter

import bytewax.operators as op
from workloads.orders import FILES, FRAME, HOUR, LAG, SIDE

TIME = attrgetter("at")


class Logic(op.StatefulBatchLogic):
    def snapshot(self):
        """Nothing is copied, since there is no recovery."""


def stateful(keyed, logic):
    stream = op.stateful_batch("state", keyed, lambda _: logic())
    return op.flat_map_batch("results", stream, lambda batch: [result for _, result in batch])


def each_block(blocks, function):
    return op.flat_map("keys", blocks, lambda block: function(*block))


class InOrder(Logic):
    """Holds rows until every file's watermark has passed them, and then calls `take` with them.

    Bytewax has watermarks only inside its windows, and those know nothing of partitions.
    """

    files = FILES

    def __init__(self):
        self.latest, self.held = dict.fromkeys(self.files, -math.inf), []

    def on_batch(self, values):
        for name, row in values:
            self.latest[name] = row.at  # no later row of that file is LAG behind it
            self.held.append(row)
        return self.release(min(self.latest.values()) - LAG), self.RETAIN

    def on_eof(self):
        return self.release(math.inf), self.DISCARD

    def release(self, watermark):
        self.held.sort(key=TIME)
        due = bisect.bisect_left(self.held, watermark, key=TIME)
        rows, self.held = self.held[:due], self.held[due:]
        return self.take(rows)


def lookup(blocks, read_customers):
    customers = functools.cache(lambda: {row.customer: row for row in read_customers()})

    def enrich(cache, order):
        customer = cache.get(order.customer)
        return customer.country if customer else "None", (1, order.amount)

    rows = each_block(blocks, lambda _, rows: rows)
    return op.enrich_cached("lookup", rows, lambda key: customers().get(key), enrich)


class Rates(InOrder):
    """One currency's orders and rates."""

    files = [*FILES, SIDE]

    def __init__(self):
        super().__init__()
        self.rate, self.coming = None, deque()

    def on_batch(self, values):
        if rates := [row for name, row in values if name == SIDE]:
            self.add_rates(rates)
            values = [value for value in values if value[0] != SIDE]
        return super().on_batch(values)

    def add_rates(self, rates):
        self.latest[SIDE] = rates[-1].at
        self.coming = deque(sorted([*self.coming, *rates], key=TIME))

    def take(self, rows):
        results, coming, rate = [], self.coming, self.rate
        for order in rows:
            while coming and coming[0].at <= order.at:
                rate = coming.popleft().rate
            results.append((order.country, (1, order.amount * rate)))
        self.rate = rate
        return results


def asof(blocks):
    keyed = each_block(blocks, lambda name, rows: [(row.currency, (name, row)) for row in rows])
    return stateful(keyed, Rates)


class Seen(Logic):
    """One order's first time. It is never freed, since Bytewax's timers go by the wall clock."""

    until = -math.inf

    def on_batch(self, values):
        results = []
        for order in values:
            if order.at >= self.until:
                self.until = order.at + HOUR
                results.append((order.country, (1, order.amount)))
        return results, self.RETAIN


def distinct(blocks):
    return stateful(
        each_block(blocks, lambda _, rows: [(str(row.order), row) for row in rows]), Seen
    )


class Mean(InOrder):
    """One card's last payments."""

    def __init__(self):
        super().__init__()
        self.frame, self.total = deque(), 0

    def take(self, rows):
        results, frame, total = [], self.frame, self.total
        for payment in rows:
            if len(frame) == FRAME:
                total -= frame.popleft()
            frame.append(payment.amount)
            total += payment.amount
            results.append((payment.country, (1, int(total / len(frame)))))
        self.total = total
        return results


def rolling(blocks):
    keyed = each_block(blocks, lambda name, rows: [(row.card, (name, row)) for row in rows])
    return stateful(keyed, Mean)


class Current(Logic):
    """One order's row. Only the last change of a batch counts."""

    row = None

    def on_batch(self, values):
        old, new = self.row, None if values[-1].deleted else values[-1]
        results = [(old.country, (-1, -old.amount))] if old else []
        if new:
            results.append((new.country, (1, new.amount)))
        self.row = new
        return results, self.RETAIN if new else self.DISCARD


def table(blocks):
    keyed = each_block(blocks, lambda _, rows: [(str(row.order), row) for row in rows])
    return stateful(keyed, Current)
