"""The floor for starting: import Ray, start it, and have six empty actors answer.

It is the Ray that `run` starts: on loopback, and with no API server, which is slow to start and
probes cloud metadata addresses.
"""

import json
import os
import secrets
import sys
import tempfile
import time
from unittest import mock

from rainband.actors.cluster.connection.private_ray import LOOPBACK_ONLY, QUIET


class Actor:
    def answer(self):
        return 1


with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    os.environ.pop("RAY_ADDRESS", None)
    os.environ |= LOOPBACK_ONLY | QUIET
    os.environ |= {"RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    began = time.time()
    import ray

    with mock.patch.object(ray._private.node.Node, "start_api_server"):
        ray.init(
            address="local",
            include_dashboard=False,
            resources={"TPU": 0},
            object_store_memory=100 << 20,
            logging_level="ERROR",
        )
    remote = ray.remote(num_cpus=0)(Actor)
    actors = [remote.remote() for _ in range(6)]
    up = min(ray.get([actor.answer.remote() for actor in actors]))
    json.dump({"began": began, "ended": time.time(), "counts": {"up": up}}, sys.stdout)
    ray.shutdown()
