"""What the status measures, and the bottleneck that it names."""

import asyncio
import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from parts import Do, forward
from stepping import Stepped

from rainband.actors import Simulation
from rainband.topology import AsyncBolt, BatchBolt, Spout, Topology
from rainband.topology.connectors import TextSpout
from rainband.topology.core.metrics import Histogram, Metrics

GUARANTEES = ["at_least_once", "exactly_once", "at_most_once"]


class Source(Spout):
    outputs = ["n"]

    def __init__(self, pause=0.0, value=lambda n: n):
        self.pause, self.value, self.n = pause, value, 0

    def next_tuple(self):
        time.sleep(self.pause)
        self.n += 1
        self.emit([self.value(self.n)])

    def positions(self):
        return {0: self.n}

    def seek(self, positions):
        self.n = positions[0]


def taking(seconds):
    """`seconds` may be a function of the tuple."""

    def process(bolt, tup):
        time.sleep(seconds(tup) if callable(seconds) else seconds)
        bolt.emit(tup)

    return Do(process)


def status_after(topology, seconds=8):
    with Stepped(topology) as world:
        return world.advance(seconds)


@pytest.mark.slow
@pytest.mark.parametrize("guarantee", GUARANTEES)
@pytest.mark.parametrize("slow", "abcd")
def test_the_slow_bolt_in_a_chain_of_four_is_named(slow, guarantee):
    topology = Topology("chain", guarantee=guarantee)
    stream = topology.spout("source", Source())
    for name in "abcd":
        bolt = taking(0.01 if name == slow else 0.002)
        stream = topology.bolt(name, bolt, inputs=stream.by("n"), tasks=2)
    status = status_after(topology)
    found, step = status.bottleneck, status.steps[slow]
    assert (found.step, found.cause) == (slow, "slow") and f"rebalance chain {slow}=4" in str(found)
    assert step.busy > 0.9 and step.rate_in == pytest.approx(200, rel=0.2)
    assert step.execute.p50 == pytest.approx(0.01, rel=0.05)
    # Waiting for the slow one is no part of the others' own time.
    assert all(s.execute.p99 < 0.003 for s in status.steps.values() if s is not step)
    assert [edge.blocked > 0.2 for edge in status.edges] == [name <= slow for name in "abcd"]
    assert (status.steps["source"].complete is None) == (guarantee == "at_most_once")


@pytest.mark.parametrize(
    ("tasks", "value", "cost"),
    [
        (4, lambda n: "hot" if n % 2 else n, 0.005),
        (1, lambda n: "hot" if n % 5 else n, 0.005),
        (3, lambda n: n if n % 10 else "hot", lambda tup: 0.1 if tup.n == "hot" else 0.002),
    ],
    ids=["frequent", "one task", "costly"],
)
def test_a_hot_key_is_named(tasks, value, cost):
    topology = Topology("hot")
    stream = topology.bolt("a", forward(), inputs=topology.spout("source", Source(value=value)))
    stream = topology.bolt("b", taking(cost), inputs=stream.by("n"), tasks=tasks)
    topology.bolt("c", taking(0.0005), inputs=stream)
    found = status_after(topology).bottleneck
    assert (found.step, found.cause, found.key) == ("b", "hot_key", "'hot'")


class Waits(AsyncBolt):
    concurrency = 4

    def __init__(self, seconds):
        self.seconds = seconds

    async def process(self, tup):
        await asyncio.sleep(self.seconds)


class Batches(BatchBolt):
    outputs, batch_size = ["n"], 10

    def __init__(self, seconds):
        self.seconds = seconds

    def process_batch(self, batch):
        time.sleep(self.seconds)
        self.emit_batch([np.asarray(batch["n"])])


def wait_for_a_server(bolt, tup):
    bolt.set_problem("the server is down")
    bolt.sleep(1000)


@pytest.mark.parametrize(
    ("bolt", "grouping", "cause", "said"),
    [
        (Waits(0.04), "shuffle", "slow", "Raise its concurrency"),
        (Waits(1000), "shuffle", "stuck", "finished no call"),
        (taking(0.01), "all", "slow", "More tasks will not help"),
        (Batches(0.1), "shuffle", "slow", "ms a call"),
        (taking(0.01), "global_", "skew", "global_()"),
        (taking(1000), "shuffle", "stuck", "test_metrics.py"),
        (Do(wait_for_a_server), "shuffle", "problem", "the server is down"),
        (Do(lambda bolt, tup: None, auto_ack=False), "shuffle", "pending", "max_pending"),
    ],
)
def test_other_causes_are_told_apart(bolt, grouping, cause, said):
    topology = Topology("causes", max_pending=500)
    source = topology.spout("source", Source())
    topology.bolt("bolt", bolt, inputs=getattr(source, grouping)(), tasks=2)
    found = status_after(topology, 15).bottleneck
    assert found.cause == cause and said in str(found)


