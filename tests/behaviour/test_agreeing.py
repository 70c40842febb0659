"""`Spout.agree`: the tasks of a spout settle on one value for each key."""

import pytest

from rainband.actors import simulate
from rainband.actors.control import agreements
from rainband.actors.protocol.messages import Proposed
from rainband.topology import Spout, Topology, TopologyFailed


class Claiming(Spout):
    outputs = ["key"]

    def next_tuple(self):
        owners = self.agree(dict.fromkeys(range(50), self.task.index))
        for key, owner in owners.items():
            if owner == self.task.index:
                self.emit([key])
        self.end()


def test_each_key_goes_to_one_task_of_each_spout(execute):
    topology = Topology("agreeing")
    streams = [topology.spout(name, Claiming(), tasks=n) for name, n in [("a", 2), ("b", 1)]]
    result = execute(topology, *streams)
    assert all(sorted(tup.key for tup in result[stream]) == [*range(50)] for stream in streams)


@pytest.mark.parametrize(
    ("method", "proposals", "said"),
    [("open", {1: 1}, "from next_tuple"), ("next_tuple", {"a": 1}, "takes ints")],
)
def test_a_misuse_is_explained(method, proposals, said):
    topology = Topology("agreeing")
    topology.spout("a", type("Wrong", (Claiming,), {method: lambda self: self.agree(proposals)})())
    with pytest.raises(TopologyFailed, match=said):
        simulate(topology)


def test_the_keys_that_were_asked_for_least_lately_are_forgotten(monkeypatch):
    monkeypatch.setattr(agreements, "MAX_KEYS", 2)
    table = agreements.Agreements()
    for key in 1, 2, 1, 3:
        table.settle("a", Proposed({key: 0}))
    assert table.settle("a", Proposed({1: 9, 2: 9, 3: 9})).values == {1: 0, 2: 9, 3: 0}
