"""Faults on three real Ray nodes. test_in_namespaces.py runs this in namespaces of its own."""

import subprocess
import sys
import time

import numbered
from namespaces import ADDRESS, HOSTS, on, start_node
from parts import until

from rainband.actors import start

COUNT, RATE = 120_000, 3000
PATIENCE = 120  # seconds, since Ray takes up to 65 to find a node dead
folder = sys.argv[1]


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

    mark = until(acked, PATIENCE)
    until(lambda: acked() > mark + RATE / 2, PATIENCE)
    before = restarts()
    fault()
    until(lambda: restarts() > before, PATIENCE)
    mark = until(acked, PATIENCE)
    until(lambda: acked() > mark + RATE / 2, PATIENCE)
    print(f"{what}: recovered after {restarts() - before} restart(s)", flush=True)


def kill_node():
    for pid in on(0, "ip netns pids node2").split():
        subprocess.run(["kill", "-9", pid], stderr=subprocess.DEVNULL)


for node in range(3):
    start_node(node)
topology = numbered.build(folder, COUNT, RATE, tasks=3, link_timeout=3, encrypt=True)
with start(topology, address=ADDRESS) as handle:
    for slot in handle.assignment().values():
        listening = on(HOSTS.index(slot.host), f"ss -Hltn sport = :{slot.port}").decode().split()
        assert listening[3::5] == [f"{slot.host}:{slot.port}"], listening
    assert {slot.host for slot in handle.assignment().values()} == set(HOSTS[:3])
    recovers("reset", lambda: block("tcp dport 6700-7699 reject with tcp reset", 0.3))
    recovers("partition", lambda: block("drop", 8))
    recovers("dead node", kill_node)
    assert {slot.host for slot in handle.assignment().values()} == set(HOSTS[:2])
    handle.wait(timeout=120)
sys.exit(not numbered.check(folder, COUNT))
