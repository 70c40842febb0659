"""Packed columns, and the rows in a stored segment, give back just what they were given."""

import pickle
from array import array
from datetime import UTC, date, datetime, timedelta, timezone
from itertools import accumulate, product

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from rainband.actors.task.state.large.weights import weigh
from rainband.topology import agg
from rainband.topology.arrow import buffers, packing
from rainband.topology.core.binary import rows as row_codec
from rainband.topology.core.binary.buffer import Reader
from rainband.topology.core.binary.packer import Packer
from rainband.topology.core.binary.rows import RowWriter, read_rows, unpacked
from rainband.topology.core.binary.transposing import ColumnMaker, RowMaker, field
from rainband.topology.core.keyhash import key_hash, key_hashes
from rainband.topology.core.nans import findable
from rainband.topology.core.tuples import make_tuple, tuple_type
from rainband.topology.operators.integers import IntegerSet, with_more
from rainband.topology.operators.joins.pairing import each_row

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


@given(ALIKE | st.lists(SCALARS, min_size=1) | st.just(["long" * 200, None, ""]), st.data())
def test_any_rows_can_be_taken_from_a_column(values, data):
    picks = data.draw(st.lists(st.integers(0, len(values) - 1), min_size=1, max_size=150))
    taken = pack(Packer(), values).taken(array("q", picks).tobytes())
    assert repr(taken.values()) == repr([values[pick] for pick in picks])


def test_a_long_text_that_is_taken_many_times_is_not_copied():
    first, *rest = pack(Packer(), ["long" * 10_000]).taken(bytes(8 * 1000)).values()
    assert len(rest) == 999 and all(text is first for text in rest)


@st.composite
def tables(draw):
    size = draw(st.integers(1, 40))
    kinds = draw(st.lists(st.sampled_from([*KINDS, SCALARS, OTHERS]), min_size=1, max_size=3))
    kinds += draw(st.sampled_from([[], [st.just("long" * 100)]]))
    return [draw(st.lists(st.none() | kind, min_size=size, max_size=size)) for kind in kinds]


@given(tables())
def test_the_keys_of_columns_hash_and_compare_as_their_values_do(table):
    columns = [pack(Packer(), values) for values in table]
    keys = table[0] if len(table) == 1 else list(zip(*table, strict=True))
    assert list(array("Q", key_hashes(columns))) == list(map(key_hash, keys))
    found = [list(map(findable, values)) for values in table]
    for one, other in product(range(len(keys)), repeat=2):
        for place in 0, -1:
            is_same = found[0][one] == found[place][other]
            assert columns[0].is_same_key(one, columns[place], other) == is_same


@given(tables())
def test_columns_become_stored_rows_and_runs_and_then_columns_again(table):
    columns, wanted = [pack(Packer(), values) for values in table], list(zip(*table, strict=True))
    maker, runs = RowMaker(), []
    rows = [maker.row(columns, row) for row in range(len(wanted))]
    assert repr(list(map(unpacked, rows))) == repr(wanted)
    assert repr([field(row, len(table) - 1, Reader(b"")) for row in rows]) == repr(table[-1])
    for row in range(len(wanted)):
        maker.append(runs, columns, row)
    maker.end_run(runs)
    assert repr(list(each_row(pickle.loads(pickle.dumps(runs))))) == repr(wanted)
    for items in rows, runs:
        collected = ColumnMaker(len(table))
        for item in items:
            collected.add(item)
        assert repr([column.values() for column in collected.take()]) == repr(table)


@given(st.lists(st.integers(-50, 300) | KINDS[0], max_size=300), st.lists(SCALARS, max_size=2))
def test_a_set_of_integers_counts_as_a_plain_set_does(numbers, others):
    found, wanted = set(), set()
    for more in [*numbers[:100], numbers[100:], *map(findable, others), 1, 1.0][: len(numbers)]:
        found = with_more(found, more)
        wanted.update(more if type(more) is list else [more])
    for one in found, pickle.loads(pickle.dumps(found)):
        assert len(one) == len(wanted) and set(one) == wanted


@given(st.lists(st.lists(st.none() | st.integers(-3, 40) | KINDS[0], min_size=1), min_size=1))
def test_each_group_s_integers_go_into_its_set(groups):
    values = [value for group in groups for value in group]
    order = array("q", reversed(range(len(values)))).tobytes()
    offsets = array("q", accumulate(map(len, groups), initial=0)).tobytes()
    found = packing.integers_by_group(pack(Packer(), values[::-1]), order, offsets)
    for start in set, IntegerSet:
        merged = [set(agg.count_distinct("n").merge(start(), more)) for more in found]
        assert merged == [set(group) - {None} for group in groups]


def test_many_integers_are_kept_and_saved_as_bytes():
    found = with_more(set(), [*range(-1000, 1000)])
    assert type(found) is IntegerSet and len(pickle.dumps(found)) < 8 * 2000 + 100
    assert weigh([found]) > 8 * 2000
    assert set(IntegerSet(array("q", [0, -1, 7]).tobytes())) == {0, -1, 7}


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
    if row_codec.__file__.endswith(".so"):  # interpreted, it declines every inner list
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
