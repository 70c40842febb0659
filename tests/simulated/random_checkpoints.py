"""One seeded run of a random graph under checkpoints, with faults, rebalances and restarts.

Every tuple carries a spout's number and the path that it took. The sinks write to a journal
outside the simulation, which must end with each number exactly once for each path. On a path
with no shuffle, each key's numbers must also be in order.
"""

import random
import time
from collections import Counter

from rainband.actors import Faults
from rainband.actors.collect import CollectSink
from rainband.actors.control.events import Ask, Rebalance
from rainband.actors.protocol.messages import Drain
from rainband.actors.simulation.world import World
from rainband.actors.wire import credit
from rainband.topology import Bolt, ListSpout, Sink, Spout, StatefulBolt, Topology

FIELDS = ["key", "path", "n", "at"]
OPEN, STAGED, DONE, VISIBLE = {}, {}, set(), Counter()
PHASES = Counter()  # what the faults have hit
ARMED = []  # phases in which the next task to get there crashes
WORLD = []
SHUFFLED = set()  # the inputs that promise no order, as (bolt, index)


def rows(name, count):
    return [[n % 7, (name,), n, n - n % 3 * 2] for n in range(count)]


def passing(component, phase):
    """A place where a task may be crashed."""
    if phase in ARMED:
        ARMED.remove(phase)
        PHASES[phase] += 1
        world, task = WORLD[0], component.task
        life = next(n for n, p in world.processes.items() if p.runner.spec.task == task.id)
        world.timeline.after(0, lambda: world.crash(life))
        time.sleep(0.001)


class Source(ListSpout):
    def __init__(self, name, count, pause):
        super().__init__(rows(name, count), fields=FIELDS)
        self.pause = pause

    def next_tuple(self):
        time.sleep(self.pause)
        super().next_tuple()


class OneWay(Spout):
    """It cannot rewind, so it is never the one to die."""

    outputs = FIELDS

    def __init__(self, name, count, burst):
        self.rows, self.burst = rows(name, count), burst

    def next_tuple(self):
        for row in self.rows[: self.burst]:
            self.emit(row)
            time.sleep(0.005)
        del self.rows[: self.burst]
        if not self.rows:
            self.end()


def onward(bolt, tup):
    on_time = tup._late or tup._time is None or tup._time >= bolt.current_watermark()
    assert on_time, "the watermark overtook a tuple"
    return [tup.key, (*tup.path, (bolt.task.component, tup._input)), tup.n, tup.at]


class Relay(Bolt):
    outputs = FIELDS

    def __init__(self, pause):
        self.pause = pause

    def process(self, tup):
        time.sleep(self.pause * (tup.n % 3))
        self.emit(onward(self, tup))


class Holder(Bolt):
    outputs = FIELDS
    auto_ack = False

    def open(self):
        self.held = []

    def process(self, tup):
        self.held.append((tup, onward(self, tup)))

    def flush(self):
        passing(self, "flush")
        for tup, values in self.held:
            self.emit(values, anchors=tup)
            self.ack(tup)
        self.held = []


class Keeper(StatefulBolt):
    """Keeps tuples in state, and lets them go at a timer, or in finish()."""

    outputs = FIELDS

    def __init__(self, clock):
        self.clock = clock

    def open(self):
        passing(self, "open")

    def process(self, tup):
        self.state.setdefault(tup.key, []).append(onward(self, tup))
        if self.clock == "wall":
            self.set_timer(tup.key, self.now() + 0.1, clock="wall")
        elif self.clock == "event" and not tup._late and tup._time is not None:
            self.set_timer(tup.key, tup._time + 5)

    def on_timer(self, key, at, name):
        for values in self.state.pop(key):
            self.emit(values)

    def finish(self):
        for kept in self.state.values():  # left in state, so a second finish() would show
            for values in kept:
                self.emit(values)
            passing(self, "finish")


class Journal(Sink):
    def open(self):
        self.rows = OPEN[self.task.component, self.task.index] = []

    def process(self, tup):
        self.rows.append(tuple(onward(self, tup)[1:3]))

    def prepare(self, checkpoint):
        token = self.task.component, self.task.index, self.task.incarnation, checkpoint
        assert token not in STAGED and token not in DONE, "a checkpoint's number came twice"
        STAGED[token] = self.rows[:]
        self.rows.clear()
        passing(self, "prepare")
        return token

    def commit(self, token):
        passing(self, "commit")
        if token not in DONE:
            VISIBLE.update(STAGED.pop(token))
            DONE.add(token)
        passing(self, "committed")

    def recover(self, tokens):
        passing(self, "recover")
        time.sleep(0.05)
        for token in tokens:
            self.commit(token)
        for token in [token for token in STAGED if token[0] == self.task.component]:
            del STAGED[token]
        others = [rows for name, rows in OPEN.items() if name[0] == self.task.component]
        for rows in others:  # what was written but not prepared is aborted too
            rows.clear()


