"""Launches a peer that runs on Ray, and starts its Ray with the settings of Rainband's own.

That Ray is on loopback, sends no usage statistics, and has no API server, which probes cloud
metadata addresses. Its workers run at normal priority, and it gathers no metrics.
"""

import contextlib
import json
import os
import secrets
import sys
import tempfile
from pathlib import Path
from unittest import mock

HERE = Path(__file__).resolve().parent


def command(python, program, *arguments):
    """The settings are in the environment because Ray reads some of them at import."""
    from rainband.actors.cluster.connection.private_ray import LOOPBACK_ONLY, QUIET, WORKERS

    settings = (
        LOOPBACK_ONLY | QUIET | WORKERS | {"RAY_AUTH_MODE": "token", "PYTHONPATH": HERE.parent}
    )
    env = ["env", "-u", "RAY_ADDRESS", *(f"{name}={value}" for name, value in settings.items())]
    return [
        sys.executable,
        str(HERE / "scratch.py"),
        *env,
        *map(str, [python, program, *arguments]),
    ]


def report(job, cpus):
    """Calls `job` on a new Ray, in the peer's environment, and prints only what it returns."""
    if os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") != "0":
        sys.exit("Start this through scripts/bench/run, which keeps its Ray on loopback.")
    import ray

    out = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with out, contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))  # short, for sockets
        os.environ |= {"RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        stack.callback(ray.shutdown)
        with mock.patch.object(ray._private.node.Node, "start_api_server"):
            ray.init(
                address="local",
                include_dashboard=False,
                num_cpus=cpus,
                num_gpus=0,
                resources={"TPU": 0},
                object_store_memory=2 << 30,
            )
        json.dump(job(), out)
