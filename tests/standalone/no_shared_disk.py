"""Large state on two Ray nodes that share no disk. test_in_namespaces.py runs this."""

import subprocess
import sys
from pathlib import Path

from namespaces import ADDRESS, HOSTS, on, start_node
from parts import Count, until

from rainband.actors import start
from rainband.topology import Spout, Topology

KEYS, ROUNDS = 100_000, 6
PATIENCE = 120  # seconds, since Ray takes up to 65 to find a node dead
disk = Path(sys.argv[1], "disk")


class Rounds(Spout):
    """Emits each key once a round, and stops short of the last round until there are 4 tasks."""

    outputs = ["n"]
    n = 0

    def next_tuple(self):
        if self.n == KEYS * ROUNDS:
            self.end()
        elif self.n < KEYS * (ROUNDS - 1) or len(self.task.tasks_of("count")) == 4:
            self.emit([self.n % KEYS])
            self.n += 1

    def positions(self):
        return {0: self.n}

    def seek(self, positions):
        self.n = positions[0]


def commits():
    wanted = handle.status().checkpoints.completed + 2
    until(lambda: handle.status().checkpoints.completed >= wanted, PATIENCE)


def processes_of_node():
    return on(0, "ip netns pids node1").decode().split()


disk.mkdir()
start_node(0)
start_node(1, before=f"mount -t tmpfs none {disk}")
settings = {"checkpoints": disk / "saved", "state_folder": disk, "state_memory": 1 << 20}
topology = Topology("apart", **settings)
source = topology.spout("source", Rounds())
counts = topology.bolt("count", Count(), inputs=source.by("n"), tasks=2)
with start(topology, address=ADDRESS, collect=[counts]) as handle:
    until(lambda: handle.query("count", KEYS - 1, 0) >= 2, PATIENCE)
    commits()
    other_disk = Path(f"/proc/{processes_of_node()[0]}/root{disk}")
    assert list(other_disk.glob("rainband-state-*/part-*")) and not (other_disk / "saved").exists()

    handle.rebalance({"count": 3})
    assert {slot.host for slot in handle.assignment().values()} == set(HOSTS[:2])
    commits()
    subprocess.run(["kill", "-9", *processes_of_node()], stderr=subprocess.DEVNULL)
    until(lambda: handle.status().restarts["count"], PATIENCE)
    commits()
    handle.rebalance({"count": 4})
    assert dict(handle.wait(timeout=PATIENCE)[counts]) == dict.fromkeys(range(KEYS), ROUNDS)
print("exact")
