import functools
import operator
import random
import struct

from hypothesis import given
from hypothesis import strategies as st

from rainband.actors.task.emit.anchors import ACK, FAIL
from rainband.actors.task.spout.ledger import Ledger, Tree


def verdict(kind, root, xor=0):
    return struct.pack("<BQQ", kind, root, xor)


def plant(ledger, id, guard=1, size=1):
    tree = Tree(id, "default", -1, bytes(size), None)
    ledger.admit(tree, None)
    return ledger.launch(tree, guard)


def acks_of_a_random_tree(rng, edge, depth=3):
    children = [rng.getrandbits(64) for _ in range(rng.randrange(3) if depth else 0)]
    own = functools.reduce(operator.xor, children, edge)
    return [own] + [
        ack for child in children for ack in acks_of_a_random_tree(rng, child, depth - 1)
    ]


@given(st.integers(), st.integers(1, 150), st.sampled_from([0, 2**48 - 5, 2**64 - 1]))
def test_a_tree_completes_at_its_last_ack_in_any_order(seed, count, start):
    rng, ledger = random.Random(seed), Ledger(65_000, start, 1000)
    acks, left, marks = [], {}, []
    for id in range(count):
        edge = rng.getrandbits(64)
        root = plant(ledger, id, edge)
        assert root >> 48 == 65_000
        own = acks_of_a_random_tree(rng, edge)
        acks += [(id, root, xor) for xor in own]
        left[id] = len(own)
        if rng.random() < 0.2:
            ledger.mark(id + 1)
            marks.append(id + 1)
    rng.shuffle(acks)
    saved = 0
    for id, root, xor in acks:
        ledger.apply(verdict(ACK, root, xor), 0)
        left[id] -= 1
        assert (id in ledger.acked_ids) == (left[id] == 0)
        saved = ledger.completed_note() or saved
        oldest = min((id for id in left if left[id]), default=count)
        assert saved == max((mark for mark in marks if mark <= oldest), default=0)
    assert ledger.pending == 0 and ledger.completed == count


def test_a_failed_or_recalled_root_is_dead_but_its_tree_stays_pending():
    ledger = Ledger(0, 0, 10)
    first, second = plant(ledger, "a"), plant(ledger, "b")
    ledger.mark("after both")
    ledger.apply(verdict(FAIL, first) * 2 + verdict(ACK, first, 1), 7)
    ((failed, kind, source),) = ledger.failures
    assert (failed.id, kind, source) == ("a", FAIL, 7)
    (recalled,) = ledger.recall()
    ledger.ack(second, 1)
    assert ledger.pending == 2 and ledger.completed_note() is None
    for tree in (failed, recalled):
        ledger.ack(ledger.launch(tree, 5), 5)
    assert list(ledger.acked_ids) == ["a", "b"] and ledger.completed_note() == "after both"


def test_one_stuck_tree_keeps_its_root_while_thousands_pass():
    ledger = Ledger(0, 0, 10)
    stuck = plant(ledger, "stuck")
    for n in range(1, 2000):
        ledger.ack(plant(ledger, None), 1)
        ledger.mark(n)
        assert ledger.completed_note() is None
    ledger.ack(stuck, 1)
    assert ledger.completed_note() == 1999


def test_it_fills_by_count_and_by_bytes():
    ledger = Ledger(0, 0, 2)
    root = plant(ledger, None, size=32 << 20)
    assert ledger.is_full()
    ledger.ack(root, 1)
    plant(ledger, None)
    assert not ledger.is_full()
    plant(ledger, None)
    assert ledger.is_full()
