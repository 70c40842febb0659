"""What 1,000 busy tasks cost the real coordinator. One process stands in for all the tasks.

Two cores cannot run so many. The stand-in makes each task's calls on Ray, at a task's intervals,
with a full report, and writes a file for each checkpoint.
"""

import asyncio
import os
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import psutil
import ray
from elasticity.shared import Count, Keys, until

from rainband.actors.cluster.base.importing import DriverCode
from rainband.actors.cluster.coordinator.actor import new_coordinator
from rainband.actors.collect import CollectSink
from rainband.actors.control.events import Heard
from rainband.actors.control.scheduler import Node
from rainband.actors.protocol import messages
from rainband.actors.protocol.reports import Counts, Measures, Report
from rainband.actors.store import manifest
from rainband.actors.store.requests import Snapshot
from rainband.topology import Topology
from rainband.topology.core.metrics import Histogram

WIDTH, SECONDS = 10, 30
MOST = 0.9  # of a core


class Passes(Count):
    outputs = ["key"]


@ray.remote(num_cpus=0, max_concurrency=10_000)
class Crowd:
    def __init__(self, folder):
        self.folder, self.tasks, self.began, self.checkpoint = Path(folder), [], time.time(), 0
        self.calls = Histogram()
        for n in range(1, 200):
            self.calls.observe(n * 1e-7)

    async def run(self, launch, coordinator, graph, *_):
        spec = replace(launch.spec, graph=graph)
        task = SimpleNamespace(spec=spec, notices=[messages.Bound(spec.port)], news=asyncio.Event())
        self.tasks.append(task)
        await asyncio.gather(
            self.obey(task, launch.life, coordinator), self.report(task, launch.life, coordinator)
        )

    async def obey(self, task, life, coordinator):
        while not isinstance(command := await coordinator.command.remote(life), messages.Stop):
            if isinstance(command, messages.Refresh):
                task.generation = command.opening.generation
                task.notices.append(messages.Confirmed(command.assignment.version))
                task.news.set()
            elif isinstance(command, messages.Checkpoint) and command.number > self.checkpoint:
                self.checkpoint = command.number
                for other in self.tasks:
                    self.save(other, command.number)

    def save(self, task, number):
        spec, data = task.spec, str(number).encode()
        if spec.step.is_spout:
            snapshot = Snapshot({"positions": data})
        else:
            name = manifest.part_name(task.generation, number, (spec.task + 1) * 10**9)
            (self.folder / name).write_bytes(manifest.wrap(data))
            index = spec.step.tasks.index(spec.task)
            part = manifest.Part("state", index, name, len(data), manifest.checksum(data), 1)
            snapshot = Snapshot(files=[part])
        task.notices.append(messages.SnapshotTaken(number, snapshot, 0.001, True))
        task.news.set()

    async def report(self, task, life, coordinator):
        graph, step = task.spec.graph, task.spec.step
        queued = dict.fromkeys(graph.senders(step.name), 1000)
        while True:
            seconds, (notices, task.notices) = time.time() - self.began, (task.notices, [])
            count = int(seconds * 1e5)
            taken = {(source.component, source.stream): count for source in step.inputs}
            times = seconds, seconds / 2, 0.0, {"next": seconds / 4}, seconds / 2
            measures = Measures(*times, taken, self.calls, queued=queued, keys=1)
            task.news.clear()
            report = Report(Counts(count, count, count), measures=measures)
            await coordinator.hear.remote(Heard(life, report, notices), [])
            timer = asyncio.get_running_loop().call_later(
                messages.report_interval(task.spec, busy=True), task.news.set
            )
            await task.news.wait()
            timer.cancel()


def _stand_in(crowd, count):
    from rainband.actors.cluster.coordinator import placement

    nodes = [Node(f"n{n}", f"h{n}", {"CPU": 8}) for n in range(count // WIDTH)]
    placement.survey, placement.new_actor = lambda *_: nodes, lambda launch: crowd
    return os.getpid()


def _measure(count, folder):
    topology = Topology("crowd", checkpoints=folder, shared_checkpoints=True)
    stream = topology.spout("keys", Keys(1), tasks=WIDTH)
    for index in range(count // WIDTH - 1):
        stream = topology.bolt(f"step{index}", Passes(), inputs=stream.by("key"), tasks=WIDTH)
    coordinator = new_coordinator(CollectSink(()).compile(topology), None, DriverCode.capture())
    crowd = Crowd.remote(folder)
    pid = ray.get(coordinator._actor.__ray_call__.remote(lambda _: _stand_in(crowd, count)))
    coordinator.call("begin")
    until(lambda: time.sleep(1) or coordinator.call("status").checkpoints.completed > 2)
    process, waits, first = psutil.Process(pid), [], coordinator.call("status")
    process.cpu_percent()
    while len(waits) < SECONDS / 5:
        time.sleep(5)
        began = time.monotonic()
        last = coordinator.call("status")
        waits.append(time.monotonic() - began)
    share = process.cpu_percent() / 100
    coordinator.kill()
    ray.kill(crowd)
    if last.state != "running" or last.checkpoints.failed or any(last.restarts.values()):
        raise SystemExit(f"The run did not keep up: {last.state}, {last.checkpoints}")
    every = (last.at - first.at) / (last.checkpoints.completed - first.checkpoints.completed)
    silent = max(task.silent_for for task in last.tasks.values())
    figures = every, last.checkpoints.seconds, silent, statistics.median(waits)
    print(f"{count:6,}{share:12.0%}", *(f"{figure:13.2f} s" for figure in figures), flush=True)
    return share


def measure():
    """The coordinator of many busy tasks, ten to a step"""
    names = "commits every", "commit takes", "oldest report", "status takes"
    print(" tasks   of a core", *(f"{name:>15}" for name in names))
    for count in 250, 1000:
        with tempfile.TemporaryDirectory() as folder:
            share = _measure(count, folder)
    return ["1,000 tasks on one core"] * (share > MOST)
