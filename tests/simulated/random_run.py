"""One seeded run of a random graph under random faults, with a checker of the promises.

Every tuple carries the spout tuples that it stands for and the path that each took. Every bolt
writes what it gets into a journal outside the simulation, which no crash can reach.
"""

import random
import time

from rainband.actors import Faults
from rainband.actors.collect import CollectSink
from rainband.actors.simulation.world import World
from rainband.actors.wire import credit
from rainband.topology import Bolt, Grouping, Retry, Spout, Topology
from rainband.topology.core import pickling

FIELDS = ["key", "items"]
KINDS = ["plain", "slow", "fails", "breaks", "forgets", "raises", "joins"]
LINK_BUDGET = 2000  # small enough for these short runs to reach
LARGEST_TUPLE = 3000
MAX_BREAKS = 20  # without an end to them, a wide tree may never complete between two
BREAKS = []
JOURNAL = set()  # (path, n, task index), where a path is a spout and then (bolt, input) pairs


class Source(Spout):
    outputs = FIELDS

    def __init__(self, count, pause):
        self.count, self.pause = count, pause

    def open(self):
        self.next = self.task.index

    def next_tuple(self):
        if self.next >= self.count:
            return self.end()
        time.sleep(self.pause)
        self.emit([self.next % 7, [((self.task.component,), self.next)]], id=self.next)
        self.next += self.task.count

    def positions(self):
        return {self.task.index: self.next}

    def seek(self, positions):
        self.next = positions.get(self.task.index, self.next)


class SelfReplaying(Source):
    def fail(self, id):
        self.emit([id % 7, [((self.task.component,), id)]], id=id)


class Step(Bolt):
    def __init__(self, kind, seed):
        self.kind, self.seed = kind, seed
        self.outputs = {"default": FIELDS, "direct": FIELDS}
        self.auto_ack = kind not in ("joins", "forgets")
        self.direct_to = []

    def open(self):
        self.rng = random.Random(self.seed + self.now())
        self.held = []

    def process(self, tup):
        items = [((*path, (self.task.component, tup._input)), n) for path, n in tup.items]
        unlucky = self.rng.random() < 0.03
        if self.kind == "slow":
            time.sleep(self.rng.choice([0.001, 0.02, 0.02, 3 * unlucky]))
        elif self.kind == "fails" and unlucky:
            return self.fail(tup)
        elif self.kind == "breaks" and unlucky and len(BREAKS) < MAX_BREAKS:
            BREAKS.append(self.task.id)
            self.fail(tup)  # as a multilang bolt does, whose child fails a tuple and exits
            return self._output_collector.report_crash("its child died")
        elif self.kind == "forgets" and unlucky:
            return None
        elif self.kind == "raises" and (unlucky or tup.key == 3):
            self.send([], None)
            raise OSError("unlucky")
        if self.kind == "joins":
            self.held.append((tup, items))
            return self.flush() if sum(len(items) for _, items in self.held) >= 4 else None
        for item in items:
            self.send([item], None)
        return self.ack(tup)

    def flush(self):
        if self.held:
            tups = [tup for tup, _ in self.held]
            self.send([item for _, items in self.held for item in items], tups)
            self.held = []
            for tup in tups:
                self.ack(tup)

    on_tick = flush

    def send(self, items, anchors):
        assert items or self.kind == "raises"
        JOURNAL.update((path, n, self.task.index) for path, n in items)
        values = [items[0][1] % 7 if items else None, items]
        self.emit(values, anchors=anchors)
        for name in self.direct_to:
            target = self.rng.choice(self.task.tasks_of(name))
            self.emit_direct(target, values, stream="direct", anchors=anchors)


class Graveyard(Bolt):
    def process(self, tup):
        for path, n in tup.record["items"]:
            JOURNAL.add((path, n, f"dead at {tup.component}"))


class Last(Grouping):
    def choose(self, tup, targets):
        return targets[-1]


def subscribe(rng, stream, producer, reader):
    kinds = ["shuffle", "local_or_shuffle", "by", "partial_key", "all", "global_", "custom"]
    kind = rng.choice(kinds + ["direct"] * isinstance(producer, Step))
    if kind == "direct":
        producer.direct_to.append(reader)
        stream = stream["direct"]
    arguments = {"by": ["key"], "partial_key": ["key"], "custom": [Last()]}.get(kind, [])
    return getattr(stream, kind)(*arguments)


