"""Random queries over random tables give DuckDB's answers, on several tasks and through faults."""

import os

import pytest
from random_sql import Case, counted
from squeezing import squeeze_columns

from rainband.actors import Faults, simulate
from rainband.topology import Table
from rainband.topology.operators.windows.gridded import Gridded

QUERIES = int(os.environ.get("RAINBAND_QUERIES", 200))
AT_ONCE = 4  # queries in one topology


def check(seed):
    """Returns how often a task was restarted."""
    case = Case(seed, AT_ONCE)
    streams = list(map(case.add, case.queries))
    faults = Faults(crashes=1, drops=1, spacing=300) if seed % 4 == 0 else None
    result = simulate(case.topology, collect=streams, seed=seed, faults=faults)
    for query, stream in zip(case.queries, streams, strict=True):
        rows = result.table(stream) if isinstance(stream, Table) else result[stream]
        found, wanted = (counted(one, len(query.columns)) for one in (rows, case.answer(query)))
        assert found == wanted, f"{found - wanted} for {wanted - found}\n{query.ours}"
        assert query.changes or not isinstance(stream, Table), query.ours
    assert not any(counts.late for counts in result.counts.values())
    return sum(result.restarts.values())


def check_all(seeds, monkeypatch):
    restarts = 0
    for seed in seeds:
        try:
            with monkeypatch.context() as patch:
                if seed % 3:
                    squeeze_columns(patch, seed)
                restarts += check(seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    return restarts


def test_a_few_random_queries(monkeypatch):
    assert check_all(range(5), monkeypatch)


@pytest.mark.slow
@pytest.mark.timeout(120 + QUERIES)
@pytest.mark.parametrize("half", [0, 1])
def test_many_random_queries(half, monkeypatch):
    count = QUERIES // AT_ONCE // 2
    assert check_all(range(5 + half * count, 5 + (half + 1) * count), monkeypatch)


@pytest.mark.slow
def test_the_check_catches_a_partial_result_that_is_left_out(monkeypatch):
    monkeypatch.setattr(Gridded, "flush_by", lambda self, flush: None)
    monkeypatch.setattr(Gridded, "close_recent", lambda self: None)
    with pytest.raises(AssertionError, match=" for Counter"):
        check_all(range(1, 100), monkeypatch)
