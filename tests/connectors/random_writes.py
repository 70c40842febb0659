"""Random writes to a PostgreSQL table. Each gives its row a new number, `n`."""

import itertools
import random

ITEMS = """
CREATE TABLE items (id int PRIMARY KEY, n int, big text);
ALTER TABLE items ALTER big SET STORAGE EXTERNAL;
CREATE SEQUENCE numbers"""
NEXT = "nextval('numbers')"
BIG = "repeat(currval('numbers') || ' ', 1500)"  # stored apart, so an update's log leaves it out


def fill(count, first=0):
    ids = f"generate_series({first}, {first + count - 1})"
    return f"INSERT INTO items SELECT id, {NEXT}, {BIG} FROM {ids} id ON CONFLICT DO NOTHING"


def random_writes(seed, keys=60, *, moves=True):
    """Yields transactions without end. A few truncate, change many rows, or are rolled back."""
    rng, spare = random.Random(seed), itertools.count(1000)

    def statement():
        id, chance = rng.randrange(keys), rng.random()
        if chance < 0.3:
            return fill(1, id)
        if chance < 0.6:
            return f"UPDATE items SET n = {NEXT} WHERE id = {id}"
        if chance < 0.7:
            return f"UPDATE items SET n = {NEXT}, big = {BIG} WHERE id = {id}"
        if chance < 0.8:
            big = "big" if moves else BIG
            return f"UPDATE items SET id = {next(spare)}, n = {NEXT}, big = {big} WHERE id = {id}"
        if chance < 0.95:
            return f"DELETE FROM items WHERE id = {id}"
        return f"UPDATE items SET n = {NEXT}" if chance < 0.99 else f"TRUNCATE items; {fill(keys)}"

    while True:
        body = "; ".join(statement() for _ in range(rng.randint(1, 3)))
        yield f"BEGIN; {body}; {'ROLLBACK' if rng.random() < 0.1 else 'COMMIT'}"
