"""Placement on a real Ray whose head has no CPUs, and whose nodes are drained."""

import subprocess
import sys

import pytest

PROGRAM = """
import ray
from ray.core.generated.autoscaler_pb2 import DRAIN_NODE_REASON_PREEMPTION
from parts import Quiet, until
from rainband.actors import LocalCluster, start
from rainband.topology import Topology

def nodes(handle):
    return {slot.node for slot in handle.assignment().values()}

with LocalCluster([{"cpus": 0}, {"cpus": 1}, {"cpus": 1}]) as cluster:
    head, leaving, staying = cluster.nodes
    topology = Topology("placed")
    topology.spout("source", Quiet(), tasks=3)
    with start(topology) as handle:
        assert nodes(handle) == {leaving, staying}
        # Ray ends a draining node as soon as it is idle, so something else must be running there.
        there = ray.remote(num_cpus=0.1, label_selector={"ray.io/node-id": leaving})
        kept = there(type("Kept", (), {})).remote()
        ray.get(kept.__ray_ready__.remote())
        gcs = ray._raylet.GcsClient(address=ray.get_runtime_context().gcs_address)
        assert gcs.drain_node(leaving, DRAIN_NODE_REASON_PREEMPTION, "test", 0)[0]
        until(lambda: leaving in ray._private.state.state.get_draining_nodes())
        until(lambda: handle.status().scaling.count)
        assert nodes(handle) == {staying} and not handle.status().restarts["source"]
        assert cluster.kill_task(handle, 0)
        until(lambda: handle.status().restarts["source"])
        until(lambda: handle.status().state == "running")
        assert nodes(handle) == {staying}
        assert all(node["Alive"] for node in ray.nodes())
        handle.kill()
"""

WITHOUT_A_PART = """
from ray._private import state
from rainband.actors import LocalCluster

del state.available_resources_per_node
with LocalCluster(1):
    pass
"""


def run(program, environment, request):
    path = {"PYTHONPATH": str(request.config.rootpath / "tests")}
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=environment | path, capture_output=True, text=True)


@pytest.mark.ray
@pytest.mark.long
def test_no_task_goes_to_a_head_with_no_cpus_or_a_draining_node(environment, request):
    done = run(PROGRAM, environment, request)
    assert done.returncode == 0, done.stderr


@pytest.mark.ray
@pytest.mark.slow
def test_a_ray_that_lacks_a_private_part_is_refused_by_name(environment, request):
    said = run(WITHOUT_A_PART, environment, request).stderr
    assert "lacks ray._private.state.available_resources_per_node. Install 'ray[default]==" in said
