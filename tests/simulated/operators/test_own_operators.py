"""A user's bolt can do all that the built-in operators do."""

import re
from pathlib import Path

import pytest
from parts import Staged, numbers, values

from rainband.actors import Simulation, simulate
from rainband.topology import Bolt, ListSpout, StatefulBolt, Topology, TopologyError, operators


def test_the_operators_use_no_private_member_of_their_base_classes():
    private = {name for cls in StatefulBolt.__mro__[:-1] for name in vars(cls)}
    private = {name for name in private if re.match("_[a-z]", name)} | {"_graph"}
    assert "_output_collector" in private
    for path in Path(operators.__file__).parent.rglob("*.py"):
        text = path.read_text()
        assert not private & set(re.findall(r"\w+", text)) and "vars(" not in text, path


def test_a_bolt_can_choose_its_handler_after_open():
    class Scale(Bolt):
        outputs = ["n"]

        def open(self):
            self.factor = 10

        def make_tuple_handler(self):
            emit, factor = self.emit, self.factor
            return lambda tup: emit([tup.n * factor])

    topology, source = numbers(3)
    scaled = source.into(Scale())
    assert values(simulate(topology, collect=[scaled]), scaled) == [0, 10, 20]


@pytest.mark.parametrize("subscribed", [False, True])
def test_a_bolt_can_count_late_tuples_and_see_whether_a_stream_is_read(subscribed):
    class Punctual(Bolt):
        outputs = {"default": ["read"], "late": ["at"]}

        def process(self, tup):
            if tup._late:
                self.count_late_tuple()
                self.emit([self.task.has_subscribers("late")])

    topology = Topology("test")
    source = topology.spout("times", ListSpout([[9], [1], [2]], fields=["at"]), event_time="at")
    out = source.into(Punctual(), name="punctual")
    result = simulate(topology, collect=[out, out["late"]] if subscribed else [out])
    assert result.counts["punctual"].late == 2 and values(result, out) == [subscribed] * 2


def test_a_stateful_bolt_can_shape_what_a_query_gets():
    class Seen(StatefulBolt):
        def process(self, tup):
            self.state.setdefault(tup.n, []).append(tup)

        def make_query_reader(self):
            return len

    topology, source = numbers(0)
    source.by("n").into(Seen(), name="seen")
    with Simulation(topology, feed=[source]) as simulation:
        simulation.send(source, [[7], [7]])
        assert simulation.query("seen", 7) == 2


def test_two_sinks_cannot_share_an_exclusive_destination():
    class Exclusive(Staged):
        def exclusive_destination(self):
            return "the ledger"

    _, source = numbers(1)
    source.into(Exclusive(), name="first")
    with pytest.raises(TopologyError, match="would both write to the ledger"):
        source.into(Exclusive(), name="second")


def test_fused_functions_share_the_objects_that_they_both_use():
    topology, source = numbers(3)
    seen = []
    noted = source.filter(lambda tup: seen.append(tup.n) or True)
    sizes = noted.map(lambda tup: len(seen), outputs="n")
    assert "filter > map" in topology.describe()
    assert values(simulate(topology, collect=[sizes]), sizes) == [1, 2, 3]
