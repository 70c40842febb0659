"""The coordinator's judgement of slow, stuck and dying tasks, on a virtual clock."""

import time

import pytest
from parts import Do, Endless, Total, forward, numbers, values
from stepping import Stepped

from rainband.actors import Simulation, simulate
from rainband.actors.control.events import Abort
from rainband.actors.protocol.messages import Drain
from rainband.actors.task.emit import anchors
from rainband.actors.task.spout.trees import TreeSpout
from rainband.topology import ListSpout, Spout, Topology, TopologyFailed, agg


def slow(seconds):
    return Do(lambda bolt, tup: (time.sleep(seconds), bolt.emit(tup)))


@pytest.mark.parametrize("guarantee", ["at_least_once", "at_most_once"])
def test_an_endless_spout_keeps_the_pace_of_a_slow_bolt(guarantee):
    topology = Topology("paced", guarantee=guarantee)
    quick = topology.bolt("quick", forward(), inputs=topology.spout("source", Endless()))
    topology.bolt("slow", slow(0.01), inputs=quick)
    with Stepped(topology) as world:
        for _ in range(6):
            counts = world.advance(10).counts
            assert counts["source"].emitted - counts["slow"].executed < 300
        assert counts["slow"].executed > 5700 and counts["source"].failed == 0


def test_a_batch_leaves_while_its_bolt_is_in_a_long_call():
    def emit_then_linger(bolt, tup):
        if tup.n == 499:
            bolt.emit([bolt.now()])
            time.sleep(600)
        else:
            bolt.emit([0])

    topology, source = numbers(500)
    sent = topology.bolt("lingers", Do(emit_then_linger), inputs=source)
    out = topology.bolt("timer", Do(lambda b, t: t.n and b.emit([b.now() - t.n])), inputs=sent)
    result = simulate(topology, collect=[out])
    assert 0 < values(result, out)[0] < 0.015
    assert result.seconds > 600 and not any(result.restarts.values())


def test_the_status_shows_where_a_busy_bolt_is_and_a_frozen_one_is_left_alone():
    topology, source = numbers(2)
    topology.bolt("busy", slow(200), inputs=source)
    with Stepped(topology) as world:
        call = world.advance(100).tasks[1].call
        assert call.name == "process" and call.seconds > 95 and "test_supervision.py" in call.where
        world.process_of(1).clock.stalled_until = 500
        assert world.advance(300).tasks[1].silent_for > 295
        status = world.advance(1000)
        assert status.state == "finished" and not any(status.restarts.values())


def test_waiting_in_emit_does_not_count_toward_a_timeout():
    topology, source = numbers(1)
    burst = Do(lambda bolt, tup: [bolt.emit([n]) for n in range(20)])
    topology.bolt("slow", slow(5), inputs=topology.bolt("burst", burst, inputs=source, timeout=1))
    assert not any(simulate(topology).restarts.values())


def test_a_tuple_that_always_hangs_ends_the_run_though_others_go_on():
    topology = Topology("poison", max_restarts=3, max_pending=50)
    hangs = Do(lambda bolt, tup: time.sleep(1000 if tup.n == 77 else 0.01))
    topology.bolt("hangs", hangs, inputs=topology.spout("source", Endless()), timeout=2)
    with pytest.raises(TopologyFailed, match=r"lost 4 time.*past its timeout of 2 s, at") as caught:
        simulate(topology, seed=9, timeout=100)
    assert caught.value.component == "hangs" and "seed=9" in caught.value.__notes__[0]


def test_a_frozen_bolt_with_a_timeout_is_replaced():
    topology, source = numbers(100)
    topology.bolt("frozen", slow(0.1), inputs=source, timeout=2)
    with Stepped(topology) as world:
        world.advance(1)
        world.process_of(1).clock.stalled_until = 1e6
        status = world.advance(60)
        assert status.state == "finished" and "no answer" in status.tasks[1].last_death


def test_a_short_freeze_is_not_taken_for_a_call_past_its_timeout():
    topology, source = numbers(100, link_timeout=20)
    topology.bolt("starved", slow(0.1), inputs=source, timeout=1)
    with Stepped(topology) as world:
        world.advance(1)
        world.process_of(1).clock.stalled_until = 15
        status = world.advance(60)
        assert status.state == "finished" and not any(status.restarts.values())


