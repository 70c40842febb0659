"""The everyday jobs with state sharded by hand: Bytewax moves whole lists, and sees few keys.

Each job takes a stream of (a file's name, rows), and returns one of (country, (count, sum)).
"""

import functools
import math
import zlib
from collections import defaultdict, deque
from operator import attrgetter

import bytewax.operators as op
from everyday_keyed import InOrder, Logic, Rates, each_block
from workloads.orders import FILES, FRAME, HOUR, LAG, SIDE

SHARDS = [str(n) for n in range(16)]


def sharded(blocks, logic, shard_of):
    def split(name, rows):
        shards = defaultdict(list)
        for row in rows:
            shards[shard_of(row)].append(row)
        return [(shard, (name, rows)) for shard, rows in shards.items()]

    stream = op.stateful_batch("state", each_block(blocks, split), lambda _: logic())
    return op.flat_map("results", stream, lambda keyed: keyed[1])


def shard_of_id(row):
    return SHARDS[row.order % len(SHARDS)]


class Lists(InOrder):
    """Takes a list of rows in each value, and gives one list of results."""

    def on_batch(self, values):
        for name, rows in values:
            self.latest[name] = rows[-1].at
            self.held += rows
        return self.release(min(self.latest.values()) - LAG), self.RETAIN

    def release(self, watermark):
        return [super().release(watermark)]


def lookup(blocks, read_customers):
    customers = functools.cache(lambda: {row.customer: row for row in read_customers()})

    def enrich(_, rows):
        get = customers().get
        return [
            (customer.country if (customer := get(order.customer)) else "None", (1, order.amount))
            for order in rows
        ]

    return each_block(blocks, enrich)


class ListedRates(Rates, Lists):
    def on_batch(self, values):
        for name, rows in values:
            if name == SIDE:
                self.add_rates(rows)
        return Lists.on_batch(self, [value for value in values if value[0] != SIDE])


def asof(blocks):
    return sharded(blocks, ListedRates, attrgetter("currency"))


class Seen(Logic):
    """The ids of the last hour, each with the time at which it is forgotten."""

    def __init__(self):
        self.latest, self.until, self.due = dict.fromkeys(FILES, -math.inf), {}, deque()

    def on_batch(self, values):
        results, until = [], self.until
        for name, rows in values:
            self.latest[name], added = rows[-1].at, []
            for order in rows:
                if order.at >= until.get(order.order, 0):
                    until[order.order] = order.at + HOUR
                    added.append(order.order)
                    results.append((order.country, (1, order.amount)))
            self.due.append((rows[-1].at + LAG + HOUR, added))
        watermark = min(self.latest.values()) - LAG
        while self.due and self.due[0][0] < watermark:
            for key in self.due.popleft()[1]:
                if until.get(key, math.inf) < watermark:
                    del until[key]
        return [results], self.RETAIN


def distinct(blocks):
    return sharded(blocks, Seen, shard_of_id)


class Means(Lists):
    """The last payments of each of a shard's cards."""

    def __init__(self):
        super().__init__()
        self.cards = defaultdict(lambda: [deque(), 0])

    def take(self, rows):
        results, cards = [], self.cards
        for payment in rows:
            frame, total = card = cards[payment.card]
            if len(frame) == FRAME:
                total -= frame.popleft()
            frame.append(payment.amount)
            card[1] = total = total + payment.amount
            results.append((payment.country, (1, int(total / len(frame)))))
        return results


def rolling(blocks):
    return sharded(blocks, Means, lambda row: SHARDS[zlib.crc32(row.card.encode()) % len(SHARDS)])


class Rows(Logic):
    """The rows of a shard's orders. Only an order's last change in a batch counts."""

    def __init__(self):
        self.rows = {}

    def on_batch(self, values):
        results, rows = [], self.rows
        for key, new in {row.order: row for _, changes in values for row in changes}.items():
            if old := rows.pop(key, None):
                results.append((old.country, (-1, -old.amount)))
            if not new.deleted:
                rows[key] = new
                results.append((new.country, (1, new.amount)))
        return [results], self.RETAIN


def table(blocks):
    return sharded(blocks, Rows, shard_of_id)
