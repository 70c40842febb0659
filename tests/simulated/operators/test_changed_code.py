"""A run that resumes with changed code gives the right answer, or is refused at its start."""

import contextlib
import random
import re
from collections import Counter
from dataclasses import make_dataclass

import pytest
from seeds import SEED_COUNT

from rainband.actors import simulate
from rainband.topology import (
    Counted,
    ListSpout,
    Session,
    Sliding,
    StatefulBolt,
    Topology,
    TopologyError,
    TopologyFailed,
    Tumbling,
    agg,
)

SEEDS = range(3 * SEED_COUNT)
FIELDS = ["shop", "item", "at", "sent", "n", "m"]
ROWS = [["ab"[at % 2], "xyz"[at % 3], at, at + 7, at * 7 % 11, at * 5 % 13] for at in range(36)]
ROWS[0][:2] = "c", "w"  # a key that only the first run sees
HALF = 18
AGGREGATES = {
    "sum": agg.sum,
    "max": agg.max,
    "last": agg.last,
    "distinct": agg.count_distinct,
    "top2": lambda field: agg.top(field, 2),
    "top4": lambda field: agg.top(field, 4),
}
CHOICES = {
    "kind": ["totals", "window", "apply", "join"],
    "keys": [["shop"], ["item"], ["shop", "item"], ["item", "shop"], []],
    "tasks": [1, 2, 3],
    "every": [None, 500, 900],
    "window": [
        Tumbling(50),
        Tumbling(25),
        Sliding(50, 5),
        Session(30),
        Counted(60, 2),
        Counted(50),
    ],
    "time": ["at", "sent"],
    "lag": [100, 200],
    "fields": [["n", "m"], ["m", "n"], ["n"], ["m"]],
    "within": [40, 60],
    "how": ["inner", "outer"],
    "swapped": [False, True],
    "splits": [False, True],
    "a": [("sum", "n"), ("sum", "m"), ("max", "n"), ("top2", "n"), ("top4", "n"), None],
    "b": [("last", "m"), ("distinct", "m"), None],
    "reversed": [False, True],
}
NEVER_REFUSED = {"tasks", "every", "lag", "splits", "reversed"}


class Stops(ListSpout):
    """Reads no further than `stop`, and then stays open."""

    def __init__(self, rows, fields, stop):
        super().__init__(rows, fields=fields)
        self.stop = stop

    def next_tuple(self):
        if self.stop is None or self.positions()[0][0] < self.stop:
            super().next_tuple()


def interrupted(topology):
    with contextlib.suppress(TimeoutError):
        simulate(topology, timeout=2.5)


def build(code, location, stop=None, earlier=None):
    """With `earlier`, what that code did not keep is None in the first half of the rows."""
    topology = Topology("changes", checkpoints=location)
    spout = Stops(ROWS, FIELDS, stop)
    rows = topology.spout("rows", spout, event_time=code["time"], lag=code["lag"])
    other = topology.spout("other", Stops(ROWS, FIELDS, stop), event_time="at", lag=100)
    holds_rows = code["kind"] in ("apply", "join")
    fields = ["shop", "item", "at", *(code["fields"] if holds_rows else "nm")]
    lacked = set(code["fields"]) - set(earlier["fields"]) if earlier and holds_rows else ()
    rows = rows.map(
        lambda t: [None if f in lacked and t.at < HALF else t[f] for f in fields], outputs=fields
    )
    keys, settings = code["keys"], {"name": "step", "tasks": code["tasks"] if code["keys"] else 1}
    if code["kind"] == "join":
        # No pair is made in the first run, so the second emits them all.
        sides = [rows, other.filter(lambda t: t.at >= HALF)][:: -1 if code["swapped"] else 1]
        how = {"within": code["within"], "how": code["how"]}
        return topology, sides[0].join(sides[1], on=keys or "at", **how, **settings)
    if code["kind"] == "apply":
        windows = (rows.by(*keys) if keys else rows).window(code["window"])
        return topology, windows.apply(lambda w: repr(list(w)), outputs="all", **settings)
    aggregates = {"count": agg.count()}
    for name in ("ba" if code["reversed"] else "ab") if not holds_rows else ():
        if code[name]:
            is_new = earlier and not earlier[name]
            aggregates[name] = AGGREGATES[code[name][0]](
                f"new_{code[name][1]}" if is_new else code[name][1]
            )
    rows = rows.map(
        lambda t: [*t, *((t.n, t.m) if t.at >= HALF else (None, None))],
        outputs=[*fields, "new_n", "new_m"],
    )
    grouped = rows.by(*keys) if keys else rows
    if code["kind"] == "window":
        return topology, grouped.window(code["window"]).aggregate(**aggregates, **settings)
    return topology, grouped.aggregate(**aggregates, every=code["every"], **settings)


def results(code, location, earlier=None):
    topology, out = build(code, location, earlier=earlier)
    result = simulate(topology, collect=[out] if code["splits"] else [out, out.errors])
    assert result.checkpoints.resumed == bool(location)
    return sorted(map(repr, result[out]))


