from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from parts import Endless

from rainband.actors.collect import CollectSink
from rainband.actors.control.scheduler import Node, schedule
from rainband.topology import Topology, TopologyError


def graph(*steps, **settings):
    topology = Topology("placed", **settings)
    for index, options in enumerate(steps):
        topology.spout(f"s{index}", Endless(), **options)
    return CollectSink([]).compile(topology).graph


def node(id, host=None, labels=None, other_ports=(), free=None, **total):
    total = {"CPU": 2} | total
    return Node(id, host or id, total, total if free is None else free, labels or {}, other_ports)


zones = st.sampled_from([{}, {}, {"zone": "a"}, {"zone": "b"}])
steps = st.fixed_dictionaries(
    {
        "tasks": st.integers(1, 4),
        "cpus": st.sampled_from([0, 0, 0.5, 1]),
        "gpus": st.sampled_from([0, 0, 0, 0.25, 1]),
        "memory": st.sampled_from([0, 100]),
        "resources": st.sampled_from([{}, {}, {"ink": 1}]),
        "labels": st.sampled_from([{}, {}, {}, {"zone": "a"}]),
    }
)
nodes = st.lists(
    st.fixed_dictionaries(
        {
            "host": st.sampled_from("xy"),
            "labels": zones,
            "other_ports": st.lists(st.integers(6700, 6710), max_size=3),
            "CPU": st.integers(1, 8),
            "GPU": st.integers(0, 4),
            "memory": st.just(800),
            "ink": st.integers(0, 6),
        }
    ),
    min_size=1,
    max_size=5,
).map(lambda found: [node(f"n{index}", **options) for index, options in enumerate(found)])


@given(st.lists(steps, min_size=1, max_size=4), nodes, st.randoms())
def test_a_schedule_honours_every_demand_and_keeps_live_tasks(steps, nodes, rng):
    plan, live = graph(*steps), {}
    for _ in range(2):
        try:
            slots = schedule(plan, nodes, live)
        except TopologyError as error:
            assert "does not fit" in str(error)
            return
        assert slots == schedule(plan, nodes[::-1], live)
        assert slots.keys() == plan.tasks.keys() and live.items() <= slots.items()
        addresses = {(slot.host, slot.port) for slot in slots.values()}
        assert len(addresses) == len(slots)
        for place in nodes:
            assert not addresses & {(place.host, port) for port in place.other_ports}
            here = [
                plan.tasks[task].demand for task, slot in slots.items() if slot.node == place.id
            ]
            assert all(demand.labels.items() <= place.labels.items() for demand in here)
            for name, amount in place.total.items():
                assert sum(demand.resources.get(name, 0) for demand in here) <= amount
        live = {task: slot for task, slot in slots.items() if rng.random() < 0.6}


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), nodes)
def test_each_component_is_spread_evenly(counts, nodes):
    slots = schedule(graph(*({"tasks": count} for count in counts)), nodes, {})
    shares = Counter((slot.component, slot.node) for slot in slots.values())
    for index in range(len(counts)):
        share = [shares[f"s{index}", place.id] for place in nodes]
        assert max(share) - min(share) <= 1


def test_other_topologies_count_by_their_tasks_and_by_what_they_reserve():
    busy = node("a", other_ports=[6700, 6701])
    assert schedule(graph({}), [busy, node("b")], {})[0].node == "b"
    assert schedule(graph({"cpus": 1}), [busy, node("b", free={"CPU": 0.5})], {})[0].port == 6702


def test_the_hardest_tasks_choose_first_and_packing_is_the_fallback():
    gpu_last = graph({"tasks": 2, "cpus": 1}, {"cpus": 2, "gpus": 1})
    assert [s.node for s in schedule(gpu_last, [node("a", GPU=1), node("b")], {}).values()] == [
        *"bba"
    ]
    tight = graph({"tasks": 2, "cpus": 3}, {"tasks": 3, "cpus": 2})
    assert len(schedule(tight, [node("a", CPU=6), node("b", CPU=6)], {})) == 5


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"cpus": 1, "tasks": 3}, "Task 3 of 3 of 's0' does not fit: it needs 1 CPU"),
        ({"gpus": 0.6, "tasks": 3}, "it needs 0.6 GPU"),
        ({"memory": 2**30}, "it needs 1,073,741,824 memory"),
        ({"resources": {"ink": 1}}, "it needs 1 ink .* the cluster has 0 in all"),
        ({"labels": {"zone": "z"}}, "no live node has the labels {'zone': 'z'}"),
        ({"tasks": 5}, "needs a port"),
    ],
)
def test_what_cannot_fit_is_named(step, words):
    with pytest.raises(TopologyError, match=words):
        schedule(graph(step, ports=range(7000, 7004)), [node("a", GPU=2)], {})


def test_a_node_with_no_cpus_is_used_only_when_it_must_be():
    head = node("head", CPU=0, labels={"role": "head"})
    placed = graph({"tasks": 9}, {"labels": {"role": "head"}})
    slots = schedule(placed, [head, node("a"), node("b")], {})
    assert [slot.node == "head" for slot in slots.values()] == [False] * 9 + [True]
    assert len(schedule(placed, [head], {})) == 10


def test_a_draining_node_keeps_its_tasks_and_gets_no_more():
    placed, both = graph({"tasks": 4}), [node("a"), node("b")]
    first, *_ = schedule(placed, both, {}).items()
    both = [replace(one, draining=one.id == first[1].node) for one in both]
    slots = schedule(placed, both, dict([first]))
    assert sorted(Counter(slot.node for slot in slots.values()).values()) == [1, 3]
    with pytest.raises(TopologyError, match="Ray is draining every node that could hold it"):
        schedule(placed, [one for one in both if one.draining], {})
