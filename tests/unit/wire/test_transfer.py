"""When a task's batches leave, and what shares a frame."""

import queue
from types import SimpleNamespace

import pytest

from rainband.actors.cluster.base.clock import SystemClock
from rainband.actors.wire.assignment import Assignment, Slot
from rainband.actors.wire.frames import Kind, RunKey
from rainband.actors.wire.signing import Signer
from rainband.actors.wire.transfer import Transfer

KEY = RunKey(b"this run", b"secret")
PEERS = list(range(1, 9))


class Sender:
    """A transfer queue whose thread is run a tick at a time, on a clock that the test moves."""

    def __init__(self, crowding):
        self.now, self.frames, self.script = 0.0, [], iter(())
        alarm = SimpleNamespace(get=self.wait, put=lambda item: None)
        clock = SimpleNamespace(
            now=lambda: self.now, crowding=lambda: crowding, queue=lambda: alarm
        )
        socket = SimpleNamespace(send=self.take, close=lambda: None)
        transport = SimpleNamespace(connect=lambda *_, local: socket)
        self.transfer = Transfer(0, Signer(KEY), transport, clock, 1e9, lambda: None)
        slots = {task: Slot("step", "node", "host", task) for task in [0, *PEERS]}
        self.transfer.refresh(Assignment(1, slots, dict.fromkeys(slots, 1)), PEERS, [])
        self.batches = [self.transfer.batch(peer, Kind.ACKS) for peer in PEERS]

    def take(self, data, parts):
        if (frame := Signer(KEY).verify(data, None)).kind is not Kind.HEARTBEAT:
            self.frames.append(frame)

    def wait(self, timeout):
        if next(self.script, self) is self:
            self.transfer.stop()
        self.now += timeout
        raise queue.Empty

    def fill(self, count):
        for batch in self.batches[:count]:
            batch.add_verdict(0, 1, 2)


@pytest.mark.parametrize(("crowding", "kept", "tick"), [(1.0, 0, 0.016), (5.0, 8, 0.08)])
def test_only_a_crowded_task_keeps_many_batches_open_while_it_waits(crowding, kept, tick):
    sender = Sender(crowding)

    def script():
        sender.frames.clear()
        sender.fill(8)
        sender.transfer.rest()
        assert len(sender.frames) == 8 - kept
        yield
        assert len(sender.frames) == 8 and sender.now == pytest.approx(tick)
        sender.fill(2)
        sender.transfer.rest()
        assert len(sender.frames) == 10

    sender.fill(8)
    sender.script = script()
    sender.transfer.run()
    assert sender.script.gi_frame is None


def test_waiting_acks_go_in_the_frame_of_a_grant():
    sender = Sender(1.0)
    sender.fill(1)
    sender.transfer.grant(1, bytes(16), sender.batches[0])
    sender.transfer.seal_all()
    assert [(frame.kind, len(frame.payload)) for frame in sender.frames] == [(Kind.CREDIT, 16 + 17)]


def test_the_system_s_crowding_is_a_ratio_of_at_least_one():
    assert 1 <= SystemClock().crowding() < float("inf")
