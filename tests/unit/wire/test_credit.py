import struct

from rainband.actors.wire.credit import Account

WORD = 6  # bytes


def settled_frame(rivals, per_frame, per_tuple):
    """How many tuples a frame comes to hold, if the sender always fills it."""
    account, tuples = Account(senders=1 + rivals), 1
    for _ in range(500):
        grant = account.earn(tuples * WORD, tuples, per_frame + tuples * per_tuple, rivals)
        if grant:
            tuples = max(1, struct.unpack("<qq", grant)[1] // WORD)
    return tuples


def test_frames_grow_even_where_many_links_share_a_starved_task():
    assert settled_frame(rivals=20, per_frame=2e-3, per_tuple=10e-6) > 200


def test_a_slow_bolt_gets_a_tuple_at_a_time():
    assert settled_frame(rivals=20, per_frame=0, per_tuple=0.02) == 1
