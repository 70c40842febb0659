import copy
import dataclasses
import struct
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rainband.actors.task.time.partitions import to_micros
from rainband.actors.wire.codec import Row, decode
from rainband.topology.core import pickling
from rainband.topology.core.times import micros

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.sampled_from([255, 256, -1, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1]),
    st.floats(),
    st.text(st.characters()),
    st.integers(0, 300).map(lambda size: "abcdefghijklmnopq"[size % 17 :] * (size // 17)),
    st.binary(),
    st.decimals(allow_nan=False),
    st.sampled_from(["NaN", "-NaN7", "-0.00", "1E+400", "7" * 200]).map(Decimal),
    st.dates(),
    st.datetimes(timezones=st.sampled_from([None, UTC, timezone(timedelta(hours=2))])),
)
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)


def encoded(values, row=None):
    row = row or Row()
    row.encode(values, ("field",) * len(values))
    return row.contents(), row.definitions, row.parts


@given(st.lists(st.lists(anything, max_size=5), max_size=3))
def test_values_come_back_equal_and_of_the_same_type(rows):
    row = Row()
    for values in rows:
        assert repr(decode(*encoded(values, row))) == repr(values)


@given(st.lists(st.text("a\0\x7f", max_size=17), min_size=1, max_size=200))
def test_short_texts_that_repeat_or_nearly_do_are_not_confused(texts):
    assert decode(*encoded(texts * 2)) == texts * 2


@given(st.binary(min_size=8, max_size=8))
def test_floats_keep_every_bit(bits):
    (value,) = struct.unpack("d", bits)
    assert struct.pack("d", *decode(*encoded([value]))) == struct.pack("d", value)


@given(scalars, st.data())
def test_a_cut_payload_is_refused_not_overrun(value, data):
    contents, *_ = encoded([value, ""] if value in (None, True, False, "") else [value])
    cut = data.draw(st.integers(1, len(contents) - 1))
    try:
        assert decode(contents[:cut], None) == [value]
    except ValueError as error:
        assert "ends in the middle" in str(error)


def test_a_list_that_is_in_a_value_twice_or_in_itself_stays_one_list():
    once, ring = [1], []
    ring.append(ring)
    twice = {"a": once, "b": [once]}
    del once
    twice, ring = decode(*encoded([twice, ring]))
    assert twice["a"] is twice["b"][0] and ring[0] is ring


def test_subclasses_of_scalars_keep_their_class():
    values = [type("Mine", (base,), {})("1") for base in (str, int, float)]
    assert [type(value) for value in decode(*encoded(values))] == [type(v) for v in values]


def test_a_class_that_cannot_be_imported_is_defined_apart_from_its_values():
    @dataclasses.dataclass
    class Point:
        x: int

    contents, definitions, _ = encoded([Point(1), [Point(2)]])
    assert len(definitions) == 1 and len(contents) < 400
    assert decode(contents, definitions) == [Point(1), [Point(2)]]


def test_loading_a_copy_of_a_class_leaves_the_original_alone():
    class Mine:
        def method(self):
            pass

    method = Mine.method
    assert type(pickling.loads(pickling.dumps(Mine()))) is Mine
    assert Mine.method is method


def test_a_row_is_usable_after_a_refusal():
    row = Row()
    with pytest.raises(ValueError, match="cannot be pickled"):
        encoded([[1, (n for n in [])]], row)
    assert decode(*encoded([[1]], row)) == [[1]]


@pytest.mark.parametrize("size", [4, 1000])  # the large go past the pickler's own buffer
def test_arrays_of_any_layout_are_captured_and_arrive_with_memory_of_their_own(size):
    grid = np.arange(size * size, dtype=float).reshape(size, size)
    frozen = np.frombuffer(grid.tobytes())
    values = [grid, grid.T, grid[::2, 1:], frozen, bytearray(grid.tobytes()), "after"]
    expected, contents = copy.deepcopy(values), encoded(values)
    grid[:] = 0
    first, second = decode(*contents), decode(*contents)
    assert all(map(np.array_equal, first, expected)) and not first[3].flags.writeable
    first[0][:] = -1
    assert np.array_equal(second[0], expected[0])


def test_a_value_that_pickles_past_the_limit_is_refused_before_it_is_copied():
    with pytest.raises(ValueError, match="the limit is 128 MiB"):
        encoded([np.zeros(129 << 20, np.uint8)])


def test_dates_from_all_over_the_calendar_cross():
    row, days = Row(), range(1, datetime.max.toordinal() + 1, 37)
    for day in [*days, *range(730_000, 732_000), days.stop - 1]:
        value = datetime.fromordinal(day) + timedelta(0, day * 7919 % 86_400, day % 10**6)
        row.encode([value], ("at",))
        assert decode(row.contents(), None) == [value] and to_micros(value) == micros(value)
