"""A throwaway Ray cluster on one machine, for tests that need real processes."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from rainband.topology.core import checks

from ..connection import session
from .handle import Handle

_NODE_SETTINGS = ("cpus", "gpus", "memory", "resources", "labels")


class LocalCluster:
    """A Ray cluster on loopback only, for tests with real processes and real sockets.

    The cluster runs for the length of a `with` block. `run`, `start` and `submit` use it there.

    Args:
        nodes: the number of nodes, or a list with a dict for each node. A dict may have `cpus`,
            `gpus`, `memory`, `resources` and `labels`. By default every node has all the machine's
            cores, and the first node has its GPUs.

    Attributes:
        nodes: the ids of the live nodes. The driver is on the first.
    """

    def __init__(self, nodes: int | Sequence[Mapping[str, Any]] = 1) -> None:
        if not isinstance(nodes, Sequence) or not nodes:
            nodes = [{}] * checks.count("nodes", nodes, least=1)
        self._settings = [_checked(node) for node in nodes]
        self.nodes: list[str] = []

    def __enter__(self) -> Self:
        """Starts the nodes, and connects this process to them."""
        self._lease, self._ray = session.start_private(self._settings)
        self.nodes = list(self._ray.nodes)
        return self

    def __exit__(self, *_: object) -> None:
        try:
            session.revoke_after(self._lease)
        finally:
            self._lease.release()
            self.nodes = []

    def kill_task(self, handle: Handle, task: int) -> bool:
        """Kills a task's process with SIGKILL. Returns False if it has no process just now.

        Args:
            handle: the handle of the task's topology.
            task: the task's id, as in `handle.assignment()`.
        """
        if task not in handle.status().tasks:
            raise ValueError(f"There is no task {task!r}; see handle.assignment().")
        slot = handle.assignment().get(task)
        return slot is not None and bool(self._ray.ask("kill_listener", slot.port))

    def kill_node(self, node: str) -> None:
        """Kills every process of a node with SIGKILL.

        Args:
            node: an id from `nodes`. The first node cannot be killed, since it has the driver.
        """
        if node not in self.nodes[1:]:
            raise ValueError(f"Only {self.nodes[1:]} can be killed; the first node has the driver.")
        self._ray.ask("kill_node", node)
        self.nodes.remove(node)


def _checked(node: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(node, Mapping) or not node.keys() <= set(_NODE_SETTINGS):
        raise ValueError(f"A node is a dict with any of {list(_NODE_SETTINGS)}, not {node!r}.")
    return dict(node)
