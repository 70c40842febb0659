"""streamparse's components inside tasks."""

import datetime
import logging
import signal
import sys
import threading

import pytest
import streamparse
from parts import Count
from streamparse import (
    BatchingBolt,
    Bolt,
    Grouping,
    ReliableSpout,
    Spout,
    Stream,
    TicklessBatchingBolt,
)

from rainband.actors import Simulation
from rainband.topology import TopologyFailed
from rainband.topology.storm import from_streamparse, stream_of
from rainband.topology.storm.streamparse import bolts

TICK = "topology.tick.tuple.freq.secs"
seen, batches = [], []  # in the simulator, tasks share them


@pytest.fixture(autouse=True)
def nothing_seen():
    seen.clear()
    batches.clear()


class Numbers(Spout):
    outputs = ["n"]

    def initialize(self, conf, context):
        self.left = list(range(conf.get("count", 3)))[::-1]

    def next_tuple(self):
        if self.left:
            n = self.left.pop()
            self.emit([n], n)


class Acked(Numbers):
    def ack(self, tup_id):
        seen.append(("ack", tup_id))


class Told(Acked):
    def fail(self, tup_id):
        seen.append(("fail", tup_id))


class Forward(Bolt):
    outputs = ["n"]

    def process(self, tup):
        self.emit(tup.values)


class FailOne(Bolt):
    def process(self, tup):
        if tup.values[0] == 1:
            self.fail(tup)


def chain(spout, *steps, **config):
    """The components are called "spout", "bolt0", "bolt1" and so on."""
    specs = {"spout": (last := spout.spec())}
    for index, bolt in enumerate(steps):
        specs[f"bolt{index}"] = last = bolt.spec(inputs=[last])
    cls = type("Chain", (streamparse.Topology,), specs)
    return from_streamparse(cls, config=config)


def play(topology, component=None, seconds=1):
    """Runs for a while, and returns what a component has emitted."""
    streams = [stream_of(topology, component)] if component else []
    with Simulation(topology, collect=streams) as sim:
        sim.advance(seconds)
        return [tuple(tup) for stream in streams for tup in sim.take(stream)]


def verdicts():
    return {id: verdict for verdict, id in seen}


def test_a_component_is_set_up_as_pystorm_would_and_takes_over_nothing():
    class Curious(Bolt):
        config = {"colour": "red"}

        def __init__(self, *args, **kwargs):
            Bolt.__init__(self, *args, **kwargs)
            self.made = kwargs

        def initialize(self, conf, context):
            assert (conf, context) == (self.storm_conf, self.context)
            assert (conf["colour"], conf["size"], conf["topology.name"]) == ("red", 4, "Chain")
            assert context["source->stream->fields"] == {"spout": {"default": ["n"]}}
            assert context["task->component"][str(self.task_id)] == self.component_name == "bolt0"
            assert type(self) is Curious and self.made == {"serializer": "json"}

        def process(self, tup):
            assert isinstance(tup, streamparse.Tuple) and not self.is_tick(tup)
            seen.append(tup)

    class Tickless(TicklessBatchingBolt):
        def initialize(self, conf, context):
            assert process() == before

        def process_batch(self, key, tups):
            pass

    def process():
        taken = [sys.stdout, signal.getsignal(signal.SIGUSR1), *logging.root.handlers]
        batchers = [thread.name for thread in threading.enumerate() if "Tickless" in thread.name]
        return list(map(id, taken)), batchers

    before = process()
    play(chain(Numbers, Curious, size=4, colour="blue"))
    play(chain(Numbers, Tickless))
    assert process() == before
    assert [(t.component, t.stream, t.task, t.values, t.values.n) for t in seen] == [
        ("spout", "default", 0, (n,), n) for n in range(3)
    ]
    assert len({int(tup.id) for tup in seen}) == 3 and type(seen[0].id) is str


def test_a_component_reads_the_timeout_that_is_in_force():
    class Asks(Numbers):
        def next_tuple(self):
            seen.append(self.storm_conf["topology.message.timeout.secs"])

    cls = type("Alone", (streamparse.Topology,), {"spout": Asks.spec()})
    play(from_streamparse(cls, message_timeout=120), seconds=0.01)
    assert set(seen) == {120}


def test_values_need_not_be_json():
    class Dated(Forward):
        def process(self, tup):
            self.emit([{datetime.date(2024, 1, 1 + tup.values.n): b"x"}])

    found = play(chain(Numbers, Dated, Forward, count=1), "bolt1")
    assert found == [({datetime.date(2024, 1, 1): b"x"},)]


