"""Asks Ray's autoscaler for room, by a placement group that is removed as soon as it fits.

Ray's `request_resources` is one value for the whole cluster, so topologies would overwrite each
other's. A task is pinned to a node, so a pending task would give the autoscaler nothing to go by.
"""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

import ray
from ray.experimental import internal_kv
from ray.util.placement_group import get_placement_group, placement_group, remove_placement_group

from rainband.topology.core.graph import Demand

TOKEN = {"CPU": 0.001}  # for a task that reserves nothing, since a bundle cannot be empty


def has_autoscaler() -> bool:
    """Whether something would add a node. Every `ray start` runs a monitor that only reports."""
    with contextlib.suppress(Exception):  # Ray has no public way to tell
        if status := internal_kv._internal_kv_get("__autoscaling_status"):
            kinds = json.loads(status)["autoscaler_report"]["active_nodes"]
            return any(not kind.startswith("node_") for kind in kinds)
        from ray.autoscaler.v2.sdk import get_cluster_status

        cluster = get_cluster_status(ray.get_runtime_context().gcs_address, timeout=5)
        nodes = [*cluster.active_nodes, *cluster.idle_nodes]
        return bool(cluster.stats.autoscaler_version) and any(node.instance_id for node in nodes)
    return False


class RoomRequest:
    """`name` is the same for a coordinator that follows a dead one. Its methods block."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._group: Any = None
        self._demands: Sequence[Demand] = ()

    def set(self, demands: Sequence[Demand]) -> None:
        if demands != self._demands:
            self.clear()
            if demands:
                bundles = [dict(demand.resources) or TOKEN for demand in demands]
                labels = [dict(demand.labels) for demand in demands]
                self._group = placement_group(
                    bundles, name=self._name, bundle_label_selector=labels
                )
            self._demands = demands

    def release_if_placed(self) -> None:
        """Frees the room that the group has got, so that the scheduler can give it out."""
        if self._group and ray.util.placement_group_table(self._group)["state"] == "CREATED":
            self.clear()

    def clear(self) -> None:
        self._group, self._demands = None, ()
        with contextlib.suppress(ValueError):
            remove_placement_group(get_placement_group(self._name))
