"""Groupings, streams and values. Like all in this folder, these run simulated and on Ray."""

import dataclasses
import enum
from collections import Counter, defaultdict
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest
from parts import Do, forward, numbers, values

from rainband.topology import Bolt, Grouping, ListSpout, Topology
from rainband.topology.connectors import TextSpout


class OddOnesTwice(Grouping):
    def choose(self, tup, targets):
        return targets if tup.n % 2 else targets[-1]


def test_each_grouping_picks_its_tasks(execute):
    def send(bolt, tup):
        bolt.emit([tup.n, 0 if tup.n % 2 else tup.n % 60])
        bolt.emit_direct(bolt.task.tasks_of("who")[tup.n % 3], [tup.n, 0], stream="aimed")

    topology, source = numbers(600)
    outputs = {"default": ["n", "key"], "aimed": ["n", "key"]}
    keyed = topology.bolt("keyed", Do(send, outputs), inputs=source)
    inputs = {
        "shuffle": keyed,
        "by": keyed.by("key"),
        "pair": keyed.by("key", "n"),
        "partial": keyed.partial_key("key"),
        "all": keyed.all(),
        "global": keyed.global_(),
        "custom": keyed.custom(OddOnesTwice()),
        "direct": keyed["aimed"].direct(),
    }
    report = Do(lambda b, t: b.emit([t._input, *t, b.task.index]), ["how", "n", "key", "index"])
    who = topology.bolt("who", report, inputs=inputs, tasks=3)
    rows = defaultdict(list)
    for row in execute(topology, who)[who]:
        rows[row.how].append(row)

    def tasks_per_key(how):
        return Counter(key for key, _ in {(row.key, row.index) for row in rows[how]})

    def pairs(how):
        return sorted((row.n, row.index) for row in rows[how])

    for how in ("shuffle", "by", "pair", "partial"):
        assert sorted(row.n for row in rows[how]) == list(range(600))
        assert {row.index for row in rows[how]} == {0, 1, 2}
    assert set(tasks_per_key("by").values()) == {1}
    assert max(tasks_per_key("partial").values()) == tasks_per_key("partial")[0] == 2
    assert pairs("all") == [(n, index) for n in range(600) for index in range(3)]
    assert pairs("global") == [(n, 0) for n in range(600)]
    assert pairs("direct") == [(n, n % 3) for n in range(600)]
    assert pairs("custom") == [(n, i) for n in range(600) for i in (range(3) if n % 2 else [2])]


def test_order_holds_between_two_tasks_and_tuples_say_where_they_came_from(execute):
    def describe(bolt, tup):
        bolt.emit({"origin": (tup._component, tup._stream, tup._task, tup._time), "count": tup.n})

    topology, source = numbers(20_000)
    stamp = Do(lambda b, t: b.emit(t, stream="side", time=t.n / 4), {"side": ["n"]})
    stamped = topology.bolt("stamp", stamp, inputs=source)
    out = topology.bolt("describe", Do(describe, ["count", "origin"]), inputs=stamped["side"])
    result = execute(topology, out)
    assert result[out] == [(n, ("stamp", "side", 1, n / 4)) for n in range(20_000)]
    assert [tup._time for tup in result[out]] == [n / 4 for n in range(20_000)]
    assert result.counts["stamp"].executed == result.counts["numbers"].acked == 20_000
    assert result.restarts == {"numbers": 0, "stamp": 0, "describe": 0}


def test_values_are_captured_and_arrive_equal_and_of_the_same_type(execute):
    @dataclasses.dataclass
    class Point:  # no other process can import these two
        x: int

    Colour = enum.Enum("Colour", "RED")
    samples = [None, True, 1, 2**80, -0.5, "é\ud800", b"\0", (1, [2]), {"a": {1}}, Decimal("1.10")]
    samples += [datetime(1969, 1, 1, tzinfo=UTC), Point(1), [Point(2), Colour.RED], np.float32(2)]

    def emit_then_change(bolt, tup):
        for sample in samples:
            bolt.emit([sample])
        changing = np.zeros(3)
        bolt.emit([changing])
        changing += 1
        bolt.emit([b"x" * (64 << 20)])

    topology, source = numbers(1)
    made = topology.bolt("make", Do(emit_then_change), inputs=source)
    out = topology.bolt("forward", forward(), inputs=made)
    *arrived, array, large = (tup.n for tup in execute(topology, out)[out])
    assert [(type(value), value) for value in arrived] == [(type(s), s) for s in samples]
    assert array.tolist() == [0, 0, 0] and array.flags.writeable
    assert len(large) == 64 << 20