def test_groupings_streams_and_task_ids():
    class Source(Spout):
        outputs = ["n", Stream(["n"], "aimed", direct=True), Stream(["n"], "errors")]

        def initialize(self, conf, context):
            assert "errors" in context["streams"]
            tasks = context["task->component"]
            self.aims = [int(task) for task in tasks if tasks[task] == "direct"]
            self.left = [0, 1, 2, 3] * 2

        def next_tuple(self):
            if self.left:
                n = self.left.pop()
                seen.append(("promised", n, self.emit([n], need_task_ids=True)))
                aim = self.aims[n % 2]
                assert self.emit([n], stream="aimed", direct_task=aim, need_task_ids=True) == [aim]
                assert self.emit([n], stream="errors") is None

    class Note(Bolt):
        def process(self, tup):
            seen.append((self.component_name, tup.values.n, self.task_id, tup.stream))

    class Routes(streamparse.Topology):
        source = Source.spec()
        shuffle = Note.spec(inputs=[source], par=2)
        none = Note.spec(inputs={source: Grouping.NONE}, par=2)
        local = Note.spec(inputs={source: Grouping.LOCAL_OR_SHUFFLE}, par=2)
        fields = Note.spec(inputs={source: Grouping.fields("n")}, par=2)
        every = Note.spec(inputs={source: Grouping.ALL}, par=2)
        first = Note.spec(inputs={source: Grouping.GLOBAL}, par=2)
        direct = Note.spec(inputs={source["aimed"]: Grouping.DIRECT}, par=2)
        errors = Note.spec(inputs=[source["errors"]])

    topology = from_streamparse(Routes)
    play(topology)

    def got(name):
        tasks = topology._steps[name].tasks
        return sorted((row[1], tasks.index(row[2])) for row in seen if row[0] == name)

    numbers = sorted([0, 1, 2, 3] * 2)
    for name in ("shuffle", "none", "local", "fields"):
        assert [n for n, _ in got(name)] == numbers
    assert sum(index for _, index in got("shuffle")) == 4 == len(set(got("fields")))
    assert got("every") == sorted((n, index) for n in numbers for index in (0, 1))
    assert got("first") == got("errors") == [(n, 0) for n in numbers]
    assert got("direct") == [(n, n % 2) for n in numbers]
    assert {row[3] for row in seen if row[0] == "errors"} == {"errors"}
    promised = [(row[1], task) for row in seen if row[0] == "promised" for task in row[2]]
    assert sorted(promised) == sorted(row[1:3] for row in seen if row[-1] == "default")


def test_a_bolt_emits_directly_and_learns_task_ids():
    class Aim(Bolt):
        outputs = ["n", Stream(["n"], "aimed", direct=True)]

        def process(self, tup):
            (task,) = self.emit(tup.values, need_task_ids=True)
            self.emit([task], stream="aimed", direct_task=task)

    class Check(Bolt):
        def process(self, tup):
            seen.append(tup.stream == "default" or tup.values.n == self.task_id)

    class Aimed(streamparse.Topology):
        spout = Numbers.spec()
        aim = Aim.spec(inputs=[spout])
        check = Check.spec(inputs={aim: Grouping.SHUFFLE, aim["aimed"]: Grouping.DIRECT}, par=2)

    play(from_streamparse(Aimed))
    assert seen == [True] * 6


class OwnEmit(Forward):
    def emit(self, tup, **options):
        return super().emit([tup[0] % 2], **options)


class OwnAck(Forward):
    def ack(self, tup):
        assert isinstance(tup, streamparse.Tuple)
        Bolt.ack(self, tup)


class AcksTwice(Forward):
    def process(self, tup):
        self.emit(tup.values, anchors=[tup])
        self.ack(tup)


class ById(Forward):
    """It acts on each tuple a tick later."""

    auto_ack = False
    config = {TICK: 0.1}

    def initialize(self, conf, context):
        self.waiting = {}

    def process(self, tup):
        self.waiting[str(int(tup.id))] = tup.values

    def process_tick(self, tup):
        while self.waiting:
            id, values = self.waiting.popitem()
            self.emit(values, anchors=[id, tup])
            self.ack(id)


class Unanchored(Forward):
    auto_anchor = False


class NoAnchors(Forward):
    def process(self, tup):
        self.emit(tup.values, anchors=[])


