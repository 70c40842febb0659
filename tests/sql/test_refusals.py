"""What is wrong, or cannot stream, is refused when the query is added: with the reason and place."""

import importlib.util

import pytest
from asking import NOON, stream

from rainband.topology import Topology, TopologyError

ROW = {"k": 1, "s": "a", "t": NOON, "u": NOON, "l": [1]}
HOUR = "INTERVAL '1 hour'"
# Each query, with what its error must say and the text that it must point at.
REFUSED = [
    ("SELECT kk FROM a", "no column 'kk'.*Did you mean 'k'", "kk"),
    ('SELECT "rain" FROM a', "use single quotes", '"rain"'),
    ("SELECT k FROM a JOIN b ON a.k = b.k", "may mean a.k or b.k", "k"),
    ("SELECT c.k FROM a", "FROM has no table 'c'", "c"),
    ("SELECT k FROM nowhere", "no table 'nowhere'.*nowhere=stream", "nowhere"),
    ("SELECT 1", "needs FROM", "1"),
    ("SELECT k FROM a WHERE WHERE", "cannot be read at 'WHERE'", "WHERE"),
    ("SELECT k + s FROM a", "needs numbers, and has text", "k + s"),
    ("SELECT k FROM a WHERE s > k", "cannot compare text and an integer", "s > k"),
    ("SELECT k FROM a WHERE k = 'x'", "Cannot cast string 'x'", "k = 'x'"),
    ("SELECT k FROM a WHERE k", "WHERE needs true or false", "k"),
    ("SELECT coalesce(k, s) FROM a", "cannot take both", "coalesce(k, s"),
    ("SELECT uper(s) FROM a", r"Did you mean upper\(\)", "uper(s"),
    ("SELECT sqrt(t) FROM a", r"sqrt\(\) cannot take a timestamp", "sqrt(t"),
    ("SELECT CAST(k AS TIMESTAMP) FROM a", "Use to_timestamp", "k"),
    ("SELECT CAST(s AS VARCHAR(3)) FROM a", "CAST cannot give", "s AS VARCHAR(3"),
    ("SELECT t AT TIME ZONE 'Paris' FROM a", "Did you mean 'Europe/Paris'", "'Paris'"),
    ("SELECT l[1] FROM a", r"type of 'l' is not known.*typed\(l=", "l"),
    ("SELECT s, count(*) FROM a GROUP BY k", "s has many values in a group", "s"),
    ("SELECT k FROM a WHERE sum(k) > 1", r"sum\(\) cannot stand here", "sum(k"),
    ("SELECT sum(s) FROM a", "cannot take text", "s"),
    ("SELECT median(k) FROM a", "not supported.*approx_median", "median(k"),
    ("SELECT k FROM a GROUP BY 2", "no item 2", "2"),
    ("SELECT k FROM a GROUP BY ROLLUP (k)", "ROLLUP", "k"),
    ("SELECT k FROM a ORDER BY k", "cannot be sorted.*add LIMIT", "k"),
    ("SELECT k FROM a ORDER BY k LIMIT 3 OFFSET 1", "OFFSET is not supported", "1"),
    ("SELECT DISTINCT ON (k) s FROM a", "DISTINCT ON is not supported", "k"),
    ("SELECT k FROM a TABLESAMPLE (5 PERCENT)", "TABLESAMPLE is not supported", "5"),
    (
        "SELECT k FROM a WHERE k IN (SELECT k FROM b)",
        "only in FROM and WITH",
        "k IN (SELECT k FROM b",
    ),
    ("SELECT k FROM a EXCEPT SELECT k FROM b", "EXCEPT is not supported", None),
    ("SELECT k FROM a UNION ALL SELECT s FROM b", "UNION cannot have both", "s FROM b"),
    ("WITH RECURSIVE w AS (SELECT k FROM a) SELECT k FROM w", "RECURSIVE", None),
    ("SELECT a.k FROM a, b", "every row with every other", "b"),
    ("SELECT a.k FROM a NATURAL JOIN b", "NATURAL JOIN is not supported", "b"),
    ("SELECT a.k FROM a LEFT JOIN b ON a.k = b.k AND a.s < b.s", "An outer join can", None),
    ("SELECT a.k FROM a ASOF JOIN b ON a.k = b.k AND a.t > b.t", "left.time >= right.time", None),
    ("SELECT a.k FROM a ASOF JOIN b ON a.u >= b.t", "event_time='u'", None),
    ("SELECT rank() OVER (ORDER BY k) FROM a", "OVER takes an aggregate", None),
    ("SELECT row_number() OVER (ORDER BY k) FROM a", "could change the row_number", None),
    ("SELECT sum(k) OVER (PARTITION BY s) FROM a", "only the rows so far", None),
    ("SELECT sum(k) OVER (ORDER BY u) FROM a", "event_time='u'", None),
    (
        "SELECT sum(k) OVER (ORDER BY t ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM a",
        "must end at",
        None,
    ),
    ("SELECT lag(k) IGNORE NULLS OVER (ORDER BY t) FROM a", "OVER takes", None),
    (f"SELECT * FROM tumble(a, k, {HOUR})", "needs a timestamp", "k"),
    ("SELECT * FROM tumble(a, t, 60)", "fixed length above zero", "60"),
    (f"SELECT * FROM hop(a, t, {HOUR})", r"hop\(table, time, slide, size\)", None),
    (f"SELECT * FROM session(a, t, {HOUR})", "must GROUP BY window_start", None),
    (f"SELECT count(*) FROM session(a, u, {HOUR}) GROUP BY window_end", "event_time='u'", "u"),
]