def random_topology(seed, sizes, location):
    """The same graph for a seed, with task counts from the generator `sizes`."""
    rng = random.Random(seed)
    topology = Topology(
        "random",
        guarantee="at_least_once",
        checkpoints=location,
        checkpoint_interval=rng.choice([0.01, 0.1, 1]),
        max_pending=rng.choice([4, 1000]),
        link_timeout=3,
        max_restarts=1000,
    )
    streams, counts, keyed = [], {}, set()
    SHUFFLED.clear()
    for name in ["a", "b"][: rng.randint(1, 2)]:
        counts[name] = rng.randint(0, 150)
        if location is None and rng.random() < 0.3:
            spout, tasks = OneWay(name, counts[name], rng.choice([1, 200])), 1
        else:
            spout, tasks = Source(name, counts[name], rng.choice([0, 0.02])), sizes.randint(1, 2)
        streams.append(topology.spout(name, spout, tasks=tasks, event_time="at", lag=1))
    names = ["p", "q", "r", "s"][: rng.randint(1, 4)]
    stateful = rng.choice(names)
    for name in [*names, "out", "also"]:
        keeper = Keeper(rng.choice(["wall", "event", None]))
        bolt = rng.choice([Relay(0), Relay(0.01), Holder(), keeper])
        bolt = keeper if name == stateful else bolt if name in names else Journal()
        sources = rng.sample(streams, rng.randint(1, min(2, len(streams))))
        sources = streams[-1:] if name == "out" else sources
        ways = ["by"] if bolt is keeper else ["by", "shuffle", "global_"]
        inputs, taken = {}, set()
        for index, source in enumerate(sources):
            way = rng.choice(ways)
            inputs[index] = source.by("key") if way == "by" else getattr(source, way)()
            if way == "shuffle" and source.component in keyed and not isinstance(bolt, Keeper):
                inputs[index], way = source, "by"  # with no grouping, it keeps the key's order
            taken.add(way)
            if way == "shuffle":
                SHUFFLED.add((name, index))
        if taken == {"by"}:
            keyed.add(name)
        stream = topology.bolt(name, bolt, inputs=inputs, tasks=sizes.randint(1, 3))
        streams += [stream] * (name in names)
    return topology, counts


def paths(graph, path):
    here = path[-1][0] if len(path) > 1 else path[0]
    if graph.steps[here].commits:
        yield path
    for bolt, index in graph.subscribers(here):
        yield from paths(graph, (*path, (bolt.name, index)))


class CheckedWorld(World):
    def crash(self, life):
        process = self.processes.get(life)
        if process and (process.runner.spec.step.rewinds or not process.runner.spec.step.is_spout):
            aligning = (other.runner.executor for other in self.processes.values())
            PHASES["alignment"] += (
                any(getattr(e, "inputs", None) and e.inputs.blocked for e in aligning if e) or 0
            )
            PHASES["recovery"] += not self.coordinator.recovery.stable
            PHASES["save"] += self.coordinator.store.request is not None
            super().crash(life)


def run_once(seed, rng, location, stop_at, deadline):
    topology, counts = random_topology(seed, rng, location)
    program = CollectSink([]).compile(topology)
    kinds = ["crashes", "drops", "delays", "stalls", "partitions", "store_failures"]
    numbers = {kind: rng.randint(0, 5 if kind == "crashes" else 1) for kind in kinds}
    faults = Faults(**numbers, spacing=rng.choice([5, 40, 200]))
    world = CheckedWorld(program, {}, rng.getrandbits(32), faults)
    WORLD[:] = [world]
    phases = ["open", "flush", "prepare", "commit", "committed", "recover", "finish"]
    for phase in rng.sample(phases, 2):
        world.timeline.after(rng.random(), lambda phase=phase: ARMED.append(phase))
    for number in range(rng.randint(0, 2)):
        step = rng.choice([s for s in program.graph.steps.values() if s.rewinds or s.inputs])
        ask = Ask(number, Rebalance({step.name: rng.randint(1, 4)}))
        world.timeline.after(2 * rng.random(), lambda ask=ask: world.handle(ask))
    if stop_at is not None and rng.random() < 0.5:
        world.timeline.after(stop_at * rng.random(), lambda: world.handle(Drain()))
    try:
        outcome = world.run(until=lambda: world.timeline.now > (stop_at or deadline))
    finally:
        ARMED.clear()
        world.close()
    for reply in world.replies.values():
        assert isinstance(reply.error, RuntimeError | OSError | None), reply.error
        PHASES["rebalance"] += reply.error is None
    assert outcome or stop_at, f"no progress: {world.coordinator.status(world.timeline.now)}"
    expected = Counter(
        (path, n)
        for name in counts
        for path in paths(program.graph, (name,))
        for n in range(counts[name])
    )
    assert not VISIBLE - expected, f"duplicates: {list(VISIBLE - expected)[:3]}"
    check_order()
    return outcome, expected


def check_order():
    last = {}
    for path, n in VISIBLE:  # in the order of their commits
        if SHUFFLED.isdisjoint(path):
            line = path, n % 7, n % 2  # a spout has up to two partitions
            assert n > last.get(line, -1), f"out of order: {n} after {last[line]} on {path}"
            last[line] = n
    PHASES["order"] += len(last)


def check(seed, monkeypatch, folder, deadline=1000):
    """Raises AssertionError if a sink lost a tuple, has one twice, or has it out of order."""
    monkeypatch.setattr(credit, "TASK_BUDGET", 0)
    monkeypatch.setattr(credit, "MIN_LINK_BUDGET", 2000)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    for journal in (OPEN, STAGED, DONE, VISIBLE):
        journal.clear()
    rng = random.Random(seed)
    location = folder / str(seed) if rng.random() < 0.5 else None
    cuts = [3 * rng.random() ** 2 for _ in range(rng.randint(1, 3))] if location else []
    for stop_at in [*cuts, None]:  # each cut ends every process at once
        outcome, expected = run_once(seed, rng, location, stop_at, deadline)
        PHASES["resume"] += bool(outcome and outcome.status.checkpoints.resumed)
        if outcome and "has already finished" in str(outcome.error):
            break
        assert not (outcome and outcome.error), outcome.error
        if outcome and outcome.status.state == "finished":
            break
        assert stop_at, outcome.status.state
    assert not expected - VISIBLE, f"lost: {list(expected - VISIBLE)[:3]}"
