"""Faults on three real Ray nodes. test_three_nodes.py runs this in namespaces of its own.

Each node has its own network namespace on one bridge, and none has a default route.
"""

import subprocess
import sys
import time
from pathlib import Path

import numbered

from rainband.actors import start

COUNT, RATE = 120_000, 3000
HOSTS = ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
RAY = Path(sys.executable).with_name("ray")
folder = sys.argv[1]


def on(node, command):
    prefix = f"ip netns exec node{node} " if node else ""
    return subprocess.run(prefix + command, shell=True, check=True, stdout=subprocess.PIPE).stdout


def start_cluster():
    on(0, "mount -t tmpfs none /run && ip link set lo up && ip link add wires type bridge")
    on(0, f"ip address add {HOSTS[0]}/24 dev wires && ip link set wires up")
    for node in (1, 2):
        on(0, f"ip netns add node{node}")
        on(0, f"ip link add to{node} up master wires type veth peer name wire netns node{node}")
        for step in (
            f"address add {HOSTS[node]}/24 dev wire",
            "link set wire up",
            "link set lo up",
        ):
            on(node, f"ip {step}")
    for node, host in enumerate(HOSTS):
        role = f"--address {HOSTS[0]}:6379" if node else "--head --include-dashboard false"
        size = "--num-cpus 1 --object-store-memory 100000000 --resources '{\"TPU\": 0}'"
        on(
            node,
            f"{RAY} start {role} --node-ip-address {host} {size} >&2",
        )


def block(rule, seconds):
    """Applies a rule to what node 1 gets from node 2."""
    chain = f"chain input {{ type filter hook input priority 0; ip saddr {HOSTS[2]} {rule}; }}"
    on(1, f"nft 'table ip fault {{ {chain}; }}'")
    time.sleep(seconds)
    on(1, "nft delete table ip fault")


def recovers(what, fault):
    def restarts():
        return sum(handle.status().restarts.values())

    def acked():
        status = handle.status()
        return status.counts["numbers"].acked if status.state == "running" else 0

    mark = numbered.until(acked)
    numbered.until(lambda: acked() > mark + RATE / 2)
    before = restarts()
    fault()
    numbered.until(lambda: restarts() > before)
    mark = numbered.until(acked)
    numbered.until(lambda: acked() > mark + RATE / 2)
    print(f"{what}: recovered after {restarts() - before} restart(s)", flush=True)


def kill_node():
    for pid in on(0, "ip netns pids node2").split():
        subprocess.run(["kill", "-9", pid], stderr=subprocess.DEVNULL)


start_cluster()
topology = numbered.build(folder, COUNT, RATE, tasks=3, link_timeout=3, encrypt=True)
with start(topology, address=f"{HOSTS[0]}:6379") as handle:
    for slot in handle.assignment().values():
        listening = on(HOSTS.index(slot.host), f"ss -Hltn sport = :{slot.port}").decode().split()
        assert listening[3::5] == [f"{slot.host}:{slot.port}"], listening
    assert {slot.host for slot in handle.assignment().values()} == set(HOSTS)
    recovers("reset", lambda: block("tcp dport 6700-7699 reject with tcp reset", 0.3))
    recovers("partition", lambda: block("drop", 8))
    recovers("dead node", kill_node)
    assert {slot.host for slot in handle.assignment().values()} == set(HOSTS[:2])
    handle.wait(timeout=120)
sys.exit(not numbered.check(folder, COUNT))
