"""A word count while its nodes die, are cut off, drain and come."""

import os
import subprocess
import sys
from pathlib import Path

import counted_words
import ray
from counted_words import PATIENCE, commits
from namespaces import ADDRESS, HOSTS, on, start_node
from parts import until
from ray.core.generated.autoscaler_pb2 import DRAIN_NODE_REASON_PREEMPTION

from rainband.actors import attach
from rainband.actors.cluster.base import directory
from rainband.actors.cluster.coordinator import growth

folder = Path(sys.argv[1])


def submit_from(node):
    """Submits in a Ray task, since a driver here would take any node's raylet for its own."""
    path = f"{os.environ['PYTHONPATH']}:{Path(__file__).parent}"
    options = {"num_cpus": 0, "runtime_env": {"env_vars": {"PYTHONPATH": path}}}
    there = ray.remote(resources={f"node:{HOSTS[node]}": 0.01}, max_calls=1, **options)
    ray.get(there(counted_words.start).remote(folder))


def coordinator_s_node():
    call = directory.entries()[0].actor().__ray_call__
    return HOSTS.index(ray.get(call.remote(lambda _: ray.util.get_node_ip_address())))


def hosts():
    return {HOSTS.index(slot.host) for slot in handle.assignment().values()}


start_node(0, options="--num-cpus 0")
for node in 1, 2:
    start_node(node)
ray.init(address=ADDRESS)
submit_from(1)
with attach("words") as handle:
    commits(handle, 0)
    assert (coordinator_s_node(), hosts()) == (1, {1, 2}), handle.assignment()
    assert not growth.has_autoscaler()
    subprocess.run(["kill", "-9", *on(0, "ip netns pids node1").split()], stderr=subprocess.DEVNULL)
    commits(handle, 1)
    assert hosts() == {2}
    print("passed: the death of the coordinator's node", flush=True)

    start_node(3)
    handle.rebalance({"count": 4})
    assert hosts() == {2, 3}
    print("passed: an added node", flush=True)

    leaving = 2 if coordinator_s_node() != 2 else 3
    (node_id,) = {s.node for s in handle.assignment().values() if s.host == HOSTS[leaving]}
    gcs = ray._raylet.GcsClient(address=ADDRESS)
    assert gcs.drain_node(node_id, DRAIN_NODE_REASON_PREEMPTION, "test", 0)[0]
    until(lambda: not any(n["Alive"] and n["NodeID"] == node_id for n in ray.nodes()), PATIENCE)
    commits(handle, 1)
    status = handle.status()
    assert not any(status.restarts.values()) and "draining" in status.scaling.decisions[0].reason
    print("passed: a drained node", flush=True)

    start_node(4)
    here = 5 - leaving
    submit_from(here)
with attach("words") as handle:
    commits(handle, 0)
    assert coordinator_s_node() == here
    on(0, f"ip link set to{here} down")
    commits(handle, 1)
    assert coordinator_s_node() != here and on(0, f"ip netns pids node{here}")
    print("passed: a coordinator that is only cut off", flush=True)
    assert handle.kill().state == "drained"
counted_words.check(folder)
