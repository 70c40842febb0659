"""A soak with swinging load and `Auto`, in which both tasks and the coordinator are killed."""

import contextlib
import itertools
import json
import os
import random
import tempfile
import time
from pathlib import Path

import psutil

from rainband.actors import LocalCluster, submit
from rainband.topology import Auto, Spout, StatefulBolt, Topology
from rainband.topology.connectors import JsonLinesSink

KEYS = 500
CYCLE, RUSH = 450, 90  # seconds: the load is high at the start of each cycle
LOW, HIGH = 25, 200  # tuples a second; a task keeps up with about 50
MAX_GROWTH = {"MiB": 16, "descriptors": 8}


def arrived(seconds):
    cycles, rest = divmod(seconds, CYCLE)
    return int(LOW * seconds + (HIGH - LOW) * (cycles * RUSH + min(rest, RUSH)))


class Arrivals(Spout):
    outputs = ["n", "key"]

    def __init__(self, seconds):
        self.began, self.seconds, self.n = time.time(), seconds, 0

    def backlog(self):
        return arrived(min(time.time() - self.began, self.seconds)) - self.n

    def next_tuple(self):
        if self.backlog() > 0:
            self.emit([self.n, self.n % KEYS])
            self.n += 1
        elif self.n == arrived(self.seconds):
            self.end()

    def positions(self):
        return {0: self.n}

    def seek(self, positions):
        self.n = positions[0]


class Number(StatefulBolt):
    outputs = ["n", "place"]

    def process(self, tup):
        time.sleep(0.02)
        self.state[tup.key] = place = self.state.get(tup.key, -1) + 1
        self.emit([tup.n, place])


def _named(part):
    everyone = psutil.Process().children(recursive=True)
    return [p for p in everyone if part in " ".join(p.as_dict(["cmdline"])["cmdline"] or [])[:200]]


def _usage():
    """Yields the figures of each kind of process. For tasks, they are those of the largest."""
    kinds = {"coordinator": "CoordinatorActor", "tasks": "TaskActor", "Ray's GCS": "gcs_server "}
    found = {name: _named(part) for name, part in kinds.items()} | {"driver": [psutil.Process()]}
    for name, processes in found.items():
        for process in processes:
            with contextlib.suppress(psutil.Error):
                yield (name, "MiB"), process.memory_info().rss / 2**20
                yield (name, "descriptors"), process.num_fds()


def soak(minutes, period):
    """Returns whether the output was exact, and nothing grew."""
    rng, seconds, samples, decisions = random.Random(0), 60 * minutes, {}, {}
    kills = {"tasks": 0, "the coordinator": 0}
    with tempfile.TemporaryDirectory() as folder, LocalCluster() as cluster:
        settings = {"state_memory": 1 << 24, "state_folder": f"{folder}/local"}
        topology = Topology("swinging", checkpoints=f"{folder}/saved", **settings)
        source = topology.spout("arrivals", Arrivals(seconds))
        places = topology.bolt("number", Number(), inputs=source.by("key"), tasks=Auto(1, 8))
        places.into(JsonLinesSink(f"{folder}/places.jsonl"), name="write")
        began, deaths = time.monotonic(), itertools.count(RUSH / 2, CYCLE / 2 + 50)
        with submit(topology) as handle:
            next_death, next_kill = next(deaths), period
            while not (status := handle.status()).is_over:
                now = time.monotonic() - began
                decisions |= {one.at: one for one in status.scaling.decisions}
                for figure, value in _usage():
                    fifths = samples.setdefault(figure, [0] * 5)
                    at = min(int(5 * now / seconds), 4)
                    fifths[at] = max(fifths[at], value)
                if now > next_death:
                    next_death, kills["the coordinator"] = (
                        next(deaths),
                        kills["the coordinator"] + 1,
                    )
                    _named("CoordinatorActor")[0].kill()
                elif now > next_kill and now < seconds - 10:
                    next_kill = now + period
                    with contextlib.suppress(ValueError):  # a rescale has just removed it
                        kills["tasks"] += cluster.kill_task(handle, rng.choice([*status.tasks]))
                time.sleep(2)
        lines = Path(folder, "places.jsonl").read_text().splitlines()
        left = len(os.listdir(f"{folder}/saved")), len(os.listdir(f"{folder}/local"))
    found = sorted(tuple(json.loads(line).values()) for line in lines)
    is_exact = found == [(n, n // KEYS) for n in range(arrived(seconds))]
    print(*decisions.values(), sep="\n")
    print(
        f"{status.state}: {len(found):,} tuples, {'exact' if is_exact else 'WRONG'}; killed {kills}"
    )
    print(f"{left[0]} files are left in the location, and {left[1]} folders on the node.")
    print("The highest sample in each fifth of the run; growth counts from the first two.")
    for (name, unit), fifths in samples.items():
        print(f"{name:12}{unit:12}", *(f"{value:7.1f}" for value in fifths))
    is_flat = all(v[-1] - max(v[:2]) <= MAX_GROWTH[unit] for (_, unit), v in samples.items())
    return is_exact and is_flat and status.state == "finished"
