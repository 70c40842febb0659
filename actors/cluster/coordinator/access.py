"""Decides how each task reaches the checkpoints: by itself, or through the coordinator's node."""

from collections.abc import Callable
from functools import partial

import ray

from rainband.actors.store.folders import Files, open_folder
from rainband.actors.store.relay import Relay, RelayedFiles
from rainband.actors.store.store import Store
from rainband.actors.wire.calls import CallServer
from rainband.topology.core.graph import Graph, Storage

_NOT_SHARED = ("memory://", "local://")  # what these name differs from process to process


def is_everywhere(storage: Storage) -> bool:
    """Whether every node reaches the location."""
    if storage.location is None or storage.location.startswith(_NOT_SHARED):
        return False
    return storage.shared is not False if "://" in storage.location else bool(storage.shared)


class Access:
    """It starts a server for this node's tasks, and one for the others', if it needs them."""

    def __init__(self, storage: Storage, graph: Graph, store: Callable[[], Store]) -> None:
        self._storage, self._graph, self._store = storage, graph, store
        self._node = ray.get_runtime_context().get_node_id()
        self._relay = Relay(lambda: store().folder)
        self._servers: dict[bool, CallServer] = {}

    def for_task(self, node: str) -> Callable[[], Files]:
        """Returns what opens the location for a task on a node. It pickles."""
        location = self._storage.location
        is_here = location and "://" not in location and node == self._node
        if is_here or is_everywhere(self._storage):
            return partial(open_folder, location, self._storage.options)
        return self.relayed(node).connected

    def relayed(self, node: str) -> RelayedFiles:
        local = node == self._node
        if local not in self._servers:
            # Tasks take the first ports of the range. One that has none to spare is left to them.
            ports = self._graph.settings.ports
            spare = reversed(ports) if len(ports) > len(self._graph.tasks) else [0]
            host = ray.util.get_node_ip_address()
            self._servers[local] = CallServer(self._relay.answer, host, spare, local=local)
        return RelayedFiles(self._servers[local].endpoint, self._store().folder.shown)

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].close()
