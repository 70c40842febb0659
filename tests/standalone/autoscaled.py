"""A topology under Ray's own autoscaler, whose fake provider starts nodes on loopback."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import ray
from namespaces import RAY, on
from parts import until
from ray.autoscaler._private.fake_multi_node import node_provider

from rainband.actors import submit
from rainband.actors.cluster.base import directory
from rainband.topology import Auto, Bolt, Spout, Topology

folder, version = Path(sys.argv[1]), sys.argv[2]
busy = folder / "busy"


class Load(Spout):
    outputs = ["n"]

    def next_tuple(self):
        if busy.exists():
            self.emit([0])


class Work(Bolt):
    def process(self, tup):
        time.sleep(0.01)


def hurry(_):
    from rainband.actors.control.scaling import policy

    policy.DOWN_AFTER = 15


def alive():
    return sum(node["Alive"] for node in ray.nodes())


HEAD = node_provider.FAKE_HEAD_NODE_ID
worker = {"CPU": 2, "TPU": 0, "object_store_memory": 100_000_000}
# By its own name it would need a file of defaults that Ray's wheel lacks.
provider = {"type": "external", "module": f"{node_provider.__name__}.FakeMultiNodeProvider"}
provider |= {"head_node_id": HEAD, "launch_multiple": True}
provider |= dict.fromkeys(
    ["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True
)
config = {
    "cluster_name": "fake",
    "max_workers": 1,
    "provider": provider,
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 1}, "node_config": {}, "max_workers": 0},
        "worker": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 1},
    },
    "idle_timeout_minutes": 0.25,
    "upscaling_speed": 1,
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    **{
        f"{when}_commands": [] for when in ("initialization", "setup", "head_setup", "worker_setup")
    },
    **{f"{where}_start_ray_commands": [] for where in ("head", "worker")},
}
(folder / "cluster.json").write_text(json.dumps(config))
os.environ |= {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
os.environ |= {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_enable_autoscaler_v2": str(int(version == "2")),
}
head = dict.fromkeys(["RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"], HEAD)
on(0, "ip link set lo up")
options = [
    "--head",
    "--include-dashboard",
    "False",
    "--num-cpus",
    "1",
    "--object-store-memory",
    "100000000",
]
command = [
    RAY,
    "start",
    *options,
    '--resources={"TPU": 0}',
    f"--autoscaling-config={folder}/cluster.json",
]
subprocess.run(
    command, check=True, stdout=sys.stderr, env=os.environ | (head if version == "2" else {})
)

topology = Topology("grows")
topology.bolt("work", Work(), inputs=topology.spout("load", Load()), tasks=Auto(1, 3), cpus=1)
with submit(topology, address="auto") as handle:
    ray.get(directory.entries()[0].actor().__ray_call__.remote(hurry))
    assert alive() == 1
    busy.touch()
    until(lambda: handle.status().scaling.count, 120)
    assert alive() == 2 and len({slot.node for slot in handle.assignment().values()}) == 2
    busy.unlink()
    until(lambda: alive() == 1, 180)
    status = handle.status()
    assert status.state == "running" and not any(status.restarts.values())
    print(*status.scaling.decisions, sep="\n")

    handle.rebalance({"work": 2})  # which waits for the node
    assert alive() == 2
    handle.kill()
