"""Mistakes in a graph, and what a tuple is."""

import copy
import pickle
import subprocess
import sys
import threading

import pytest
from parts import Count, Do, Endless, forward, numbers

from rainband.actors import run, simulate
from rainband.topology import Bolt, ListSpout, Retry, Topology, TopologyError
from rainband.topology.core.tuples import make_tuple, tuple_type


class Async(Bolt):
    async def process(self, tup):
        pass


class Yields(Bolt):
    def process(self, tup):
        yield tup


class NoTuple(Bolt):
    def process(self):
        pass


class Connected(Bolt):
    def __init__(self):
        self.pool = {"main": [1, threading.Lock()]}

    def process(self, tup):
        pass


def closes_over_a_lock():
    lock = threading.Lock()
    return Do(lambda bolt, tup: lock)


MISTAKES = {
    "no field 'm'. It has 'n'": lambda t, s: s.by("m"),
    r"as in by\('a', 'b'\)": lambda t, s: s.by(["n"]),
    r"give outputs=\['a', 'b'\]": lambda t, s: s.map(tuple, outputs="a, b"),
    "must take one argument": lambda t, s: s.map(lambda a, b: a, outputs="a"),
    r"NoTuple.process must take \(self, tup\)": lambda t, s: s.into(NoTuple()),
    "an instance of a sink": lambda t, s: s.into("out.jsonl"),
    "at least one field": lambda t, s: s.by(),
    "no stream 'error'.*Did you mean 'errors'": lambda t, s: s["error"],
    "no stream 'default'": lambda t, s: t.bolt("b", Do(print, ()), inputs=s).shuffle(),
    "already a component 'numbers'": lambda t, s: t.spout("numbers", Endless()),
    "cycle": lambda t, s: t.bolt("numbers", forward(), inputs=s),
    "has no inputs": lambda t, s: t.bolt("b", forward(), inputs=[]),
    "cannot read 'numbers'. Pass a stream": lambda t, s: t.bolt("b", forward(), inputs="numbers"),
    "another topology": lambda t, s: t.bolt("b", forward(), inputs=numbers(1)[1]),
    "twice": lambda t, s: t.bolt("b", forward(), inputs=[s, s]),
    "both direct and other": lambda t, s: t.bolt("b", forward(), inputs=[s, s.direct()]),
    r"self.pool\['main'\]\[1\].*open\(\)": lambda t, s: t.bolt("b", Connected(), inputs=s),
    r"lock \(used by self.callbacks": lambda t, s: t.bolt("b", closes_over_a_lock(), inputs=s),
    r"write Connected\(\)": lambda t, s: t.bolt("b", Connected, inputs=s),
    "must be a Bolt": lambda t, s: t.bolt("b", Endless(), inputs=s),
    r"give Bolt a process\(\)": lambda t, s: t.bolt("b", Bolt(), inputs=s),
    "is async": lambda t, s: t.bolt("b", Async(), inputs=s),
    "yields": lambda t, s: t.bolt("b", Yields(), inputs=s),
    r"like \['word'\]": lambda t, s: t.bolt("b", Do(print, "word"), inputs=s),
    "name 'a' twice": lambda t, s: t.spout("s", ListSpout([], fields=["a", "a"])),
    "already has a stream 'errors'": lambda t, s: t.bolt(
        "b", Do(print, {"errors": ["e"]}), inputs=s
    ),
    "tasks must be": lambda t, s: t.spout("s", Endless(), tasks=0),
    "tick must be more than zero": lambda t, s: t.bolt("b", forward(), inputs=s, tick=0),
    "retries must be": lambda t, s: t.bolt("b", forward(), inputs=s, retries=-1),
    "exception classes": lambda t, s: Retry(1, on=("OSError",)),
    "GPU must be": lambda t, s: t.spout("s", Endless(), gpus=-1),
    "guarantee must be": lambda t, s: Topology("t", guarantee="twice"),
    "message_timeout must be a number": lambda t, s: Topology("t", message_timeout="30"),
    "collect= takes": lambda t, s: simulate(t, collect=["numbers"]),
    "is empty": lambda t, s: simulate(Topology("empty")),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_refused_before_ray_is_needed(words, monkeypatch):
    monkeypatch.delattr("rainband.actors.cluster.connection.session.acquire")
    topology, source = numbers(1)
    with pytest.raises(TopologyError, match=words):
        MISTAKES[words](topology, source)
        run(topology)


def test_an_on_tick_that_would_never_run_is_warned_of():
    class Ticks(Bolt):
        def process(self, tup):
            pass

        def on_tick(self):
            pass

    topology, source = numbers(1)
    with pytest.warns(UserWarning, match="Give 'b' a tick="):
        topology.bolt("b", Ticks(), inputs=source)


def test_state_that_is_shuffled_by_default_is_warned_of(recwarn):
    topology, source = numbers(1)
    topology.bolt("meant", Count(), inputs=source.shuffle(), tasks=2)
    topology.bolt("alone", Count(), inputs=source)
    topology.bolt("slip", Count(), inputs=source, tasks=2)
    assert [str(warning.message)[:19] for warning in recwarn] == ["Each task of 'slip'"]


def test_a_tuple_reads_like_a_named_tuple():
    fields = ("count", "any name", "_id", "_task")
    tup = make_tuple(tuple_type(fields, "source", "side", "left"), [3, "x", 5, 6], 9, 1_500_000)
    assert (tup.count, tup["any name"], tup._id, tup["_task"], tup[-1]) == (3, "x", 5, 6, 6)
    assert tup == (3, "x", 5, 6) == tuple(tup) and tup[1:3] == ("x", 5) and len(tup) == 4
    assert tup < (4,) and tup != (3,) and hash(tup) == hash((3, "x", 5, 6))
    assert tup._asdict() == dict(zip(fields, tup, strict=True))
    for same in (tup, copy.deepcopy(tup), pickle.loads(pickle.dumps(tup))):
        origin = same._component, same._stream, same._task, same._input, same._time
        assert same == tup and origin == ("source", "side", 9, "left", 1.5)
    with pytest.raises(KeyError, match="the fields are"):
        tup["missing"]
    assert not hasattr(tup, "missing")


def test_simulating_imports_no_ray():
    code = "import sys, rainband.actors; sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
