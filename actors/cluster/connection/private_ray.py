"""Starts and controls a private Ray on loopback, from the driver. keeper.py runs its nodes."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, Self
from unittest import mock

from ..base import process

# Ray reads some of these at import, so the nodes start in a process of their own.
LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes the node's address loopback, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    # Otherwise, under `uv run`, Ray builds an environment for each worker.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# With no dashboard, nothing reads Ray's metrics and events, and gathering them takes CPU.
QUIET = {
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "3600000",
    "RAY_LOG_MONITOR_MANY_FILES_THRESHOLD": "0",  # else Ray lists the logs ten times a second
    "GRPC_VERBOSITY": "ERROR",  # else gRPC prints a notice when nodes end as they start
}
WORKERS = {
    # At Ray's default niceness of 15, a task gets only a thirtieth of a core that another busy
    # process wants.
    "RAY_worker_niceness": "0",
    # Ray warns of a worker leak at four times this number. With its default, eight tasks on two
    # cores would cause that warning.
    "RAY_worker_maximum_startup_concurrency": str(max(os.cpu_count() or 1, 16)),
}


class PrivateRay:
    """Starts a keeper process with these nodes. Leaving the `with` block ends them."""

    def __init__(self, nodes: list[dict[str, Any]]) -> None:
        # A new token keeps other users out, and leaves ~/.ray untouched.
        self._environment = LOOPBACK_ONLY | {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        process.allow_many_files()  # for the nodes, which inherit it
        inherited = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
        self._keeper = subprocess.Popen(
            [sys.executable, "-P", os.path.join(os.path.dirname(__file__), "keeper.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=QUIET | WORKERS | inherited | self._environment,
            start_new_session=True,  # so that Ctrl-C in the terminal does not reach the keeper
            text=True,
        )
        self._send("start", nodes)

    def address(self) -> str:
        """Waits until the nodes are up, and returns the cluster's address."""
        started = self._receive()
        self.nodes: list[str] = started["nodes"]
        return str(started["address"])

    def cancel(self) -> None:
        """Ends the nodes, without waiting for them to come up first."""
        with self._keeper:
            self._keeper.terminate()

    def ask(self, request: str, argument: Any) -> Any:
        self._send(request, argument)
        return self._receive()

    @contextlib.contextmanager
    def driver_settings(self) -> Iterator[None]:
        """Configures this process to join the private Ray, even if Ray is already imported."""
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        with (
            _environment(self._environment),
            mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
            mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        ):
            AuthenticationTokenLoader.instance().reset_cache()
            try:
                yield
            finally:
                AuthenticationTokenLoader.instance().reset_cache()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Closing the pipe is not enough, since a forked child of the driver may hold it open.
        with contextlib.suppress(BrokenPipeError), self._keeper:
            self._send("stop", None)

    def _send(self, request: str, argument: Any) -> None:
        assert self._keeper.stdin
        print(json.dumps([request, argument]), file=self._keeper.stdin, flush=True)

    def _receive(self) -> Any:
        assert self._keeper.stdout
        reply = json.loads(self._keeper.stdout.readline() or '{"error": "its keeper has exited"}')
        if "error" in reply:
            raise RuntimeError(f"The local Ray failed: {reply['error']}")
        return reply["value"]


@contextlib.contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
