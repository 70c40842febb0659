"""The inputs of the everyday jobs: a lookup, an as-of join, distinct, a rolling mean and a table.

Each job has a function that makes its rows in order of arrival. `write` deals them to two files of
JSON Lines, like the partitions of a topic.
"""

import random
from collections import namedtuple
from pathlib import Path

START = 1_767_225_600_000  # 2026-01-01; all times are in milliseconds
STEP = 100  # between rows
LAG = STEP * STEP  # a row is less than this far out of order
HOUR = 3_600_000
FRAME = 20  # payments in a rolling mean
KEYS = 10_000  # customers, or cards
HOT_SHARE = 0.9
COUNTRIES = ["BR", "CA", "DE", "ES", "FR", "GB", "IN", "JP", "MX", "US"]
CURRENCIES = [f"C{n:02}" for n in range(20)]
FILES = ["rows-0.jsonl", "rows-1.jsonl"]
SIDE = "side.jsonl"  # the right side of a join

# Each job's fields, and those of its right side.
FIELDS = {
    "lookup": {"order": int, "customer": str, "amount": int},
    "asof": {"order": int, "at": int, "currency": str, "country": str, "amount": int},
    "distinct": {"order": int, "at": int, "country": str, "amount": int},
    "rolling": {"order": int, "at": int, "card": str, "country": str, "amount": int},
    "table": {"order": int, "version": int, "deleted": bool, "country": str, "amount": int},
}
SIDE_FIELDS = {
    "lookup": {"customer": str, "name": str, "country": str},
    "asof": {"currency": str, "at": int, "rate": int},
}

Input = namedtuple("Input", ["rows", "side"], defaults=[()])


class Draw:
    """Seeded values. With `hot`, `key` gives its first choice nine times in ten."""

    def __init__(self, hot):
        self.share, self.hot = random.Random(0).random, hot

    def below(self, bound):
        return int(self.share() * bound)

    def is_hot(self):
        return self.hot and self.share() < HOT_SHARE

    def key(self, choices):
        return choices[0 if self.is_hot() else self.below(len(choices))]

    def country(self):
        return COUNTRIES[self.below(len(COUNTRIES))]

    def amount(self):
        return 50 + self.below(100_000)

    def time(self, n):
        """The time of row `n`. No two rows have the same."""
        return START + (n + self.below(STEP)) * STEP + n % STEP


def lookup(draw, count, keys):
    """Orders, and each customer's row. One customer in fifty has none."""
    names = [f"customer-{n}" for n in range(keys)]
    side = [(name, f"Name {n}", draw.country()) for n, name in enumerate(names) if n % 50 != 49]
    return Input([(n, draw.key(names), draw.amount()) for n in range(count)], side)


def asof(draw, count, keys):
    """Orders, and a first rate for each currency, then a new one for every twenty orders."""
    side = [(currency, START - 1, 1000) for currency in CURRENCIES]
    for n in range(0, count, 20):
        side.append((draw.key(CURRENCIES), draw.time(n), 500 + draw.below(1000)))
    rows = [
        (n, draw.time(n), draw.key(CURRENCIES), draw.country(), draw.amount()) for n in range(count)
    ]
    return Input(rows, side)


def distinct(draw, count, keys):
    """Orders, of which a fifth repeat one of the last half hour, with a later time.

    The hot order is another one every half hour, so that no id is seen for longer than an hour.
    """
    rows, half_hour = [], HOUR // STEP // 2
    for n in range(count):
        first = n
        if draw.is_hot():
            first = n - n % half_hour
        elif draw.share() < 0.2:
            first = rows[earlier][0] if (earlier := n - 1 - draw.below(half_hour)) >= 0 else n
        if n - half_hour < first < n and rows[first][0] == first:
            rows.append((first, draw.time(n), *rows[first][2:]))
        else:
            rows.append((n, draw.time(n), draw.country(), draw.amount()))
    return Input(rows)


def rolling(draw, count, keys):
    """Payments by card."""
    cards = [f"card-{n}" for n in range(keys)]
    return Input(
        [(n, draw.time(n), draw.key(cards), draw.country(), draw.amount()) for n in range(count)]
    )


def table(draw, count, keys):
    """Changes to a tenth as many orders, of which one in ten is a delete. A country may be hot."""
    ids = count // 10 + 1
    return Input(
        [
            (draw.below(ids), n, draw.share() < 0.1, draw.key(COUNTRIES), draw.amount())
            for n in range(count)
        ]
    )


MAKERS = {make.__name__: make for make in (lookup, asof, distinct, rolling, table)}


def write(folder, job, count, hot=False, keys=KEYS):
    """Writes a job's files, and returns its `Input`. All changes to one order are in one file."""
    made = MAKERS[job](Draw(hot), count, keys)
    if job == "table":
        parts = [[row for row in made.rows if row[0] % 2 == half] for half in (0, 1)]
    else:
        parts = made.rows[::2], made.rows[1::2]
    Path(folder).mkdir(parents=True)
    for name, rows in zip(FILES, parts, strict=True):
        _write_rows(Path(folder, name), FIELDS[job], rows)
    if made.side:
        _write_rows(Path(folder, SIDE), SIDE_FIELDS[job], made.side)
    return made


def _write_rows(path, fields, rows):
    import msgspec  # Pathway imports this module too, and has no msgspec

    row = msgspec.defstruct("Row", list(fields), gc=False)
    path.write_bytes(msgspec.json.Encoder().encode_lines(row(*values) for values in rows))
