"""The events of the window benchmark. Each engine makes them before its clock starts."""

import random
from datetime import UTC, datetime, timedelta

FIELDS = ["user", "page", "amount", "size", "at"]
START = datetime(2026, 1, 1, tzinfo=UTC)
WINDOW = timedelta(minutes=1)
LAG = timedelta(seconds=2)


def make(count):
    """1,000 a second over 1,000 users, up to a second out of order."""
    rng = random.Random(0)
    users, pages = [f"user-{n}" for n in range(1000)], [f"/page/{n}" for n in range(50)]
    return [
        (
            rng.choice(users),
            rng.choice(pages),
            rng.randrange(400) / 4,  # so that sums are exact in any order
            rng.randrange(100_000),
            START + timedelta(milliseconds=n + rng.randrange(1000)),
        )
        for n in range(count)
    ]


def expected(count):
    """By user and minute: the count, the sum of `amount` and the greatest `size`."""
    found = {}
    for user, _, amount, size, at in make(count):
        key = f"{user} {(at - START) // WINDOW}"
        n, total, largest = found.get(key, (0, 0, 0))
        found[key] = [n + 1, total + amount, max(largest, size)]
    return found
