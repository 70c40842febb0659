"""A simulated cluster: carries out the coordinator's instructions, and injects the faults."""

import itertools
import random
import secrets
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from greenlet import GreenletExit

from rainband.topology.components.base import Component, task_log
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import Demand, Graph, Program

from ..control import events, wishes
from ..control.coordinator import Coordinator
from ..control.events import TICK_INTERVAL, Died, Event, Heard, Instruction, Launch, Nodes, Tick
from ..control.lives import LifePhase
from ..control.scheduler import Node
from ..protocol.messages import Notice, report_interval
from ..status.result import Outcome
from ..store.history import History
from ..store.manifest import Wanted
from ..store.requests import Export, Load, Remember, Save, StoreFailed, StoreRequest
from ..store.store import Store
from ..task.executor import TaskServices
from ..task.parts.local import LocalFolder, sweep
from ..task.runner import Runner
from ..wire.frames import RunKey
from .clock import EPOCH, Timeline, VirtualClock, virtual_sleep
from .faults import FaultPlan, Faults
from .files import SlowFiles
from .network import Address, MemoryTransport, Network, Wires

NODES = 3
DRAIN_NOTICE = 20.0  # seconds, at most
FAILED = "The store was failed by the simulation"
ROOM = 32  # tasks of each step, for a rebalance


class SimulatedProcess:
    """One life of a task."""

    def __init__(self, world: "World", launch: Launch) -> None:
        spec = launch.spec
        self.life, self.node = launch.life, launch.slot.node
        self.clock = VirtualClock(world.timeline)
        self.context = MemoryTransport(world.network, self.clock, launch.slot.host, spec.ports)
        self._world, store = world, world.store
        self._interval = report_interval(spec, busy=True)
        services = TaskServices(
            self.context,
            self.clock,
            self._tell,
            lambda: SlowFiles(store.folder, self.clock, world.count_chunk),
            LocalFolder(world.state_folder, f"{world.run_id}-{launch.slot.node}", spec.task),
            components=world.components,
            own_exceptions=(GreenletExit, KeyboardInterrupt),
        )
        self.runner = Runner(spec, services)
        self.clock.spawn(self.runner.run, "task")
        self.clock.after(self._interval, self._report)

    def is_at_rest(self) -> bool:
        """Whether the task is idle. A spout that sleeps in a call is idle, and a bolt is not."""
        executor, is_spout = self.runner.executor, self.runner.spec.step.is_spout
        if is_spout and self.clock.threads[0].is_asleep:
            return not self.runner.worker.transfer.has_open_batches()
        working = executor and not is_spout and executor.is_calling()
        return self.runner.worker.is_waiting() and not working

    def _tell(self, *notices: Notice) -> None:
        if self.clock.alive:
            report = self.runner.report(self.clock.threads[0].gr_frame)
            self._world.post(self.life, Heard(self.life, report, notices))

    def _report(self) -> None:
        self.runner.check_progress()
        self._tell()
        self.clock.after(self._interval, self._report)