@pytest.mark.parametrize("bolt", [Forward, OwnEmit, OwnAck, AcksTwice, ById, Unanchored, NoAnchors])
def test_a_failure_reaches_the_spout_through_anchors(bolt):
    play(chain(Told, bolt, FailOne))
    anchored = bolt not in (Unanchored, NoAnchors)
    assert sorted(seen, key=lambda row: row[1]) == [
        ("ack", 0),
        ("fail" if anchored else "ack", 1),
        ("ack", 2),
    ]


def test_what_is_never_acked_times_out_and_its_id_is_not_kept_for_ever(monkeypatch):
    class Hoard(Bolt):
        def initialize(self, conf, context):
            self.auto_ack = False

        def process(self, tup):
            assert len(self.serializer._held) <= 4

    monkeypatch.setattr(bolts, "MAX_HELD", 4)
    topology = chain(Told, Hoard, count=9, **{"topology.message.timeout.secs": 2})
    with Simulation(topology) as sim:
        sim.advance(1)
        assert not seen
        sim.advance(2)
    assert verdicts() == dict.fromkeys(range(9), "fail")


def test_with_no_ackers_nothing_is_tracked():
    play(chain(Told, ById, FailOne, **{"topology.acker.executors": 0}))
    assert verdicts() == dict.fromkeys(range(3), "ack")


class Raises(Forward):
    def process(self, tup):
        self.emit([1 / (tup.values.n - 1)])


def test_an_exception_stops_the_topology_after_the_bolts_own_report():
    class Reports(Raises):
        def raise_exception(self, exception, tup=None):
            seen.append((type(exception), tup.values))

    with pytest.raises(TopologyFailed, match="ZeroDivisionError") as failure:
        play(chain(Numbers, Reports))
    assert failure.value.component == "bolt0" and "1 / (tup" in failure.value.traceback
    assert "exit_on_exception = False on Reports" in failure.value.traceback
    assert seen == [(ZeroDivisionError, (1,))]


@pytest.mark.parametrize("fails", [True, False])
def test_a_bolt_that_does_not_exit_fails_the_tuple_or_lets_it_time_out(fails, caplog):
    class Survives(Raises):
        exit_on_exception = False
        auto_fail = fails

    with Simulation(chain(Told, Survives, **{"topology.message.timeout.secs": 2})) as sim:
        sim.advance(1)
        assert (verdicts().get(1) == "fail") == fails and ("ack", 1) not in seen
        sim.advance(2)
    assert verdicts() == {0: "ack", 1: "fail", 2: "ack"}
    assert "Python ZeroDivisionError raised while processing" in caplog.text


def test_a_spout_that_does_not_exit_carries_on(caplog):
    class Shaky(Numbers):
        exit_on_exception = False

        def next_tuple(self):
            super().next_tuple()
            if len(self.left) == 1:
                raise OSError("a hiccup")

    assert play(chain(Shaky), "spout") == [(0,), (1,), (2,)]
    assert "OSError: a hiccup" in caplog.text


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda bolt, tup: bolt.emit([0], anchors=seen[:1]), "cannot anchor to the tuple with id"),
        (lambda bolt, tup: setattr(bolt, "auto_ack", False), "auto_ack was turned off"),
        (lambda bolt, tup: bolt.emit("word"), "must be a list"),
    ],
)
def test_a_mistake_is_named(mistake, said):
    class Wrong(Forward):
        def process(self, tup):
            seen.append(tup)
            mistake(self, tup)

    with pytest.raises(TopologyFailed, match=said):
        play(chain(Numbers, Wrong))


def test_the_engine_replays_for_a_spout_that_has_no_fail():
    class Once(Bolt):
        def process(self, tup):
            if ("failed", 1) not in seen and tup.values.n == 1:
                seen.append(("failed", 1))
                self.fail(tup.id)

    play(chain(Acked, Once))
    assert sorted(seen) == [("ack", 0), ("ack", 1), ("ack", 2), ("failed", 1)]


def test_a_reliable_spout_replays_up_to_its_own_limit():
    class Reliable(ReliableSpout, Numbers):
        max_fails = 2

    topology = chain(Reliable, FailOne)
    with Simulation(topology, collect=[out := stream_of(topology, "spout")]) as sim:
        sim.advance(1)
        assert sorted(tup.n for tup in sim.take(out)) == [0, 1, 1, 1, 2]
        assert sim.status().counts["spout"].replayed == 0


