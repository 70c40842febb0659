"""Acks, failures, replays and the end of input."""

from collections import Counter

import pytest
from parts import Do, Total, forward, numbers, values

from rainband.topology import Spout, Topology, TopologyFailed


class Tracked(Spout):
    """Emits with ids, and tells on the stream "log" what it hears back."""

    outputs = {"default": ["n"], "log": ["event", "n"]}

    def __init__(self, count):
        self.count = count

    def next_tuple(self):
        for n in range(self.count):
            self.emit([n], id=n)
        self.end()

    def ack(self, id):
        self.emit(["ack", id], stream="log")


class ReplaysItself(Tracked):
    def fail(self, id):
        self.emit(["fail", id], stream="log")
        self.emit([id], id=id)


def fail_once(chosen):
    def process(bolt, tup):
        if chosen(tup.n) and tup.n not in bolt.seen:
            bolt.seen.append(tup.n)
            bolt.fail(tup)
        else:
            bolt.emit(tup)

    return Do(process)


@pytest.mark.parametrize("spout", [Tracked, ReplaysItself])
@pytest.mark.seam
def test_a_failure_far_down_replays_only_its_own_tree(execute, spout):
    topology = Topology("trees")
    source = topology.spout("source", spout(50))
    middle = topology.bolt("middle", forward(), inputs=source)
    out = topology.bolt("picky", fail_once(lambda n: n % 10 == 3), inputs=middle)
    result = execute(topology, out, middle, source["log"])
    failed = [3, 13, 23, 33, 43]
    assert values(result, out) == list(range(50))
    assert values(result, middle) == sorted([*range(50), *failed])
    heard = [("fail", n) for n in failed if spout is ReplaysItself]
    assert sorted(result[source["log"]]) == [("ack", n) for n in range(50)] + heard
    assert result.counts["source"].failed == result.counts["picky"].failed == 5


def test_a_tuple_with_several_anchors_fails_them_all(execute):
    def join(bolt, tup):
        bolt.seen.append(tup)
        if len(bolt.seen) == 4:
            release(bolt)

    def release(bolt):
        if bolt.seen:
            bolt.emit([[tup.n for tup in bolt.seen]], anchors=bolt.seen)
        while bolt.seen:
            bolt.ack(bolt.seen.pop())

    def fail_the_first(bolt, tup):
        bolt.emit(tup) if bolt.seen else bolt.fail(tup)
        bolt.seen.append(tup)

    topology, source = numbers(10)
    joined = topology.bolt("join", Do(join, auto_ack=False, flush=release), inputs=source)
    out = topology.bolt("picky", Do(fail_the_first), inputs=joined)
    result = execute(topology, out)
    assert sorted(n for tup in result[out] for n in tup.n) == list(range(10))
    assert result.counts["numbers"].replayed == 4


def test_a_tuple_held_too_long_is_replayed_and_max_pending_holds(execute):
    def forget_the_first_five(bolt, tup):
        bolt.seen.append(tup.n)
        bolt.emit(tup)
        if len(bolt.seen) > 5:
            bolt.ack(tup)

    topology = Topology("timeouts", max_pending=5, message_timeout=0.3)
    source = topology.spout("source", Tracked(8))  # emits all in one call
    out = topology.bolt("forgetful", Do(forget_the_first_five, auto_ack=False), inputs=source)
    result = execute(topology, out)
    order = [tup.n for tup in result[out]]
    assert order[:6] == [0, 1, 2, 3, 4, 0]
    assert Counter(order) == Counter([*range(8), *range(5)])


def test_time_in_a_queue_or_a_call_is_no_timeout(execute):
    import time

    def slow(bolt, tup):
        time.sleep(0.1)
        bolt.emit(tup)
        bolt.ack(tup)

    topology, source = numbers(8, message_timeout=0.05)
    out = topology.bolt("slow", Do(slow, auto_ack=False), inputs=source)
    result = execute(topology, out)
    assert values(result, out) == list(range(8)) and result.counts["numbers"].failed == 0


def test_past_max_replays_a_tuple_is_an_error_of_its_spout(execute):
    def build():
        topology, source = numbers(3, max_replays=2)
        topology.bolt("picky", Do(lambda b, t: t.n == 1 and b.fail(t)), inputs=source)
        return topology, source.errors

    topology, errors = build()
    (letter,) = execute(topology, errors)[errors]
    assert (letter.component, letter.attempts, letter.record) == ("numbers", 3, {"n": 1})
    with pytest.raises(
        TopologyFailed, match=r"max_replays.*'picky' \(task 1\) failed it"
    ) as caught:
        execute(build()[0])
    assert (caught.value.component, caught.value.tuple) == ("numbers", "(n=1)")


def test_at_most_once_acks_at_once_and_replays_nothing(execute):
    topology = Topology("loose", guarantee="at_most_once")
    source = topology.spout("source", Tracked(20))
    out = topology.bolt("picky", fail_once(lambda n: n == 3), inputs=source)
    result = execute(topology, out, source["log"])
    assert values(result, out) == [n for n in range(20) if n != 3]
    assert sorted(result[source["log"]]) == [("ack", n) for n in range(20)]


def test_finish_runs_after_all_inputs_and_may_emit(execute):
    topology, source = numbers(1000)
    parts = topology.bolt("parts", Total(), inputs=source, tasks=2)
    total = topology.bolt("total", Total(), inputs=[parts.global_(), source])
    result = execute(topology, total)
    assert result[total] == [(2 * sum(range(1000)),)] and result.state == "finished"


def test_ticks_come_without_input_and_can_settle_held_tuples(execute):
    def tick(bolt):
        bolt.times.append(bolt.now())
        if len(bolt.times) >= 4 and bolt.seen:
            bolt.emit([bolt.times], anchors=bolt.seen)
            bolt.ack(bolt.seen.pop())

    topology, source = numbers(1)
    hold = Do(
        lambda bolt, tup: bolt.seen.append(tup),
        auto_ack=False,
        open=lambda bolt: setattr(bolt, "times", []),
        on_tick=tick,
    )
    out = topology.bolt("hold", hold, inputs=source, tick=0.05)
    ((times,),) = execute(topology, out)[out]
    assert len(times) >= 4 and times[-1] - times[0] > 0.05
