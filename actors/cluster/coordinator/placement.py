"""Asks Ray for its nodes and their free resources, and starts task actors on chosen nodes."""

from collections import defaultdict
from typing import Any

import ray

from rainband.actors.control.events import Launch
from rainband.actors.control.scheduler import Node

from ..base import fitness
from ..base.directory import NAMESPACE, actor_names
from ..task_process.actor import TaskActor

_TaskActor: Any = ray.remote(TaskActor)


def survey(run: str, driver_node: str) -> list[Node]:
    from ray._private import state  # imported here, after private_parts.py has checked it

    ports = defaultdict(list)
    for name in actor_names():
        match name.split("/"):
            case ["task", other, _, node, port] if other != run:
                ports[node].append(int(port))
    free, draining = state.available_resources_per_node(), draining_nodes()
    return [
        Node(
            id=node["NodeID"],
            host=node["NodeManagerAddress"],
            total=node["Resources"],
            free=free.get(node["NodeID"], {}),
            labels=node["Labels"],
            other_ports=ports[node["NodeID"]],
            has_driver=node["NodeID"] == driver_node,
            draining=node["NodeID"] in draining,
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def draining_nodes() -> set[str]:
    from ray._private import state

    return set(state.state.get_draining_nodes())


def on_node(node: str) -> dict[str, Any]:
    """Returns actor options that pin it to a node, and leave restarting it to Rainband."""
    return fitness.on_node(node) | {"max_restarts": 0}


def new_actor(launch: Launch) -> Any:
    slot, spec = launch.slot, launch.spec
    resources = dict(spec.step.demand.resources)
    return _TaskActor.options(
        name=f"task/{spec.key.run.hex()}/{launch.life}/{slot.node}/{slot.port}",
        namespace=NAMESPACE,
        num_cpus=resources.pop("CPU", 0),
        num_gpus=resources.pop("GPU", 0),
        memory=resources.pop("memory", None),
        resources=resources,
        enable_task_events=False,
        **on_node(slot.node),
    ).remote(fitness.version())
