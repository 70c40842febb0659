"""Packed columns, and the rows in a stored segment, give back just what they were given."""

import pickle
from datetime import UTC, date, datetime, timedelta, timezone

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from rainband.topology.arrow import buffers
from rainband.topology.core.binary.packed import Packer
from rainband.topology.core.binary.rows import RowWriter, read_rows, unpacked
from rainband.topology.core.tuples import make_tuple, tuple_type

KINDS = [
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.text(max_size=5),
    st.text("ab", max_size=40),
    st.datetimes().map(lambda moment: moment.replace(fold=0)),
    st.datetimes().map(lambda moment: moment.replace(tzinfo=UTC, fold=0)),
]
OTHERS = st.sampled_from(
    [2**63, b"a", date.min, datetime(2025, 1, 1, tzinfo=timezone(timedelta(hours=1)))]
)
SCALARS = st.one_of(st.none(), st.booleans(), st.just("\ud800"), *KINDS)
ALIKE = st.one_of([st.lists(st.none() | kind, min_size=1, max_size=20) for kind in KINDS])


def pack(packer, values):
    for value in values:
        packer.add(value)
    return packer.take()


@given(st.lists(ALIKE | st.lists(SCALARS | OTHERS, max_size=6), max_size=3))
def test_one_packer_gives_back_each_column(columns):
    packer = Packer()
    assert repr([pack(packer, values).values() for values in columns]) == repr(columns)


@given(ALIKE, st.integers(0, 19))
def test_arrow_reads_a_packed_column_and_any_slice_of_that_is_packed_again(values, start):
    kind = pa.array(values).type
    array = buffers.as_array(pack(Packer(), values), kind)
    array.validate(full=True)
    assert repr(array.to_pylist()) == repr(pa.array(values).to_pylist())
    if start < len(values) and kind != pa.null():
        assert repr(buffers.as_packed(array[start:]).values()) == repr(values[start:])


@given(ALIKE | st.lists(SCALARS, min_size=1), st.data())
def test_any_cut_of_a_column_pickles_with_its_values(values, data):
    start = data.draw(st.integers(0, len(values) - 1))
    stop = data.draw(st.integers(start + 1, len(values)))
    cut = pickle.loads(pickle.dumps(pack(Packer(), values).cut(start, stop)))
    assert repr(list(cut)) == repr(cut[:]) == repr(values[start:stop])


@given(st.lists(SCALARS | OTHERS, min_size=1, max_size=4))
def test_a_packed_row_is_saved_as_its_tuple(values):
    cls = tuple_type(tuple(f"f{index}" for index in range(len(values))))
    row, wanted = RowWriter().packed(make_tuple(cls, values)), repr(tuple(values))
    assert repr(unpacked(row)) == repr(pickle.loads(pickle.dumps(row))) == wanted
    if type(row) is not tuple:
        assert repr(read_rows(RowWriter().encode(0, [row]))[0]) == wanted


@given(st.recursive(SCALARS | OTHERS, lambda inner: st.lists(inner) | st.lists(inner).map(tuple)))
def test_rows_are_stored_exactly_or_declined(value):
    if (data := RowWriter().encode(0, value)) is not None:
        assert repr(read_rows(data)) == repr(value)


def test_rows_are_declined_if_a_list_is_there_twice_or_they_are_huge():
    writer, shared = RowWriter(), []
    assert read_rows(writer.encode(0, ([(1, "a")], []))) == ([(1, "a")], [])
    holder = ([],)
    for value in [shared, shared], [holder, holder], ["x" * 1000] * 2000:
        assert writer.encode(0, value) is None
    shared.append(shared)
    assert writer.encode(0, shared) is None


def test_rows_that_format_2_has_stored_are_read():
    moment = datetime(1970, 1, 1, 0, 0, 0, 5)
    value = [None, False, True, 7, -1, 0.5, "a", "é", (moment, moment.replace(tzinfo=UTC))]
    stored = bytes.fromhex(
        "72 0909000000 00 01 02 0307000000 04ffffffffffffffff 05000000000000e03f 060100000061 "
        "0702000000c3a9 0802000000 0b0500000000000000 0c0500000000000000"
    )
    assert repr(read_rows(stored)) == repr(value)