def test_deaths_with_progress_between_them_never_add_up():
    topology = Topology("sturdy", max_restarts=1)
    topology.bolt("slow", slow(0.01), inputs=topology.spout("source", Endless()))
    with Stepped(topology) as world:
        for turn in range(10):
            world.advance(2)
            world.crash(world.process_of(turn % 2).life)
        status = world.advance(2)
        assert status.state == "running" and status.restarts == {"source": 5, "slow": 5}


def test_a_silent_link_is_renewed_and_the_receiver_keeps_its_memory():
    topology, source = numbers(1000, link_timeout=2)
    paced = topology.bolt("slow", slow(0.01), inputs=source)
    remember = Do(lambda bolt, tup: bolt.seen.append(tup.n), ())
    topology.bolt("remembers", remember, inputs=paced)
    with Stepped(topology) as world:
        world.advance(1)
        bolt = world.process_of(2).runner.executor.component
        world.wires.partition([world.coordinator.assignment()[task].host for task in (1, 2)], 5)
        status = world.advance(60)
        assert status.state == "finished" and set(bolt.seen) == set(range(1000))
        assert any(
            "was silent for 2 s" in (task.last_death or "") for task in status.tasks.values()
        )


def test_a_death_after_finish_has_begun_fails_the_run():
    topology, source = numbers(10)
    topology.bolt("slow", slow(10), inputs=topology.bolt("total", Total(), inputs=source))
    with Stepped(topology) as world:
        world.advance(5)
        world.crash(world.process_of(2).life)
        assert "after finish() of 'total'" in str(world.run(until=lambda: False).error)


def test_a_spout_that_has_ended_does_not_start_over():
    class Once(Endless):
        def next_tuple(self):
            self.emit([-1])
            self.end()

    topology = Topology("mixed")
    inputs = [topology.spout("once", Once()), topology.spout("endless", Endless())]
    out = topology.bolt("slow", slow(0.05), inputs=inputs)
    with Stepped(topology, out) as world:
        world.advance(2)
        world.crash(world.process_of(0).life)
        assert world.advance(3).state == "running"
        world.handle(Drain())
        assert world.advance(10).state == "drained" and world.collect.rows[out].count((-1,)) == 1


@pytest.mark.parametrize(("pause", "state"), [(0.01, "drained"), (1000, "killed")])
def test_a_drain_completes_trees_within_its_deadline_and_calls_no_finish(pause, state):
    topology = Topology("drained", drain_timeout=5)
    out = topology.bolt("slow", slow(pause), inputs=topology.spout("source", Endless()))
    total = topology.bolt("total", Total(), inputs=out)
    with Stepped(topology, out, total) as world:
        world.advance(1)
        world.handle(Drain())
        status = world.advance(9)
        assert status.state == state and world.collect.rows[total] == []
        assert (len(world.collect.rows[out]) == status.counts["source"].emitted) == (pause < 1)


def test_an_abort_unwinds_a_blocked_emit():
    closed = []
    topology = Topology("aborted")
    topology.bolt("stuck", slow(1000), inputs=topology.spout("source", Endless()))
    with Stepped(topology) as world:
        world.advance(1)
        world.process_of(0).runner.executor.component.close = lambda: closed.append(
            world.timeline.now
        )
        world.handle(Abort())
        assert world.advance(4).state == "killed" and closed[0] < 1.5


def test_collect_has_a_limit(monkeypatch):
    monkeypatch.setattr("rainband.actors.collect.MAX_TUPLES", 10)
    topology, source = numbers(11)
    with pytest.raises(TopologyFailed, match="collect= holds at most 10 tuples"):
        simulate(topology, collect=[source])


def test_an_endless_simulation_can_time_out():
    topology = Topology("endless")
    topology.bolt("slow", slow(1), inputs=topology.spout("source", Endless(), gpus=8))
    with pytest.raises(TimeoutError, match="30 simulated seconds"):
        simulate(topology, timeout=30)


def test_one_stuck_task_does_not_stall_a_shuffle():
    topology, source = numbers(2000)
    uneven = Do(lambda bolt, tup: time.sleep(60 if tup.n == 80 else 0.01))
    topology.bolt("uneven", uneven, inputs=source, tasks=4)
    with Stepped(topology) as world:
        assert world.advance(15).counts["uneven"].executed > 1950


class Requeues(Spout):
    """Storm's usual way to replay."""

    outputs = ["n"]

    def open(self):
        self.queue = list(range(5))

    def next_tuple(self):
        if not self.queue:
            return self.end()
        n = self.queue.pop(0)
        self.emit([n], id=n)

    def fail(self, id):
        self.queue.append(id)


