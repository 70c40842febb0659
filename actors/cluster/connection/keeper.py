"""The process that starts a private Ray's nodes, and cleans up after them.

The driver sends it requests as lines of JSON on standard input. That input closes even if the
driver is killed. The keeper then kills all its descendants, and removes the nodes' files.
"""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import sys
import tempfile
import traceback
from typing import Any
from unittest import mock

import psutil

OBJECT_STORE = 100 << 20  # only code passes through it, and much of that spills to disk
# The longest path for Ray's temporary folder. Ray puts its sockets below that folder, and macOS
# allows a socket's path only 103 bytes.
MAX_FOLDER = 36
PR_SET_CHILD_SUBREAPER = 36


class Keeper:
    def __init__(self) -> None:
        self._address: str | None = None
        self._nodes: dict[str, Any] = {}

    def start(self, nodes: list[dict[str, Any]]) -> dict[str, Any]:
        ids = [self._add_node(node) for node in nodes]
        return {"address": self._address, "nodes": ids}

    def _add_node(self, node: dict[str, Any]) -> str:
        from ray._private.node import Node
        from ray._private.parameter import RayParams

        first = self._address is None
        settings: dict[str, Any] = {
            "gcs_address": self._address,
            "num_cpus": node.get("cpus"),  # with None, Ray counts them
            "num_gpus": node.get("gpus", None if first else 0),
            "memory": node.get("memory"),
            "resources": {"TPU": 0}
            | node.get("resources", {}),  # looking for TPUs uses the network
            "labels": node.get("labels"),
            "object_store_memory": OBJECT_STORE,
            "include_dashboard": False,
            "include_log_monitor": first,
            "no_monitor": True,  # the autoscaler's monitor
            "dashboard_agent_listen_port": 0,
            "min_worker_port": 0,
            "max_worker_port": 0,
        }
        # Ray's API server probes cloud metadata addresses, and has no switch for that. If this
        # method is ever renamed, the patch fails loudly.
        with mock.patch.object(Node, "start_api_server"):
            started = Node(RayParams(**settings), head=first)
        self._address = started.gcs_address
        self._nodes[started.node_id] = started
        return str(started.node_id)

    def kill_node(self, node: str) -> None:
        (raylet,) = self._nodes.pop(node).all_processes["raylet"]
        process = psutil.Process(raylet.process.pid)
        _kill([process, *process.children(recursive=True)])

    def kill_listener(self, port: int) -> bool:
        """Kills the descendant process that listens on `port`. Returns False if none does."""
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                for connection in process.net_connections("tcp"):
                    if connection.status == psutil.CONN_LISTEN and connection.laddr.port == port:
                        process.kill()
                        return True
        return False


def _kill(processes: list[Any]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=5)


def _serve(replies: Any) -> None:
    keeper = Keeper()
    for line in sys.stdin:
        request, argument = json.loads(line)
        if request == "stop":
            return
        try:
            reply = {"value": getattr(keeper, request)(argument)}
        except Exception:
            reply = {"error": traceback.format_exc()}
        print(json.dumps(reply), file=replies, flush=True)


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # so that Ray's output is never mistaken for a reply
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if sys.platform == "linux":  # adopt the orphans of a killed node, to kill them later
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    short = len(os.fsencode(parent)) + len("/rb-12345678") <= MAX_FOLDER
    folder = os.environ["RAY_TMPDIR"] = tempfile.mkdtemp(
        prefix="rb-", dir=parent if short else "/tmp"
    )
    try:
        _serve(replies)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        while children := psutil.Process().children(recursive=True):
            _kill(children)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)  # Ray's exit hooks have nothing left to do, and are slow at it


if __name__ == "__main__":
    main()
