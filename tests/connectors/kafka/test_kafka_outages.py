"""The Kafka connectors, while a real broker is frozen, killed and started again."""

import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from kafka_broker import running_broker
from kafka_parts import Watched, advance, feed, feeding, reading, take
from parts import until

from rainband.actors import Simulation, start
from rainband.topology import Topology, Tumbling, agg
from rainband.topology.connectors.kafka import KafkaSink, KafkaSpout
from rainband.topology.connectors.kafka.transactions import Transactions

pytestmark = pytest.mark.slow


@pytest.fixture
def broker(tmp_path):
    """A new broker for each test, so that none meets what another's fault left behind."""
    with running_broker(tmp_path) as started:
        yield started


@pytest.mark.long
def test_a_spout_is_not_held_up_by_offsets_that_wait_for_a_frozen_broker(broker, caplog):
    topic, before = broker.topic(), set(threading.enumerate())
    topology, stream = reading(Watched(broker.address, topic, group=topic, connect_timeout=3))
    with Simulation(topology, collect=[stream]) as sim:
        broker.send(topic, [1])
        advance(sim, lambda: broker.offsets(topic) == {0: 1})
        broker.process.send_signal(signal.SIGSTOP)
        try:
            Watched.tasks[0].committed({(topic, 0): (0,)})
            assert "has been down" in advance(sim, lambda: sim.status().problems.get("in"))
            assert "Offsets are not reaching" not in caplog.text  # that commit is still waiting
            waiting = set(threading.enumerate()) - before
            assert waiting and all(thread.daemon for thread in waiting)  # or exit would wait too
        finally:
            broker.process.send_signal(signal.SIGCONT)
        broker.send(topic, [2])
        advance(sim, lambda: broker.offsets(topic) == {0: 2})


@pytest.mark.long
def test_a_broker_dies_under_a_commit_and_under_an_idle_spout(broker, monkeypatch):
    """The sink writes each record once; the spout is not idle, and its status says why.

    They share the restart, which is slow. A sink that waits blocks its simulation's thread.
    """
    source, target, killed = broker.topic(), broker.topic(2), threading.Event()

    def then_die(self, text, send_mark=Transactions._send_mark):
        send_mark(self, text)
        if not killed.is_set():
            broker.kill()
            killed.set()

    def write():
        sim, rows = feeding(broker, target)
        with sim:
            feed(sim, rows, range(10))
            monkeypatch.setattr(Transactions, "_send_mark", then_die)
            feed(sim, rows, range(10, 20))
            sim.crash("out")
            feed(sim, rows, range(20, 30))
            sim.finish()

    broker.send(source, [1])
    spout = Watched(broker.address, source, group=source, discover_every=1e6)
    topology, stream = reading(spout, timing={"event_time": "value", "idle_after": 1})
    with Simulation(topology, collect=[stream]) as sim, ThreadPoolExecutor(1) as threads:
        advance(sim, lambda: Watched.states == {0: "caught_up"})
        writing = threads.submit(write)
        until(lambda: killed.is_set() or (writing.done() and writing.result()))
        try:
            problem = advance(sim, lambda: sim.status().problems.get("in"))
            assert f"Kafka at {broker.address} has been down" in problem
            assert Watched.states == {0: "behind"}
        finally:
            broker.start()
        broker.send(source, [2])
        assert take(sim, stream, 2) == [(1,), (2,)]
        advance(sim, lambda: not sim.status().problems and Watched.states == {0: "caught_up"})
        advance(sim, lambda: broker.offsets(source) == {0: 2})
        writing.result()
    assert sorted(broker.rows(target, 30)) == list(range(30))


@pytest.mark.ray
@pytest.mark.long
def test_windows_from_kafka_to_kafka_are_exact_through_kills_and_a_restart(broker, cluster):
    source, target = broker.topic(3), broker.topic(2)
    events = [{"user": f"u{n % 7}", "at": 1000 + n / 100} for n in range(30_000)]
    expected = Counter((event["user"], int(event["at"] // 10 * 10)) for event in events)
    rounds = [events[first : first + 5000] for first in range(0, len(events), 5000)]

    def send(batch):
        for partition in range(3):
            broker.send(source, batch[partition::3], partition)

    def kill(component, index):
        status = handle.status()
        task = [id for id, task in status.tasks.items() if task.component == component][index]
        until(lambda: cluster.kill_task(handle, task))
        until(lambda: handle.status().restarts[component] > status.restarts[component])

    def written():
        return len(broker.read(target))

    def shows_a_problem():
        status = handle.status()
        if status.state == "failed":
            handle.wait()  # which raises the cause
        return status.problems

    topology = Topology("windows", guarantee="exactly_once", checkpoint_interval=0.2)
    spout = KafkaSpout(broker.address, source, fields=["user", "at"])
    stream = topology.spout("in", spout, tasks=2, event_time="at")
    counts = stream.by("user").window(Tumbling(10)).aggregate(n=agg.count(), name="count", tasks=1)
    sink = KafkaSink(broker.address, target, key="user")
    topology.bolt("out", sink, inputs=counts.by("user"), tasks=2)
    with start(topology) as handle:
        for batch, victim in zip(rounds, [("out", 1), ("in", 0), ("count", 0)], strict=False):
            before = written()
            send(batch)
            until(lambda before=before: written() > before)
            kill(*victim)
        send(rounds[3])
        until(lambda: written() >= 19 * 7)
        send(rounds[4])
        broker.kill()
        try:
            until(shows_a_problem)
            kill("out", 0)  # so the recovery has to wait for the broker too
        finally:
            broker.start()
        send(rounds[5])
        send([{"user": "closer", "at": 2000}] * 3)
        until(lambda: written() >= len(expected))
        until(lambda: not handle.status().problems)
        until(lambda: sum(broker.offsets(source, "rainband.windows.in").values()) == 30_003)
        handle.kill()
    rows = broker.rows(target, len(expected))
    starts = [int(datetime.fromisoformat(row["window_start"]).timestamp()) for row in rows]
    found = [((row["user"], at), row["n"]) for row, at in zip(rows, starts, strict=True)]
    assert sorted(found) == sorted(expected.items())