def test_a_tuple_queued_by_fail_after_the_end_is_still_emitted():
    topology = Topology("requeue")
    out = topology.bolt("slow", slow(1), inputs=topology.spout("source", Requeues()))
    with Stepped(topology, out) as world:
        world.advance(3.5)
        world.crash(world.process_of(1).life)
        assert world.advance(20).state == "finished"
        assert {tup.n for tup in world.collect.rows[out]} == set(range(5))


class Chokes(Endless):
    def next_tuple(self):
        time.sleep(1000 if self.n == 50 else 0.01)
        super().next_tuple()


@pytest.mark.parametrize(("spout", "victim"), [(Chokes, 0), (Requeues, 1)])
def test_an_empty_ledger_after_a_death_is_no_progress(spout, victim):
    topology = Topology("poison", max_restarts=3)
    chokes = Do(lambda b, t: time.sleep(1000 * (victim and t.n == 0)), open=lambda b: time.sleep(1))
    topology.bolt("chokes", chokes, inputs=topology.spout("source", spout()))
    with Stepped(topology) as world:
        for _ in range(6):
            if world.advance(3).state == "running":
                world.crash(world.process_of(victim).life)
        assert "max_restarts" in str(world.coordinator.outcome.error)


def test_a_next_tuple_that_never_returns_still_replays_and_makes_progress():
    class Loops(Endless):
        def next_tuple(self):
            while True:
                super().next_tuple()

    topology = Topology("looping", max_restarts=1)
    out = topology.bolt("slow", slow(0.01), inputs=topology.spout("source", Loops()))
    with Stepped(topology, out) as world:
        for _ in range(4):
            world.advance(5)
            world.crash(world.process_of(1).life)
        assert world.advance(5).state == "running"
        assert {tup.n for tup in world.collect.rows[out]} >= set(range(2000))


def test_a_death_in_close_fails_the_run():
    topology, source = numbers(1)
    topology.bolt("sink", Do(lambda b, t: None, close=lambda b: time.sleep(9)), inputs=source)
    with Stepped(topology) as world:
        world.advance(1)
        world.crash(world.process_of(1).life)
        assert "before close() had returned" in str(world.run(until=lambda: False).error)


@pytest.mark.parametrize("trouble", ["a slow open", "a spout's death"])
def test_a_drain_that_cannot_be_completed_says_so(trouble):
    topology = Topology("cut")
    bolt = Do(lambda b, t: time.sleep(2), open=lambda b: time.sleep(600 * ("open" in trouble)))
    topology.bolt("slow", bolt, inputs=topology.spout("source", Endless()))
    with Stepped(topology) as world:
        world.advance(1)
        world.handle(Drain())
        if "death" in trouble:
            world.crash(world.process_of(0).life)
        assert world.advance(5).state == "killed"


@pytest.mark.parametrize("auto_ack", [True, False])
def test_a_tree_stays_pending_if_the_news_of_its_failure_is_lost(auto_ack, monkeypatch):
    """As it may be when the spout's links are renewed, after which pending trees are replayed."""
    hear = TreeSpout.on_frame

    def hear_only_acks(self, frame):
        verdicts = [frame.payload[at : at + 17] for at in range(0, len(frame.payload), 17)]
        frame.payload = b"".join(one for one in verdicts if one[0] == anchors.ACK)
        hear(self, frame)

    monkeypatch.setattr(TreeSpout, "on_frame", hear_only_acks)
    topology, source = numbers(1)
    topology.bolt("picky", Do(lambda bolt, tup: bolt.fail(tup), auto_ack=auto_ack), inputs=source)
    with Stepped(topology) as world:
        status = world.advance(5)
    assert (status.counts["numbers"].acked, status.tasks[0].pending) == (0, 1)


def test_a_quiet_second_spout_does_not_hide_the_progress_between_crashes():
    topology = Topology("quiet", max_restarts=2)
    spouts = [topology.spout(name, ListSpout([], fields=["n"])) for name in ("busy", "quiet")]
    counts = spouts[0].union(spouts[1]).aggregate(n=agg.count())
    with Simulation(topology, feed=spouts) as sim:
        for crash in range(5):
            sim.send("busy", [[crash]])
            assert sim.state(counts) == {(): [crash + 1]}
            sim.crash(counts)
        with pytest.raises(TopologyFailed, match="no progress"):
            for _ in range(3):
                sim.crash(counts)
