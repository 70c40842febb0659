"""One seeded run of a random graph under checkpoints, with faults, rebalances and restarts.

Every tuple carries a spout's number and the path that it took. The sinks write to a journal
outside the simulation, which must end with each number exactly once for each path. On a path
with no shuffle, each key's numbers must also be in order.

A run that is `squeezed` has little or no `state_memory`, and barriers that overtake at once. It
also crashes tasks inside their uploads, merges and restores, and fails the store while it prunes.

A run that is `elastic` also loses its coordinator, has nodes drained, and has `Auto` steps whose
policy decides at random.
"""

import random
import time
from collections import Counter

from greenlet import getcurrent
from squeezing import squeeze

from rainband.actors import Faults
from rainband.actors.collect import CollectSink
from rainband.actors.control.events import Ask, Log, Rebalance, Tick
from rainband.actors.control.scaling import autoscaler, policy
from rainband.actors.protocol.messages import Drain, Rewire
from rainband.actors.simulation.files import SlowFiles
from rainband.actors.simulation.world import World
from rainband.actors.store.folders import Local
from rainband.actors.store.history import History
from rainband.actors.task.state.large.chain import Chain
from rainband.actors.wire import credit
from rainband.topology import Auto, Bolt, ListSpout, LongList, Sink, Spout, StatefulBolt, Topology

FIELDS = ["key", "path", "n", "at"]
OPEN, STAGED, DONE, VISIBLE = {}, {}, set(), Counter()
PHASES = Counter()  # what the faults have hit
ARMED = []  # phases in which the next task to get there crashes
WORLD = []
SHUFFLED = set()  # the inputs that promise no order, as (bolt, index)


def rows(name, count):
    return [[n % 7, (name,), n, n - n % 3 * 2] for n in range(count)]


def passing(phase):
    """A place where a task may be crashed, on any of its threads."""
    if phase in ARMED:
        ARMED.remove(phase)
        PHASES[phase] += 1
        world = WORLD[0]
        life = next(n for n, p in world.processes.items() if p.clock is getcurrent().clock)
        world.timeline.after(0, lambda: world.crash(life))
        time.sleep(0.001)


def add_crash_places(monkeypatch):
    def place(owner, name, phase):
        def passing_first(*arguments):
            passing(phase)
            return method(*arguments)

        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, passing_first)

    def remove_some(folder, names):
        if "pruning" in ARMED and len(names) > 1:
            ARMED.remove("pruning")
            PHASES["pruning"] += 1
            remove(folder, sorted(names)[::2])
            raise OSError("the disk has failed")
        remove(folder, names)

    place(SlowFiles, "writing", "upload")
    place(SlowFiles, "read", "restore")
    place(Chain, "_pause", "compaction")
    remove = Local.remove
    monkeypatch.setattr(Local, "remove", remove_some)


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
        passing("flush")
        for tup, values in self.held:
            self.emit(values, anchors=tup)
            self.ack(tup)
        self.held = []


class Keeper(StatefulBolt):
    """Keeps tuples in state, and lets them go at a timer, or in finish()."""

    outputs = FIELDS

    def __init__(self, clock, pause):
        self.clock, self.pause = clock, pause

    def open(self):
        passing("open")

    def process(self, tup):
        if self.pause:
            time.sleep(self.pause)
        self.state.setdefault(tup.key, LongList() if tup.key % 2 else []).append(onward(self, tup))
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
            passing("finish")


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
        passing("prepare")
        return token

    def commit(self, token):
        passing("commit")
        if token not in DONE:
            VISIBLE.update(STAGED.pop(token))
            DONE.add(token)
        passing("committed")

    def recover(self, tokens):
        passing("recover")
        time.sleep(0.05)
        for token in tokens:
            self.commit(token)
        for token in [token for token in STAGED if token[0] == self.task.component]:
            del STAGED[token]
        others = [rows for name, rows in OPEN.items() if name[0] == self.task.component]
        for rows in others:  # what was written but not prepared is aborted too
            rows.clear()


ELASTIC = []  # has an item in such a run


def random_topology(seed, size, location, state_memory, pause):
    """The same graph for a seed. `size` gives a step's task count, from its name and a limit."""
    rng = random.Random(seed)
    topology = Topology(
        "random",
        guarantee="at_least_once",
        checkpoints=location,
        checkpoint_interval=rng.choice([0.01, 0.1, 1]),
        max_pending=rng.choice([4, 1000]),
        link_timeout=3,
        max_restarts=1000,
        state_memory=state_memory,
    )
    streams, counts, keyed = [], {}, set()
    SHUFFLED.clear()
    for name in ["a", "b"][: rng.randint(1, 2)]:
        counts[name] = rng.randint(0, 150)
        if location is None and rng.random() < 0.3:
            spout, tasks = OneWay(name, counts[name], rng.choice([1, 200])), 1
        else:
            spout, tasks = Source(name, counts[name], rng.choice([0, 0.02])), size(name, 2)
        streams.append(topology.spout(name, spout, tasks=tasks, event_time="at", lag=1))
    names = ["p", "q", "r", "s"][: rng.randint(1, 4)]
    stateful = rng.choice(names)
    for name in [*names, "out", "also"]:
        keeper = Keeper(rng.choice(["wall", "event", None]), pause)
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
        stream = topology.bolt(name, bolt, inputs=inputs, tasks=size(name, 3))
        streams += [stream] * (name in names)
    return topology, counts