@pytest.mark.slow
@pytest.mark.timeout(60 + 2 * len(SEEDS))
def test_each_random_change_is_right_or_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    outcomes = Counter()
    for seed in SEEDS:
        rng, location = random.Random(seed), tmp_path / str(seed)
        old = {name: rng.choice(options) for name, options in CHOICES.items()}
        changed = rng.sample(sorted(CHOICES), rng.randint(1, 3))
        new = old | {name: rng.choice(CHOICES[name]) for name in changed}
        interrupted(build(old, location, stop=HALF)[0])
        try:
            found = results(new, location)
        except (TopologyError, TopologyFailed) as refusal:
            assert re.search("Change it back|was not grouped", str(refusal)), f"seed {seed}"
            assert "Traceback" not in str(refusal), f"seed {seed}"
            assert not NEVER_REFUSED.issuperset(changed), f"seed {seed}"
            assert results(old, location) == results(old, None), f"seed {seed} lost its state"
            outcomes["refused"] += 1
        else:
            assert found == results(new, None, earlier=old), f"seed {seed}: {old} became {new}"
            outcomes["right"] += 1
    assert min(outcomes["refused"], outcomes["right"]) >= len(SEEDS) // 8, outcomes


FIRST = {name: options[0] for name, options in CHOICES.items()}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ({}, {"keys": ["item"]}, "it was grouped by shop, and is now by item"),
        ({}, {"keys": []}, "it was grouped by shop, and is now not grouped"),
        ({"a": ("top2", "n")}, {"a": ("top4", "n")}, r"a= was agg.top\('n', n=2\)"),
        ({"kind": "window"}, {"window": Session(30)}, r"was Tumbling\(50\), and is now Session"),
        ({"kind": "join"}, {"swapped": True}, "sides have changed places"),
        ({"kind": "join", "fields": ["n"]}, {"fields": ["m"]}, "has lost n and gained m"),
        ({}, {"time": "sent"}, r"was in the field at.*reset_watermarks=\['rows'\]"),
    ],
)
def test_a_refusal_says_what_has_changed(old, new, words, tmp_path):
    interrupted(build(FIRST | old, tmp_path, stop=HALF)[0])
    with pytest.raises(TopologyFailed, match=words):
        results(FIRST | old | new, tmp_path)


def test_a_new_aggregate_is_warned_of(tmp_path, caplog):
    interrupted(build(FIRST | {"b": None}, tmp_path, stop=HALF)[0])
    results(FIRST, tmp_path)
    assert [text[:24] for text in caplog.messages] == ["The aggregate b= is new,"]


class Counts(StatefulBolt):
    outputs = ["key", "value"]

    def process(self, tup):
        self.state[tup.shop] = self.state.get(tup.shop, 0) + 1

    def finish(self):
        for item in self.state.items():
            self.emit(item)


class CountsInLists(Counts):
    state_version = 2

    def migrate(self, key, value, version):
        return [version, value]

    def process(self, tup):
        self.state[tup.shop][1] += 1


def counting(bolt, location, stop=None, key="shop", tasks=2):
    topology = Topology("versions", checkpoints=location)
    rows = topology.spout("rows", Stops(ROWS, FIELDS, stop))
    return topology, topology.bolt("counts", bolt, inputs=rows.by(key), tasks=tasks)


def test_migrate_runs_once_for_each_key_however_often_the_run_resumes(tmp_path):
    interrupted(counting(Counts(), tmp_path, stop=10)[0])
    interrupted(counting(CountsInLists(), tmp_path, stop=20, tasks=3)[0])
    with pytest.raises(TopologyFailed, match="state_version was 2, and is now only 0"):
        simulate(counting(Counts(), tmp_path)[0])
    topology, out = counting(CountsInLists(), tmp_path)
    found = dict(simulate(topology, collect=[out])[out])
    assert found == {"a": [0, 17], "b": [0, 18], "c": [0, 1]}


def test_a_users_bolt_is_refused_another_key_or_a_version_without_migrate(tmp_path):
    interrupted(counting(Counts(), tmp_path, stop=10)[0])
    with pytest.raises(TopologyFailed, match="it was grouped by shop, and is now by item"):
        simulate(counting(Counts(), tmp_path, key="item")[0])
    bolt = Counts()
    bolt.state_version = 1
    with pytest.raises(TopologyFailed, match=r"Give it a migrate\(key, value, version\)"):
        simulate(counting(bolt, tmp_path)[0])
    bolt.state_version = "new"
    with pytest.raises(TopologyError, match="state_version must be a whole number"):
        counting(bolt, tmp_path)


@pytest.mark.parametrize("tasks", [1, 4])
def test_a_key_whose_class_gains_a_field_is_kept_in_its_task_or_refused(tasks, tmp_path):
    def counts(stop, *more):
        key = make_dataclass("Key", ["at", *more], frozen=True)
        topology = Topology("keys", checkpoints=tmp_path)
        rows = topology.spout("rows", Stops(ROWS, FIELDS, stop))
        keys = rows.map(lambda t: key(t.at % 9), outputs="key").by("key")
        return topology, keys.aggregate(n=agg.count(), name="counts", tasks=tasks)

    interrupted(counts(HALF)[0])
    topology, out = counts(None, ("zone", str, "eu"))
    if tasks == 1:
        assert [row.n for row in simulate(topology, collect=[out])[out]] == [4] * 9
    else:
        with pytest.raises(TopologyFailed, match="moves it to another task"):
            simulate(topology)
