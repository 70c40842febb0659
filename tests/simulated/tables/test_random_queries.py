"""Random chains of operators give DuckDB's answers, through faults and rebalances."""

from collections import Counter
from datetime import datetime

import pytest
from random_queries import Query
from seeds import SEED_COUNT
from squeezing import squeeze

from rainband.actors import Faults, Simulation, simulate
from rainband.topology import Table
from rainband.topology.operators.removal.kept import Kept
from rainband.topology.operators.tables.rows import Rows

SEEDS = range(SEED_COUNT // 2)


def spelled(value):
    if isinstance(value, datetime):
        return int(value.timestamp())
    return round(value, 6) if isinstance(value, float) else value


def counted(rows):
    return Counter(tuple(map(spelled, row)) for row in rows)


def folded(stream, changes):
    """Folds a table's changes, without the engine's help."""
    if not isinstance(stream, Table):
        return changes
    last = {tuple(change[field] for field in stream.key): change for change in changes}
    return [change for change in last.values() if not change._deleted]


def compare(query, changes, logs):
    for node, answer in zip(query.results, query.answers(logs), strict=True):
        found, wanted = counted(folded(node.stream, changes[node.stream])), counted(answer)
        assert found == wanted, f"{node.stream}: {found - wanted} for {wanted - found}\n{node.sql}"


def run_to_the_end(seed, state_memory=None):
    """Returns how often a task was restarted."""
    query = Query(seed, live=False, state_memory=state_memory)
    faults = Faults(crashes=2, drops=1, delays=1, spacing=150) if seed % 3 else None
    streams = [node.stream for node in query.results]
    result = simulate(query.topology, collect=streams, seed=seed, faults=faults)
    compare(query, result, query.logs)
    return sum(result.restarts.values())


def run_in_steps(seed, state_memory=None):
    """Feeds the logs a little at a time, with a crash or a rebalance between."""
    live = seed % 2 == 0
    query = Query(seed, live=live, state_memory=state_memory)
    rng, changes = query.rng, {node.stream: [] for node in query.results}
    with Simulation(query.topology, collect=list(changes), feed=["a", "b"], seed=seed) as sim:
        if not live:  # a lookup sees the rows that are there when its tuple comes
            sim.send("b", query.logs["b"])
        for part in range(1, 4):
            sent = {name: rows[: len(rows) * part // 3] for name, rows in query.logs.items()}
            for name in "ab" if live else "a":
                if not live:
                    sim.take(query.results[0].stream)
                sim.send(name, sent[name][len(query.logs[name]) * (part - 1) // 3 :])
            steps = [
                step for step in query.topology._steps.values() if step.stateful and step.keyed
            ]
            if rng.random() < 0.5 or not steps:
                sim.crash(rng.choice(steps).name if steps else "a")
            else:
                sim.rebalance({step.name: rng.randint(1, 3) for step in steps})
            if live:
                for stream, taken in changes.items():
                    taken += sim.take(stream)
                compare(query, changes, sent)
        compare(query, sim.finish(), query.logs)


@pytest.mark.timeout(60 + 3 * len(SEEDS))
def test_a_run_with_faults_ends_with_the_batch_answers():
    restarts = 0
    for seed in SEEDS:
        try:
            restarts += run_to_the_end(seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert restarts >= len(SEEDS) // 2


@pytest.mark.slow
@pytest.mark.timeout(60 + 3 * len(SEEDS))
def test_tables_have_the_batch_answers_at_each_checkpoint_and_after_each_rebalance():
    for seed in SEEDS[: len(SEEDS) // 2]:
        try:
            run_in_steps(seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


@pytest.mark.timeout(60 + 6 * len(SEEDS))
@pytest.mark.parametrize(
    "run", [pytest.param(run_to_the_end, marks=pytest.mark.long), run_in_steps]
)
@pytest.mark.long
def test_the_answers_are_the_same_with_the_state_on_disk(run, monkeypatch):
    squeeze(monkeypatch, overtakes=False)
    for seed in SEEDS[: len(SEEDS) // 4]:
        try:
            run(seed, state_memory=[1, 5_000, 30_000][seed // 2 % 3])
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


def forget_a_retraction(monkeypatch):
    make = Rows.make_tuple_handler

    def faulty(rows):
        emit_delete = rows.emit_delete
        rows.emit_delete = lambda old, **to: (to and old[0] == 20) or emit_delete(old, **to)
        return make(rows)

    monkeypatch.setattr(Rows, "make_tuple_handler", faulty)


def forget_to_remove(monkeypatch):
    monkeypatch.setattr(Kept, "remove", lambda *arguments: None)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [forget_a_retraction, forget_to_remove])
def test_the_check_catches_a_retraction_that_is_left_out(fault, monkeypatch):
    fault(monkeypatch)
    with pytest.raises(AssertionError, match=" for Counter"):
        for seed in range(0, 80, 2):
            run_in_steps(seed)
