"""Real Ray nodes, each in a network namespace on one bridge. None has a default route.

It is for scripts that `in_namespaces` runs, in namespaces of their own.
"""

import shlex
import subprocess
import sys
from pathlib import Path

HOSTS = [f"192.0.2.{number}" for number in range(1, 6)]
ADDRESS = f"{HOSTS[0]}:6379"
RAY = Path(sys.executable).with_name("ray")


def on(node, command):
    prefix = f"ip netns exec node{node} " if node else ""
    return subprocess.run(prefix + command, shell=True, check=True, stdout=subprocess.PIPE).stdout


def start_node(node, *, dashboard=False, options="", before="true"):
    """Node 0, the head, comes first. `before` runs in the node's own mount namespace."""
    if node:
        on(0, f"ip netns add node{node}")
        on(0, f"ip link add to{node} up master wires type veth peer name wire netns node{node}")
        for step in (
            f"address add {HOSTS[node]}/24 dev wire",
            "link set wire up",
            "link set lo up",
        ):
            on(node, f"ip {step}")
    else:
        on(0, "mount -t tmpfs none /run && ip link set lo up && ip link add wires type bridge")
        on(0, f"ip address add {HOSTS[0]}/24 dev wires && ip link set wires up")
    role = f"--address {ADDRESS}" if node else f"--head --include-dashboard {dashboard}"
    size = "--num-cpus 1 --object-store-memory 100000000 --resources '{\"TPU\": 0}'"
    start = f"{before} && {RAY} start {role} --node-ip-address {HOSTS[node]} {size} {options} >&2"
    on(node, f"unshare --mount sh -c {shlex.quote(start)}")
