"""Writes made-up input for revenue.py, flights.py and fraud.py into a folder: made_up.py FOLDER"""

import csv
import random
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 3, 6, tzinfo=UTC)  # New York's clocks go forward two days later
DAYS = 4
RATES = {"EUR": 1.0, "USD": 0.92, "GBP": 1.17}


def moment(share, late_by=0):
    return (START + timedelta(seconds=int(share * DAYS * 86400) - late_by)).isoformat()


def orders(rng, count):
    """Some are late, some by hours, and some are sent twice."""
    for number in range(count):
        late_by = rng.choices([0, rng.randrange(600), rng.randrange(20_000)], [90, 8, 2])[0]
        who, currency = rng.randrange(210), rng.choice(list(RATES))
        order = [number, who, currency, rng.randrange(100, 9000), moment(number / count, late_by)]
        yield from [order] * (2 if rng.random() < 0.03 else 1)


def customers(rng):
    """Some move, and some close their account."""
    countries = ["DE", "FR", "GB", "US"]
    yield from (["upsert", id, rng.choice(countries), moment(-1)] for id in range(200))
    for number in range(300):
        op = "delete" if rng.random() < 0.1 else "upsert"
        yield [op, rng.randrange(200), rng.choice(countries), moment(number / 300)]


def rates(rng):
    for hour in range(-24, DAYS * 24):
        for currency, usual in RATES.items():
            yield [currency, round(usual * rng.uniform(0.98, 1.02), 4), moment(hour / DAYS / 24)]


def flights(rng):
    for number in range(5000):
        delay = "NA" if rng.random() < 0.02 else round(rng.expovariate(1 / 20)) - 10
        origin, carrier = rng.choice(["EWR", "JFK", "LGA"]), rng.choice(["AA", "B6", "DL", "UA"])
        yield [moment(number / 5000), origin, carrier, f"N{rng.randrange(400)}", delay]


def payments(rng, first, last):
    """Every thousandth is far larger than its card's others."""
    for number in range(first, last):
        amount = 5000 if number % 1000 == 999 else rng.randrange(20, 60)
        yield [number, rng.randrange(20), amount, moment(number / 10_000)]


def write(folder, order_count=40_000):
    rng = random.Random(1)
    files = {
        "orders": ("order_id customer currency cents at", orders(rng, order_count)),
        "customers": ("op id country at", customers(rng)),
        "rates": ("currency rate at", rates(rng)),
        "flights": ("time_hour origin carrier tailnum dep_delay", flights(rng)),
        "payments-past": ("id card amount at", payments(rng, 0, 8990)),
        "payments-live": ("id card amount at", payments(rng, 8990, 10_000)),
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, (header, rows) in files.items():
        with Path(folder, f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header.split(), *rows])


if __name__ == "__main__":
    write(sys.argv[1])