def test_a_trickle_of_one_key_is_not_hot_and_a_spout_can_be_stuck():
    topology = Topology("mixed")
    rules = topology.spout("rules", Source(0.2, lambda n: "rule"))
    topology.bolt("b", taking(0.01), inputs=[topology.spout("source", Source()), rules.by("n")])
    assert status_after(topology).bottleneck.cause == "slow"

    topology = Topology("hung")
    topology.spout("source", Source(1000)).into(forward())
    assert status_after(topology, 15).bottleneck.cause == "stuck"


def test_one_that_keeps_up_has_no_bottleneck_and_its_figures_are_right():
    topology = Topology("calm")
    source = topology.spout("source", Source(pause=0.005))
    rare = taking(lambda tup: 0.002 if tup.n % 20 else 0.02)
    stream = topology.bolt("rare", rare, inputs=source, tasks=2)
    stream = topology.bolt("rows", Batches(0), inputs=stream)
    topology.bolt("blocks", Batches(0), inputs=stream)
    status = status_after(topology)
    step = status.steps["rare"]
    assert status.bottleneck is None and step.blocked == 0
    assert (step.execute.p50, step.execute.p99) == pytest.approx((0.002, 0.02), rel=0.05)
    assert [edge.rate for edge in status.edges] == pytest.approx([200] * 3, rel=0.05)
    assert status.edges[2].tuples == status.counts["blocks"].executed
    assert 0.002 < status.steps["source"].complete.p50 < 0.2


def test_a_files_backlog_shrinks(tmp_path):
    (tmp_path / "a").write_text(("x" * 999 + "\n") * 3000)
    topology = Topology("backlog")
    topology.bolt("slow", taking(0.005), inputs=topology.spout("lines", TextSpout(tmp_path / "a")))
    assert status_after(topology).steps["lines"].backlog == pytest.approx(1.5e6, rel=0.2)


def test_own_metrics_errors_and_watermarks_reach_the_status_and_outlast_a_crash():
    def process(bolt, tup):
        bolt.metrics.counter("seen", odd=tup.n % 2).inc()
        bolt.metrics.gauge("last").set(tup.n)
        bolt.metrics.histogram("size").observe(tup.n)
        if tup.n == 3:
            raise KeyError("three")

    topology = Topology("own")
    source = topology.spout("source", Source(), event_time="n")
    errors = topology.bolt("bolt", Do(process), inputs=source, retries=1).errors
    with Simulation(topology, feed=[source], collect=[errors]) as run:
        run.send(source, [[2], [3]])
        for _ in range(3):
            run.advance(2)
        run.crash("bolt")
        run.send(source, [[100]])
        for _ in range(3):
            run.advance(2)
        status = run.status()
    own = status.steps["bolt"].metrics
    assert [own["seen", (("odd", odd),)].value for odd in "01"] == [2, 2]
    assert own["last", ()].value == 100 and own["size", ()].sum == 108
    assert status.steps["bolt"].watermark == 100
    assert [note.fate for note in status.errors] == ["restart", "dead letter", "retried"]
    assert "KeyError" in status.errors[1].traceback and status.errors[1].record == "(n=3)"


def test_bad_metrics_are_refused():
    metrics = Metrics()
    metrics.counter("a")
    for mistake, said in [
        (lambda: metrics.gauge("a"), "is a Counter"),
        (lambda: metrics.counter("a_total"), "the same with or without"),
        (lambda: metrics.counter("a b"), "cannot name a metric"),
        (lambda: metrics.counter("a", task=1), "Rainband's own"),
        (lambda: metrics.counter("a").inc(-1), "only grows"),
        (lambda: metrics.histogram("h").observe(math.nan), "finite"),
        (lambda: [metrics.counter("a", user=n) for n in range(1000)], "at most 1,000"),
    ]:
        with pytest.raises(ValueError, match=said):
            mistake()


@given(st.lists(st.floats(-1e9, 1e9).filter(lambda x: not 0 < abs(x) < 1e-9), min_size=1))
def test_a_histograms_median_is_within_five_percent_and_its_bounds_hold(numbers):
    histogram = Histogram()
    for number in numbers:
        histogram.observe(number)
    median = sorted(numbers)[(len(numbers) - 1) // 2]
    assert histogram.quantile(0.5) == pytest.approx(median, rel=0.05)
    for bound, count in histogram._up_to_each_octave():
        margin = abs(bound) * 1e-9
        below = [sum(n <= bound + sign * margin for n in numbers) for sign in (-1, 1)]
        assert below[0] <= count <= below[1]