@pytest.mark.seam
def test_equal_keys_meet_whatever_their_type_or_sender(execute):
    keys = [key for n in range(30) for key in (n, float(n), Decimal(n), np.int64(n))] + [True]
    topology = Topology("keys")
    source = topology.spout("keys", ListSpout([[key] for key in keys], fields=["k"]), tasks=2)
    report = Do(lambda b, t: b.emit([t.k, b.task.index]), ["k", "index"])
    out = topology.bolt("who", report, inputs=source.by("k"), tasks=2)
    places = set(execute(topology, out)[out])
    assert len(places) == 30 and {place.index for place in places} == {0, 1}


@pytest.mark.seam
def test_word_count_equals_a_counter(execute, tmp_path):
    class Count(Bolt):
        outputs = ["word", "count"]

        def open(self):
            self.counts = Counter()

        def process(self, tup):
            self.counts[tup.word] += 1

        def finish(self):
            for item in self.counts.items():
                self.emit(item)

    texts = ["".join(f"Line {n % 97} of fïle {i}\n\n" for n in range(4000)) for i in range(3)]
    for index, text in enumerate(texts):
        (tmp_path / f"{index}.txt").write_text(text, encoding="utf-8")
    topology = Topology("wordcount")
    lines = topology.spout("lines", TextSpout(tmp_path / "*.txt"), tasks=2)
    split = Do(lambda b, t: [b.emit([word]) for word in t.line.lower().split()], ["word"])
    words = topology.bolt("split", split, inputs=lines.local_or_shuffle(), tasks=2)
    counts = topology.bolt("count", Count(), inputs=words.by("word"), tasks=2)
    result = execute(topology, counts)
    assert sorted(result[counts]) == sorted(Counter("".join(texts).lower().split()).items())


def test_a_wrong_emit_raises_there_and_sends_nothing(execute):
    import threading

    def on_another_thread(bolt):
        errors = []
        thread = threading.Thread(target=lambda: errors.append(attempt(lambda: bolt.emit([1, 2]))))
        thread.start()
        thread.join()
        return errors[0]

    def attempt(action):
        try:
            action()
        except ValueError as error:
            return f"{type(error).__name__}: {error}"

    def misbehave(bolt, tup):
        complaints = [
            attempt(lambda: bolt.emit([1])),
            attempt(lambda: bolt.emit("ab")),
            attempt(lambda: bolt.emit({"n": 1, "kye": 2})),
            attempt(lambda: bolt.emit([1, 2], stream="sayd")),
            attempt(lambda: bolt.emit_direct(0, [1, 2])),
            attempt(lambda: bolt.emit([threading.Lock(), 2])),
            attempt(lambda: bolt.emit([1, [2]])),
            attempt(lambda: bolt.emit([bytes(129 << 20), 2])),
            attempt(lambda: bolt.emit([1, 2], time="noon")),
            attempt(lambda: bolt.emit([1], stream="aimed")),
            attempt(lambda: bolt.ack((1,))),
            on_another_thread(bolt),
            bolt.early,
        ]
        bolt.emit([complaints], stream="said")
        bolt.emit([7, 7])

    topology, source = numbers(1)
    outputs = {"default": ["n", "key"], "said": ["complaints"], "aimed": ["n"]}
    wrong = Do(
        misbehave, outputs, open=lambda b: setattr(b, "early", attempt(lambda: b.emit([1, 2])))
    )
    made = topology.bolt("wrong", wrong, inputs=source)
    inputs = {1: made, 2: made.by("key"), 3: made["aimed"].direct()}
    out = topology.bolt("next", Do(lambda b, t: b.emit([t.n])), inputs=inputs)
    result = execute(topology, made["said"], out)
    expected = [
        "has 2 field(s)",
        "not a str",
        "the mapping has ['n', 'kye']",
        "Did you mean 'said'?",
        "task 0 does not subscribe",
        "field 'n' holds a lock",
        "a list cannot be a grouping key",
        "the limit is 128 MiB",
        "a time is a datetime",
        "Use emit_direct",
        "can only ack a Tuple",
        "not from another thread",
        "in open()",
    ]
    for complaint, part in zip(result[made["said"]][0].complaints, expected, strict=True):
        assert complaint.startswith("EmitError") and part in complaint
    assert values(result, out) == [7, 7]
