import dataclasses
import enum
from collections import Counter, namedtuple
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainband.topology import EmitError
from rainband.topology.core.keyhash import key_hash, owner

Colour = enum.Enum("Colour", "RED")
Pair = namedtuple("Pair", "a b")


@dataclasses.dataclass(frozen=True)
class Point:
    x: int


# These decide where stored state lives. They must never change.
PINNED = [
    ("", 0xF52A15E9A9B5E89B),
    ("the", 0x901962260B6A34D5),
    ("naïve 😀", 0x087610B99438F222),
    ("long " * 20, 0x36B0FB278CEB791B),
    (b"bytes", 0xD30345FEF8AC3570),
    (0, 0x0000000000000000),
    (-1, 0xDA26E52FA3730902),
    (2**70, 0x852527F5DF18EBBA),
    (1.5, 0x022CC6969AFA51EB),
    (float("nan"), 0x43A5E5575FC95241),
    (None, 0x79AE7A1DAF1BFED6),
    (("a", 1), 0xC8CF9222CEC4AD22),
    (frozenset([1, 2]), 0xCF1A98CBC4E7EC08),
    (date(2024, 2, 29), 0x73860F0A86A23BBE),
    (datetime(1969, 7, 20, 20, 17, tzinfo=UTC), 0x8C2C92021F75FF43),
    (timedelta(seconds=1), 0x8CB05820D2563715),
    (UUID(int=1), 0xD9B887BB4A25BF92),
    (Colour.RED, 0x5B47B5DE4B6E9D5E),
    (Point(1), 0x2B9966286EEEEDD7),
]


@pytest.mark.parametrize(("key", "expected"), PINNED)
def test_pinned_values(key, expected):
    assert key_hash(key) == expected


@given(st.integers(-(2**53), 2**53))
def test_equal_whole_numbers_agree(n):
    forms = [n, float(n), Decimal(n), Fraction(n), complex(n), np.int64(n), np.float64(n)]
    assert len({key_hash(form) for form in forms}) == 1
    assert len({key_hash((form, "x")) for form in forms}) == 1


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_equal_fractions_agree(x):
    assert key_hash(x) == key_hash(Decimal(x)) == key_hash(Fraction(x))


@given(st.text())
def test_kinds_of_text_agree(text):
    assert key_hash(text) == key_hash(type("Mine", (str,), {})(text))


@given(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)), st.integers(-720, 720))
def test_one_instant_agrees_in_every_zone(naive, minutes):
    instant = naive.replace(tzinfo=UTC)
    assert key_hash(instant) == key_hash(instant.astimezone(timezone(timedelta(minutes=minutes))))


@pytest.mark.parametrize(
    "equals",
    [
        (1, True, np.True_, enum.IntEnum("One", "ONE").ONE),
        (0.0, -0.0, False),
        (float("nan"), float("nan"), Decimal("NaN"), np.float32("nan")),
        ("red", np.str_("red"), enum.StrEnum("Word", "RED").RED),
        ((1, "b"), Pair(1.0, "b")),
        (frozenset([1, 9, "x"]), frozenset(["x", 9.0, 1])),
        (np.datetime64("2020-01-01"), np.datetime64("2020-01-01T00:00:00.000000000")),
    ],
)
def test_other_equal_keys_agree(equals):
    assert len({key_hash(key) for key in equals}) == 1


@pytest.mark.parametrize("key", [[1], {}, {1}, object(), (1, []), np.zeros(2), np.array(1)])
def test_keys_without_a_stable_identity_are_refused(key):
    with pytest.raises(EmitError, match="cannot be a grouping key"):
        key_hash(key)


@pytest.mark.parametrize(
    "make", [int, "user-{}".format, lambda n: (n % 7, n // 7), lambda n: n << 32]
)
def test_keys_spread_evenly(make):
    shares = Counter(owner(key_hash(make(n)), 7) for n in range(14_000))
    assert sorted(shares) == list(range(7)) and all(1800 < n < 2200 for n in shares.values())
