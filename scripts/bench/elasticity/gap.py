"""The gap in output while a step with a million keys goes from two tasks to three."""

import statistics
import tempfile
import time
from pathlib import Path

from elasticity.shared import Count, Keys, in_coordinator, until

from rainband.actors import start
from rainband.topology import Bolt, Topology

KEYS = 1_000_000
ROUNDS = 3
OPENING = 10  # seconds
_last = []  # the time of the last tuple, which outlasts a component that is reopened


class Model(Bolt):
    outputs = ["key"]

    def __init__(self, seconds, notes):
        self.seconds, self.notes = seconds, notes

    def open(self):
        with open(self.notes, "a") as file:
            file.write("opened\n")
        time.sleep(self.seconds)

    def process(self, tup):
        self.emit(tup)


class Clock(Bolt):
    def __init__(self, notes):
        self.notes = notes

    def process(self, tup):
        from elasticity.gap import _last

        now = time.time()
        if _last and now - _last[0] > 0.02:
            with open(self.notes, "a") as file:
                file.write(f"{now} {now - _last[0]}\n")
        _last[:] = [now]


def _restart_everything():
    """Has a rescale close every component, and start its new tasks after the barrier."""
    from rainband.actors.control.scaling import plans

    plans.staying = lambda *_: set()
    plans.place = lambda roster, graph, *_: plans.Plan(graph, {})


def _gap(state_memory, is_plain):
    with tempfile.TemporaryDirectory() as name:
        opens, gaps = Path(name, "opens"), Path(name, "gaps")
        topology = Topology("gap", checkpoints=f"{name}/saved", state_memory=state_memory)
        model = Model(0 if is_plain else OPENING, opens)
        keys = topology.bolt("model", model, inputs=topology.spout("keys", Keys(KEYS)))
        counts = topology.bolt("count", Count(), inputs=keys.by("key"), tasks=2)
        topology.bolt("clock", Clock(gaps), inputs=counts)
        with start(topology) as handle:
            if is_plain:
                in_coordinator(_restart_everything)
            until(lambda: handle.status().counts["clock"].executed > 3000)
            began = time.time()
            handle.rebalance({"count": 3})
            time.sleep(0.3)
            until(lambda: handle.status().steps["count"].keys == KEYS)
        if not is_plain and opens.read_text() != "opened\n":
            raise SystemExit("The slow step was opened again.")
        notes = [tuple(map(float, line.split())) for line in gaps.read_text().splitlines()]
        return max(gap for at, gap in notes if at > began)


def measure():
    """The longest gap in output, as a million keys go from 2 tasks to 3; medians of 3"""
    gaps = {"restart everything": [], "a dict": [], "state_memory": []}
    for _ in range(ROUNDS):
        gaps["restart everything"].append(_gap(None, True))
        gaps["a dict"].append(_gap(None, False))
        gaps["state_memory"].append(_gap(256 << 20, False))
    plain, *others = map(statistics.median, gaps.values())
    for name, own in gaps.items():
        gap, spread = statistics.median(own), f"{min(own):.2f} to {max(own):.2f}"
        print(f"  {name:20}{gap:6.2f} s ({spread}){gap / plain:7.2f}")
    return ["a third of the gap"] * (max(others) > plain / 3)