def test_ticks_come_to_the_bolts_that_ask():
    class Ticks(Bolt):
        outputs = ["period"]
        config = {TICK: 2}

        def process(self, tup):
            pass

        def process_tick(self, tup):
            assert self.is_tick(tup) and tup.task == -1
            self.emit(tup.values)

    class Deaf(Ticks):
        config = None

    assert play(chain(Numbers, Ticks), "bolt0", seconds=5) == [(2,), (2,)]
    assert play(chain(Numbers, Deaf), "bolt0", seconds=5) == []


class Groups:
    outputs = ["key", "members"]

    def group_key(self, tup):
        return tup.values.n % 2

    def process_batch(self, key, tups):
        self.emit([key, [tup.values.n for tup in tups]])


class Batching(Groups, BatchingBolt):
    config = {TICK: 1}


class Tickless(Groups, TicklessBatchingBolt):
    def initialize(self, conf, context):
        self.secs_between_batches = 2.2


@pytest.mark.parametrize("bolt", [Batching, Tickless])
def test_batches_leave_on_time_anchored_to_their_groups(bolt):
    class Note(FailOne):
        def process(self, tup):
            batches.append(tup.values)
            super().process(tup)

    with Simulation(chain(Told, bolt, Note, count=4)) as sim:
        sim.advance(1.5)
        assert not batches and not seen
        sim.advance(1)
    assert batches == [(0, [0, 2]), (1, [1, 3])]
    assert verdicts() == {0: "ack", 1: "fail", 2: "ack", 3: "fail"}


def test_a_batch_that_raises_fails_alone():
    class Picky(Batching):
        exit_on_exception = False

        def process_batch(self, key, tups):
            assert tups[0].values.n != 1
            super().process_batch(key, tups)

    assert play(chain(Told, Picky, count=4), "bolt0", seconds=5) == [(0, [0, 2])]
    assert verdicts() == {0: "ack", 1: "fail", 2: "ack", 3: "fail"} and len(seen) == 4


def test_a_spout_at_its_limit_does_not_wait_for_the_tick():
    topology = chain(Told, Batching, count=6, **{"topology.max.spout.pending": 2})
    with Simulation(topology) as sim:
        sim.advance(0.9)
    assert verdicts() == dict.fromkeys(range(6), "ack")


def test_a_step_with_state_can_follow_a_batching_bolt():
    class Rare(Groups, BatchingBolt):
        config = {TICK: 3600}

    topology = chain(Numbers, Rare)
    topology.bolt("count", Count(), inputs=stream_of(topology, "bolt0").by("key"))
    with Simulation(topology, feed=["spout"]) as sim:
        sim.send("spout", [[0], [1], [2]])
        assert sim.state("count") == {0: 1, 1: 1}  # the checkpoint has cut the batches short


def test_logs_and_metrics_are_rainbands(caplog):
    class Talks(Bolt):
        def process(self, tup):
            self.log(f"warned of {tup.values.n}", level="warn")
            self.logger.info("noted %d", tup.values.n)
            self.logger.debug("whispered")
            self.report_metric("last-seen", tup.values.n)
            self.report_metric("size", "big")
            self.raise_exception(ValueError())
            seen.append(self.serializer.metrics._snapshot())

    play(chain(Numbers, Talks))
    logged = [(r.name, r.levelname, r.getMessage()) for r in caplog.records]
    assert ("rainband.bolt0.0", "WARNING", "warned of 2") in logged
    assert ("rainband.bolt0.0", "INFO", "noted 2") in logged and "whispered" not in caplog.text
    assert seen[-1]["last_seen", ()].sum == 3 and caplog.text.count("'size' is dropped") == 1
    assert seen[-1]["shell_errors", ()].value == 3
    play(chain(Numbers, Talks, **{"topology.debug": True}))
    assert "whispered" in caplog.text


class Regroup(BatchingBolt):
    outputs = ["n"]
    config = {TICK: 1}

    def process_batch(self, key, tups):
        for tup in tups:
            self.emit(tup.values, anchors=[tup])


@pytest.mark.parametrize("victim", ["bolt0", "bolt1"])
def test_killing_a_task_that_hosts_a_bolt_loses_no_tuple(victim):
    topology = chain(Numbers, Forward, Regroup, count=50)
    with Simulation(topology, collect=[out := stream_of(topology, "bolt1")]) as sim:
        sim.advance(0.5)
        assert not sim.take(out)  # they are all in a batch
        sim.crash(victim)
        sim.advance(5)
        assert {tup.n for tup in sim.take(out)} == set(range(50))
        status = sim.status()
    assert status.restarts[victim] == sum(status.restarts.values()) == 1
    assert status.counts["spout"].replayed == status.counts["spout"].acked == 50
