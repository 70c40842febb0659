"""State on disk, in real processes that write to a folder or to S3."""

import random
import time

import pytest
from parts import Count, until

from rainband.actors import start
from rainband.topology import ListSpout, Topology

pytestmark = pytest.mark.ray

KEYS = 5000


class Gated(ListSpout):
    """Emits each key 20 times, slowly until the gate is there."""

    def __init__(self, gate):
        super().__init__([[n % KEYS] for n in range(20 * KEYS)], fields=["n"])
        self.gate = gate

    def next_tuple(self):
        for _ in range(10):
            super().next_tuple()
        if not self.gate.exists():
            time.sleep(0.005)


def count_through_a_kill_and_a_rescale(cluster, folder, **settings):
    def commits(more):
        wanted = handle.status().checkpoints.completed + more
        until(lambda: handle.status().checkpoints.completed >= wanted)

    topology = Topology(
        "large",
        state_memory=200_000,
        state_folder=folder / "local",
        checkpoint_interval=0.2,
        **settings,
    )
    source = topology.spout("source", Gated(folder / "gate"))
    counts = topology.bolt("count", Count(), inputs=source.by("n"), tasks=2)
    with start(topology, collect=[counts]) as handle:
        until(lambda: handle.query("count", KEYS - 1, 0))
        commits(2)
        assert list((folder / "local").glob("*/part-*"))
        victims = {
            id: slot for id, slot in handle.assignment().items() if slot.component == "count"
        }
        assert len({slot.node for slot in victims.values()}) == 2
        assert all(cluster.kill_task(handle, victim) for victim in victims)
        until(lambda: handle.status().restarts["count"] == 2)
        commits(2)
        handle.rebalance({"count": 3})
        commits(2)
        (folder / "gate").touch()
        assert dict(handle.wait(timeout=120)[counts]) == dict.fromkeys(range(KEYS), 20)
    until(lambda: not list((folder / "local").iterdir()))


@pytest.mark.long
def test_tasks_on_another_node_reach_a_folder_through_the_coordinator_s(cluster, tmp_path):
    count_through_a_kill_and_a_rescale(cluster, tmp_path, checkpoints=tmp_path / "saved")


@pytest.mark.long
def test_tasks_reach_s3_themselves_although_replies_are_lost(cluster, relay, tmp_path):
    rng, lost = random.Random(0), []

    def lose_some(request):
        if "/part-" in request.path and rng.random() < 0.1:
            lost.append(request.command)
            return "reply lost"
        return None

    relay.fault = lose_some
    location = {"checkpoints": "s3://bucket/large", "storage_options": relay.options}
    count_through_a_kill_and_a_rescale(cluster, tmp_path, **location)
    assert {"PUT", "GET"} <= set(lost)