def paths(graph, path):
    here = path[-1][0] if len(path) > 1 else path[0]
    if graph.steps[here].commits:
        yield path
    for bolt, index in graph.subscribers(here):
        yield from paths(graph, (*path, (bolt.name, index)))


class CheckedWorld(World):
    def handle(self, event):
        was_stable, version = self.coordinator.recovery.stable, self.coordinator.recovery.version
        super().handle(event)
        if self.coordinator.recovery.version > version and not was_stable:
            saved = self.coordinator.checkpoints.manifest
            for name, step in saved.steps.items():
                is_resized = step.tasks != len(self.coordinator.roster.of(name))
                for kind in {part.kind for part in step.parts} & {"queued", "segment"}:
                    PHASES[f"{'rescaled' if is_resized else 'restored'} {kind}"] += 1

    def crash_coordinator(self):
        coordinator = self.coordinator
        PHASES["coordinator"] += 1
        PHASES["coordinator in a checkpoint"] += coordinator.checkpoints.round is not None
        PHASES["coordinator in a rescale"] += bool(coordinator._requests.waiting)
        super().crash_coordinator()

    def _carry_out(self, instruction):
        if isinstance(instruction, Log):
            PHASES[instruction.text.partition(" ")[0]] += 1
        PHASES["rewired"] += isinstance(getattr(instruction, "command", None), Rewire)
        super()._carry_out(instruction)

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


def run_once(seed, rng, location, stop_at, deadline, squeezed, keeps_sizes=False):
    def size(name, most):
        if ELASTIC and not saved and rng.random() < 0.5:
            return Auto(1, 4)
        return saved.steps[name].tasks if saved else rng.randint(1, most)

    saved = History(Local(str(location)), "").newest() if keeps_sizes else None
    state_memory = rng.choice([None, 1, 1, 4000]) if squeezed else None
    topology, counts = random_topology(seed, size, location, state_memory, pause=0.01 * squeezed)
    program = CollectSink([]).compile(topology)
    kinds = ["crashes", "drops", "delays", "stalls", "partitions", "store_failures"]
    numbers = {kind: rng.randint(0, 5 if kind == "crashes" else 1) for kind in kinds}
    if ELASTIC:
        numbers |= {"coordinator_crashes": rng.randint(1, 3), "node_drains": rng.randint(0, 2)}
    faults = Faults(**numbers, spacing=rng.choice([5, 40, 200]))
    world = CheckedWorld(program, {}, rng.getrandbits(32), faults)
    WORLD[:] = [world]
    phases = ["open", "flush", "prepare", "commit", "committed", "recover", "finish"]
    more = rng.sample(["upload", "restore", "compaction", "pruning"], 2) if squeezed else []
    for tick in range(400 * (squeezed or bool(ELASTIC))):  # a barrier is hurried at a tick
        world.timeline.after(tick / 100, lambda: world.handle(Tick()))
    for phase in rng.sample(phases, 2) + more:
        world.timeline.after(rng.random(), lambda phase=phase: ARMED.append(phase))
    for number in range(rng.randint(0, 2) + 2 * squeezed):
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
    if outcome and "cannot be shared out anew" in str(outcome.error) and not keeps_sizes:
        PHASES["refusal"] += 1
        return run_once(seed, rng, location, stop_at, deadline, squeezed, keeps_sizes=True)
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


def decide_at_random(samples, graph):
    rng, autos = WORLD[0]._rng, [name for name, step in graph.steps.items() if step.auto]
    if rng.random() < 0.2:
        return policy.Verdict(
            {name: rng.randint(1, 4) for name in autos[rng.randint(0, 1) :: 2]}, ""
        )
    return None


def prepare(monkeypatch, squeezed, elastic=False):
    """Makes queues short and, if `squeezed`, files small. Call it once, before `check`."""
    monkeypatch.setattr(credit, "TASK_BUDGET", 0)
    monkeypatch.setattr(credit, "MIN_LINK_BUDGET", 2000)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    monkeypatch.setitem(globals(), "ELASTIC", [True] * elastic)
    if elastic:
        monkeypatch.setattr(autoscaler, "INTERVAL", 0.1)
        monkeypatch.setattr(policy, "decide", decide_at_random)
    if squeezed:
        squeeze(monkeypatch)
        add_crash_places(monkeypatch)


def check(seed, folder, squeezed, deadline=1000):
    """Raises AssertionError if a sink lost a tuple, has one twice, or has it out of order."""
    for journal in (OPEN, STAGED, DONE, VISIBLE):
        journal.clear()
    rng = random.Random(seed)
    location = folder / str(seed) if rng.random() < 0.5 or ELASTIC else None
    cuts = [3 * rng.random() ** 2 for _ in range(rng.randint(1, 3))] if location else []
    for stop_at in [*cuts, None]:  # each cut ends every process at once
        outcome, expected = run_once(seed, rng, location, stop_at, deadline, squeezed)
        PHASES["resume"] += bool(outcome and outcome.status.checkpoints.resumed)
        if outcome and "has already finished" in str(outcome.error):
            break
        assert not (outcome and outcome.error), outcome.error
        if outcome and outcome.status.state == "finished":
            break
        assert stop_at, outcome.status.state
    assert not expected - VISIBLE, f"lost: {list(expected - VISIBLE)[:3]}"
