from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from rainband.topology.operators.combine.counting import Tallies

keys = st.text("a\0\x7f", max_size=17) | st.text(max_size=2) | st.integers(0, 2) | st.none()


@given(st.lists(st.lists(keys), max_size=4))
def test_keys_that_are_nearly_alike_are_counted_apart_and_afresh_after_a_drain(lists):
    tallies = Tallies()
    for some in lists:
        assert [tallies.add_all(some), tallies.add_all(some)] == [len(set(some))] * 2
        assert dict(tallies.drain()) == Counter(some * 2)


def test_more_texts_than_the_table_has_slots():
    tallies, texts = Tallies(), [str(n) for n in range(100_000)]
    tallies.add_all(texts + texts[::-3])
    assert sorted(tallies.drain()) == sorted(Counter(texts + texts[::-3]).items())