class World:
    """The simulated cluster. `components` run the steps that have no code in the program."""

    coordinator: Coordinator
    store: Store
    run_id: str

    def __init__(
        self, program: Program, components: Mapping[str, Component], seed: int, faults: Faults
    ) -> None:
        self._rng = random.Random(seed)
        self._graph = program.graph
        self._plan = FaultPlan(faults, self._rng)
        self.nodes = _roomy_nodes(program.graph)
        self._program, self._seed = program, seed
        if faults.coordinator_crashes and program.storage.location is None:
            raise TopologyError("A topology outlives its coordinator only with checkpoints=.")
        self._submission = secrets.token_hex(8) if faults.coordinator_crashes else None
        self._runs: list[str] = []
        self._lives = itertools.count(1, 1_000_000)
        self.can_grow = False
        self.wanted_room: tuple[Demand, ...] = ()
        self.components = components
        self.timeline = Timeline()
        self.wires = Wires(self.timeline, self._rng)
        self.network = Network(self._carry)
        self.state_folder = program.graph.settings.state_folder
        self._start_coordinator()
        self.store_failures_due = 0
        self.replies: dict[int, events.Reply] = {}
        self.processes: dict[int, SimulatedProcess] = {}
        self.injected: Counter[str] = Counter()
        self.timeline.after(0, self._tick)

    def _start_coordinator(self) -> None:
        program, wanted = self._program, self._submission and Wanted(self._submission)
        if wanted and self._runs:
            folder = self.store.folder
            newest = History(folder, "").newest()
            if newest and newest.wanted and newest.wanted.submission == wanted.submission:
                program, wanted = wishes.revived(program, wanted.submission, newest, folder.shown)
        key = RunKey(self._rng.randbytes(8), self._rng.randbytes(32))
        self.coordinator = Coordinator(
            program, key, self._seed, EPOCH, wanted or None, next(self._lives)
        )
        self.run_id = secrets.token_hex(8)
        self._runs.append(self.run_id)
        self.store = Store(program.storage, self.run_id, self.handle)

    def crash_coordinator(self) -> None:
        """Starts another at once. The requests that the dead one has made may still take effect."""
        for life in list(self.processes):
            self._kill(life)
        self._start_coordinator()

    def drain_node(self, node: Node, seconds: float) -> None:
        """Adds a node like this one, which ends after that long."""
        name = f"{len(self._runs)}-{self._rng.getrandbits(32)}"
        self.nodes = [replace(one, draining=True) if one is node else one for one in self.nodes]
        self.nodes.append(replace(node, id=f"node-{name}", host=f"host-{name}"))
        self.post(0, Nodes(self.nodes, self.can_grow))

        def end() -> None:
            self.nodes = [one for one in self.nodes if one.id != node.id]
            for process in () if self._is_ending() else self._victims():
                if process.node == node.id:
                    self.crash(process.life)

        self.timeline.after(seconds, end)

    def run(self, until: Callable[[], bool]) -> Outcome | None:
        """Runs to the end, or until the condition holds."""
        with virtual_sleep():
            while self.coordinator.outcome is None and not until():
                self.timeline.step()
        return self.coordinator.outcome

    def is_at_rest(self) -> bool:
        """Whether nothing more will happen until some time has passed."""
        now, coordinator = self.timeline.now, self.coordinator
        quiet = self.timeline.next() > now >= self.wires.busy_until
        settled = quiet and coordinator.recovery.stable and not coordinator.checkpoints.busy
        return settled and all(process.is_at_rest() for process in self.processes.values())

    def process(self, step: str, index: int) -> SimulatedProcess:
        life = self.coordinator.roster.of(step)[index].life
        assert life
        return self.processes[life.number]

    def close(self) -> None:
        with virtual_sleep():
            for life in list(self.processes):
                self._kill(life)
        self.store.settle()
        for run in self._runs if self._graph.checkpointed else ():
            sweep(self.state_folder, only=run)

    def count_chunk(self) -> None:
        """Counts a task's request to the store, and fails it if that is due."""
        self._count_message()
        if self.store_failures_due and self._rng.random() < 0.5:
            self.store_failures_due -= 1
            raise OSError(FAILED)

    def post(self, life: int, event: Event) -> None:
        """Sends an event to the coordinator, unless that dies first."""
        run = self.run_id
        self.wires.in_order(
            ("from", life), lambda: self.handle(event) if run == self.run_id else None
        )
        if isinstance(event, Heard) and event.notices:
            self._count_message()

    def handle(self, event: Event) -> None:
        for instruction in self.coordinator.handle(event, self.timeline.now):
            self._carry_out(instruction)

    def crash(self, life: int) -> None:
        if self._kill(life):
            self.post(life, Died(life, "its process was crashed by the simulation"))

    def _tick(self) -> None:
        self.handle(Tick())
        self.timeline.after(TICK_INTERVAL, self._tick)

    def _carry_out(self, instruction: Instruction) -> None:
        match instruction:
            case events.Survey():
                self.post(0, Nodes(self.nodes, self.can_grow))
            case events.WantRoom(demands=demands):
                self.wanted_room = demands
            case events.Launch():
                self.processes[instruction.life] = SimulatedProcess(self, instruction)
            case events.Send(life=life, command=command):
                if life in self.processes:
                    worker = self.processes[life].runner.worker
                    self.wires.in_order(("to", life), lambda: worker.command(command))
            case events.Kill(life=life):
                self._kill(life)
            case events.Wake(after=after):
                self.timeline.after(after, lambda: self.handle(Tick()))
            case events.Reply(number=number):
                self.replies[number] = instruction
            case events.Log(component, _, text, of_program=True):
                task_log(component, 0).warning("%s", text)
            case events.Log() | events.Finish():
                pass
            case _:
                self._count_message()
                store = self.store
                self.wires.in_order("store", lambda: self._use_store(store, instruction))

    def _use_store(self, store: Store, request: StoreRequest | Export | Remember) -> None:
        reply: Event
        if isinstance(request, Export):
            reply = store.export(request)
        elif isinstance(request, Remember):
            reply = store.remember(request)
        elif self.store_failures_due and isinstance(request, Save | Load):
            self.store_failures_due -= 1
            reply = StoreFailed(FAILED, lasting=False)
        else:
            reply = store.perform(request)
        if store is self.store:
            self.post(0, reply)

    def _kill(self, life: int) -> bool:
        process = self.processes.pop(life, None)
        if process:
            process.clock.kill()
            process.context.term()
        return process is not None

    def _carry(self, source: Address, target: Address, deliver: Callable[[], None]) -> None:
        self._count_message()
        self.wires.carry(source, target, deliver)

    def _count_message(self) -> None:
        if kind := self._plan.next_fault():
            self.timeline.after(0, lambda: self._inject(kind))  # from outside any task's thread

    def _is_ending(self) -> bool:
        """Whether the run is so near its end that it could not recover from a fault."""
        records = self.coordinator.roster
        return any(r.finishing for r in records) or all(r.allowed_to_end for r in records)

    def _victims(self) -> list[SimulatedProcess]:
        return [p for p in self.processes.values() if not p.runner.spec.step.in_driver]

    def _inject(self, kind: str) -> None:
        if self._is_ending() or self.coordinator.outcome:
            return
        records, victims = self.coordinator.roster, self._victims()
        if not victims:
            self._plan.put_off(kind)
            return
        victim = self._rng.choice(victims)
        committed = any(r.phase in (LifePhase.COMMITTING, LifePhase.COMMITTED) for r in records)
        if victim.runner.spec.step.closes and committed:
            return  # its death might be noticed only when close() is due
        self.injected[kind] += 1
        seconds = 2 * self._graph.settings.link_timeout * self._rng.random() ** 2
        if kind == "crashes":
            self.crash(victim.life)
        elif kind == "coordinator_crashes":
            self.crash_coordinator()
        elif kind == "node_drains":
            nodes = [node for node in self.nodes if not (node.has_driver or node.draining)]
            self.drain_node(self._rng.choice(nodes), DRAIN_NOTICE * self._rng.random() ** 2)
        elif kind == "drops":
            self.wires.drops_due += 1
        elif kind == "delays":
            self.wires.delays_due.append(seconds)
        elif kind == "store_failures":
            self.store_failures_due += 1
        elif kind == "stalls":
            victim.clock.stalled_until = self.timeline.now + seconds
        else:
            self.wires.partition([node.host for node in self._rng.sample(self.nodes, 2)], seconds)


def _roomy_nodes(graph: Graph) -> list[Node]:
    """Makes nodes with whatever the topology asks for, so that any machine can test it."""
    total: Counter[str] = Counter(CPU=1)
    label_sets: list[dict[str, str]] = [{}] * NODES
    for step in graph.steps.values():
        for name, amount in step.demand.resources.items():
            total[name] += max(len(step.tasks), ROOM, step.auto.most if step.auto else 0) * (
                int(amount) + 1
            )
        if step.demand.labels not in label_sets:
            label_sets.append(dict(step.demand.labels))
    return [
        Node(f"node-{index}", f"host-{index}", total, total, labels, has_driver=index == 0)
        for index, labels in enumerate(label_sets)
    ]
