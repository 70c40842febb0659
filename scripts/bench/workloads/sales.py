"""A CSV file of sales, and the right answer to a window over it."""

import csv
import random
from datetime import UTC, datetime, timedelta

COLUMNS = ["order", "at", "store", "customer", "product", "quantity", "price", "payment"]
START = datetime(2026, 1, 1, tzinfo=UTC)
WINDOW = 60  # seconds
STEP = 5  # milliseconds between rows
PLAIN = ["Green tea", "Rye bread", "Olive oil", "Notebook", "Desk lamp", "AA batteries"]
QUOTED = ["Apples, red", 'Ruler, 12"']
QUOTED_SHARE = 0.03
PAYMENTS = ["card", "cash", "voucher"]


def write(path, count):
    """Writes rows in time order. Returns `answer` for them, worked out without reading the file."""
    rng, found = random.Random(0), {}
    stores = [f"store-{n}" for n in range(100)]
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for n in range(count):
            at = START + timedelta(milliseconds=n * STEP)
            store, quantity, cents = rng.choice(stores), rng.randint(1, 12), rng.randint(50, 20_000)
            product = rng.choice(QUOTED if rng.random() < QUOTED_SHARE else PLAIN)
            when = at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            customer, price = f"C{rng.randrange(100_000):06}", f"{cents / 100:.2f}"
            writer.writerow(
                [10**7 + n, when, store, customer, product, quantity, price, rng.choice(PAYMENTS)]
            )
            key = store, at.timestamp() // WINDOW * WINDOW
            rows, items, total = found.get(key, (0, 0, 0))
            found[key] = rows + 1, items + quantity, total + cents
    return answer((*key, rows, items, total / 100) for key, (rows, items, total) in found.items())


def answer(windows):
    """By store and the window's start: the rows, the sum of `quantity` and of `price` in cents."""
    return {
        f"{store} {start:.0f}": [rows, items, round(total * 100)]
        for store, start, rows, items, total in windows
    }
