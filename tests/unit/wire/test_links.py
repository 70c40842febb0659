"""Frames, and what a receiver makes of them."""

from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from rainband.actors.wire.assignment import Assignment
from rainband.actors.wire.frames import Kind, RunKey
from rainband.actors.wire.links import Links
from rainband.actors.wire.signing import Frame, Signer

KEY = RunKey(b"this run", b"secret")


def frame(number, payload=b"", kind=Kind.TUPLES, source=1, target=0, sender=1, key=KEY, parts=None):
    return Signer(key).sign(Frame(kind, source, target, sender, 1, number, payload, parts))


class Receiver:
    def __init__(self):
        self.frames, self.gaps = [], []
        self.links = Links(0, 1, Signer(KEY), self.frames.append, self.gaps.append)
        self.refresh(1)

    @property
    def got(self):
        return [frame.payload for frame in self.frames]

    def refresh(self, version):
        assignment = Assignment(version, {}, {0: 1, 1: version})
        self.links.refresh(assignment, self.links.changed(assignment, [1]), 0)

    def take(self, *messages, parts=()):
        for message in messages:
            self.links.receive(message, partial(next, iter(parts), None), 0)
        return self


@given(st.binary(), st.data())
def test_any_change_to_a_frame_is_caught(payload, data):
    good = frame(0, payload)
    at = data.draw(st.integers(0, len(good) - 1))
    flipped = good[:at] + bytes([good[at] ^ data.draw(st.integers(1, 255))]) + good[at + 1 :]
    receiver = Receiver().take(flipped, good[:at], good[at + 1 :], good + b"\0", payload, good)
    assert receiver.got == [payload] and receiver.links.dropped == 5


def test_a_part_that_is_changed_moved_missing_or_another_frame_s_is_caught():
    parts = [b"one", b"two"]
    good, receiver = frame(0, b"payload", parts=parts), Receiver()
    for wrong in [b"one", b"twO"], [b"two", b"one"], [b"one"], [], [b"one", b"two\0"]:
        receiver.take(good, parts=wrong)
    other = frame(0, b"payload", parts=[b"six", b"ten"])
    receiver.take(other[:39] + good[39:], parts=[b"six", b"ten"])
    assert not receiver.frames and receiver.links.dropped == 6
    (taken,) = receiver.take(good, parts=parts).frames
    assert (taken.payload, taken.parts, taken.size) == (b"payload", parts, 13)


def test_equal_parts_have_different_signatures_since_no_nonce_comes_twice():
    signer, same = Signer(KEY), Frame(Kind.TUPLES, 1, 0, 1, 1, 0, b"", [b"same"] * 3)
    signed = [signer.sign(same) for _ in range(5)]
    assert len({message[at : at + 16] for message in signed for at in (0, 16, 32)}) == 15


def test_no_two_frames_share_a_nonce_however_alike():
    signers = [Signer(KEY), Signer(KEY)]
    same = Frame(Kind.TUPLES, 1, 0, 1, 1, 0, b"")
    assert len({signer.sign(same)[:-16] for signer in signers * 50}) == 100


def test_frames_of_another_run_task_or_life_and_repeats_are_dropped():
    receiver = Receiver().take(
        frame(0, key=RunKey(b"this run", b"guess")),
        frame(0, key=RunKey(b"that run", b"secret")),
        frame(0, target=2),
        frame(0, source=2),
        frame(0, sender=0),
        frame(0, kind=99),
        frame(0, b"once"),
        frame(0, b"once"),
    )
    assert (receiver.got, receiver.links.dropped, receiver.gaps) == ([b"once"], 7, [])


def test_a_gap_shows_in_the_next_frame_or_heartbeat_and_closes_the_link():
    for kind in (Kind.TUPLES, Kind.HEARTBEAT):
        receiver = Receiver().take(frame(0, b"a"), frame(1, kind=Kind.HEARTBEAT))
        assert not receiver.gaps
        receiver.take(frame(2, b"c", kind), frame(1, b"late"), frame(3, b"d"))
        assert receiver.got == [b"a"] and len(receiver.gaps) == 1


def test_a_frame_that_outruns_its_assignment_waits_for_it():
    receiver = Receiver().take(frame(0, b"new", sender=2), frame(0, b"old"))
    receiver.refresh(2)
    assert receiver.take(frame(1, b"fenced")).got == [b"old", b"new"]


def test_the_key_does_not_print():
    assert "secret" not in repr(KEY)
