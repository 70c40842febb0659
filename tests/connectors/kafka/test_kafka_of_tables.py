"""KafkaSink with a `Table`, against a real broker."""

import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from changing import DELETE, PUT, busy_table, table_of
from faulted import simulate_faults
from parts import until

from rainband.actors import Faults, simulate
from rainband.topology import TopologyError
from rainband.topology.connectors import KafkaSink

pytestmark = pytest.mark.xdist_group("kafka")  # the files that share the broker


def read(broker, topic, count):
    return until(lambda: len(messages := broker.read(topic)) >= count and messages)


def write(broker, changes, fields, key, **options):
    topic = broker.topic(cleanup_policy="compact")
    topology, table = table_of(changes, fields, key)
    table.into(KafkaSink(broker.address, topic, **options))
    simulate(topology)
    return read(broker, topic, len(changes))


@pytest.mark.slow
@pytest.mark.parametrize("key", [["a", "b"], pytest.param(["b"], marks=pytest.mark.long)])
def test_the_topic_folds_to_the_table_through_faults(broker, key):
    topic = broker.topic(3)
    topology, table, expected = busy_table(1, key, checkpoint_interval=0.1)
    table.into(KafkaSink(broker.address, topic), tasks=2)
    simulate_faults(topology, faults=Faults(crashes=2, spacing=150))
    messages, rows, partitions = read(broker, topic, 300), {}, {}
    assert len(messages) == 300
    for message in messages:
        assert partitions.setdefault(message.key(), message.partition()) == message.partition()
        rows[message.key()] = message.value()
    found = [tuple(json.loads(value).values()) for value in rows.values() if value is not None]
    assert sorted(found, key=lambda row: row[2]) == expected


@dataclass(frozen=True)
class Place:
    x: float
    note: str = field(compare=False)


ONE = datetime(2024, 11, 3, 1, tzinfo=ZoneInfo("America/New_York"))
SPELLINGS = {
    "é".encode(): ["é"],
    b"": [""],
    b"null": [None],
    b'"null"': ["null"],
    b'""null""': ['"null"'],
    b"100": [100, 100.0, Decimal("1E+2"), Decimal("100.00"), np.int8(100), np.float32(100)],
    b"0": [0, -0.0],
    b"0.5": [0.5, Decimal("0.50")],
    b'"NaN"': [float("nan"), Decimal("NaN")],
    b'"-Infinity"': [float("-inf")],
    b'"2024-11-03T05:00:00Z"': [ONE, ONE.astimezone(UTC), pd.Timestamp("2024-11-03T10:30+05:30")],
    b'"2024-11-03T06:00:00Z"': [ONE.replace(fold=1)],
    b'[1,"2024-11-03T05:00:00Z"]': [(1.0, ONE), (1, ONE.astimezone(UTC))],
    b"[1,2]": [frozenset([2, 1.0]), frozenset([1, 2])],
    b'{"x":1}': [Place(1.0, "a"), Place(1, "b")],
}


def test_equal_keys_have_the_same_bytes_and_other_keys_do_not(broker):
    changes = [[PUT, key] for keys in SPELLINGS.values() for key in keys]
    found = [message.key() for message in write(broker, changes, ["k"], "k")]
    assert found == [data for data, keys in SPELLINGS.items() for _ in keys]


@pytest.mark.parametrize(
    ("key", "expected"),
    [(["shop", "at"], b'{"at":"2024-11-03T05:00:00Z","shop":null}'), ([], b"{}")],
)
def test_any_other_number_of_fields_makes_an_object(broker, key, expected):
    changes = [[PUT, None, ONE, 1], [DELETE, None, ONE, None]]
    row, tombstone = write(broker, changes, ["shop", "at", "n"], key)
    assert json.loads(row.value()) == {"shop": None, "at": "2024-11-03T01:00:00-04:00", "n": 1}
    assert (row.key(), tombstone.key(), tombstone.value()) == (expected, expected, None)


def test_a_tombstone_is_made_of_the_key_alone(broker):
    changes = [[PUT, 1, 2, "text", {"h": "x"}, 1.5], [DELETE, 1, 2, 0, "no headers", "no time"]]
    began, options = time.time(), {"format": "text", "headers": "h", "timestamp": "at"}
    row, tombstone = write(broker, changes, ["a", "b", "v", "h", "at"], ["a", "b"], **options)
    assert (row.value(), row.headers(), row.timestamp()[1]) == (b"text", [("h", b"x")], 1500)
    assert (tombstone.value(), tombstone.headers()) == (None, None)
    assert tombstone.timestamp()[1] >= int(began) * 1000


def test_settings_that_would_move_a_row_are_refused():
    _, table = table_of([], ["k", "v"], "k")
    with pytest.raises(TopologyError, match=r"\['v'\].*\['k'\].*Leave key= out.*changes\(\)"):
        table.into(KafkaSink("127.0.0.1:1", "t", key="v"))
    with pytest.raises(TopologyError, match="set it to 'consistent'"):
        table.into(KafkaSink("127.0.0.1:1", "t", config={"partitioner": "random"}))
    table.into(KafkaSink("127.0.0.1:1", "t", key="k"))