def random_topology(rng):
    topology = Topology(
        "random",
        max_pending=rng.choice([3, 30, 1000]),
        message_timeout=2,
        link_timeout=3,
        max_replays=1000,
        max_restarts=1000,
    )
    parts, sizes, errors = [], {}, []
    for name in ["a", "b"][: rng.randint(1, 2)]:
        sizes[name] = rng.randint(0, 120)
        spout = rng.choice([Source, SelfReplaying])(sizes[name], rng.choice([0, 0.01]))
        parts.append((topology.spout(name, spout, tasks=rng.randint(1, 2)), spout))
    for name in ["p", "q", "r", "s"][: rng.randint(1, 4)]:
        bolt = Step(rng.choice(KINDS), rng.random())
        sources = rng.sample(parts, rng.randint(1, min(2, len(parts))))
        inputs = {i: subscribe(rng, *source, name) for i, source in enumerate(sources)}
        retries = Retry(1, backoff=0.01) if bolt.kind == "raises" else 0
        tick = 0.2 if bolt.kind == "joins" else None
        stream = topology.bolt(
            name, bolt, inputs=inputs, tasks=rng.randint(1, 3), retries=retries, tick=tick
        )
        parts.append((stream, bolt))
        errors += [stream.errors] * (bolt.kind == "raises")
    if errors:
        topology.bolt("graveyard", Graveyard(), inputs=errors)
    return topology, sizes


def unreached(graph, path, n):
    """The first path on from `path` that tuple n neither took nor was dead-lettered on."""
    here = path[-1][0] if len(path) > 1 else path[0]
    for bolt, index in graph.subscribers(here):
        if bolt.name == "graveyard" or (path, n, f"dead at {bolt.name}") in JOURNAL:
            continue
        onward = (*path, (bolt.name, index))
        reached = [(onward, n, task) in JOURNAL for task in range(len(bolt.tasks))]
        if not (all if bolt.inputs[index].rule.value == "all" else any)(reached):
            return onward
        if missing := unreached(graph, onward, n):
            return missing
    return None


class CheckedWorld(World):
    def __init__(self, program, *args):
        super().__init__(program, *args)
        self.graph = program.graph
        self.checked = {}

    def handle(self, event):
        super().handle(event)
        for task, record in self.coordinator.roster.tasks.items():
            report = record.life.report if record.life else None
            if record.positions:
                ((first, position),) = pickling.loads(record.positions).items()
                for n in range(self.checked.get(task, first), position, len(record.step.tasks)):
                    missing = unreached(self.graph, (record.step.name,), n)
                    assert not missing, f"a position was saved past {n}, which is not at {missing}"
                self.checked[task] = position
            if report and record.step.is_spout:
                assert report.pending <= self.graph.settings.max_pending, "too many trees"
            elif report:
                renewals = sum(other.restarts for other in self.coordinator.roster.tasks.values())
                per_link = LINK_BUDGET + LARGEST_TUPLE * (1 + renewals)
                senders = len(self.graph.senders(record.step.name))
                assert report.queued_bytes <= senders * per_link, "a queue is past its credit"


def check(seed, monkeypatch, deadline=1000):
    """Returns the world, or raises AssertionError."""
    monkeypatch.setattr(credit, "TASK_BUDGET", 0)
    monkeypatch.setattr(credit, "MIN_LINK_BUDGET", LINK_BUDGET)
    JOURNAL.clear()
    BREAKS.clear()
    rng = random.Random(seed)
    topology, sizes = random_topology(rng)
    kinds = ["crashes", "drops", "delays", "stalls", "partitions"]
    counts = {kind: rng.randint(0, 5 if kind == "crashes" else 2) for kind in kinds}
    faults = Faults(**counts, spacing=rng.choice([3, 20, 100]))
    sink = CollectSink([])
    world = CheckedWorld(sink.compile(topology), {}, seed, faults)
    try:
        outcome = world.run(until=lambda: world.timeline.now > deadline)
    finally:
        world.close()
    assert outcome, f"no progress: {world.coordinator.status(world.timeline.now)}"
    assert outcome.status.state == "finished", outcome.error
    for name, size in sizes.items():
        for n in range(size):
            assert not (missing := unreached(world.graph, (name,), n)), f"{n} is not at {missing}"
    return world