def tables(topology):
    return {name: stream(topology, name, [ROW]) for name in "ab"}


@pytest.mark.parametrize("query, reason, place", REFUSED)
def test_a_refusal_says_why_and_where_and_leaves_no_step(query, reason, place):
    topology = Topology("refused")
    with pytest.raises(TopologyError, match=reason) as refusal:
        topology.sql(f"\n    -- a comment\n    {query}\n", **tables(topology))
    *_, number, line, mark = str(refusal.value).splitlines()
    assert number == "Line 3 of the query:" and list(topology._steps) == ["a", "b"]
    assert place in (None, line[mark.index("^") : len(mark)])


@pytest.mark.parametrize(
    "query, reason",
    [
        ("DROP TABLE a", "Give one SELECT"),
        ("SELECT k FROM a; SELECT k FROM b", "Give one SELECT"),
        ("", "Give one SELECT"),
        ("SELECT 'k FROM a", "never closed"),
        (f"SELECT {'(' * 3000}k{')' * 3000} FROM a", "nested too deeply|cannot be read"),
        (f"SELECT {'k, ' * 40_000}k FROM a", "at most 100,000 characters"),
        (None, "A query is text"),
    ],
    ids=range(7),
)
def test_what_is_no_query_is_refused(query, reason):
    topology = Topology("refused")
    with pytest.raises(TopologyError, match=reason):
        topology.sql(query, **tables(topology))


def bare(text):
    return text


def half(n: int) -> float:
    return n / 2


def test_wrong_arguments_are_refused():
    topology = Topology("refused")
    a = tables(topology)["a"]
    for query, arguments, reason in [
        ("SELECT k FROM a", {"a": a.by("k")}, "takes a stream for its table a="),
        ("SELECT k FROM a", {"a": tables(Topology("other"))["a"]}, "in another topology"),
        ("SELECT k FROM a", {"a": a, "functions": [bare]}, "Annotate its argument text"),
        ("SELECT k FROM a", {"a": a, "functions": [lambda n: n]}, "with def"),
        ("SELECT k FROM a", {"a": a, "functions": half}, "must be a list"),
        ("SELECT half(s) FROM a", {"a": a, "functions": [half]}, "is an integer, not text"),
        ("SELECT half(k, 1) FROM a", {"a": a, "functions": [half]}, "takes 1 argument"),
    ]:
        with pytest.raises(TopologyError, match=reason):
            topology.sql(query, **arguments)


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    topology = Topology("refused")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(TopologyError, match=r'pip install .*"datafusion'):
        topology.sql("SELECT k FROM a", **tables(topology))
