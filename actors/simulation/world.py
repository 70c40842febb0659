"""A simulated cluster: carries out the coordinator's instructions, and injects the faults."""

import random
from collections import Counter
from collections.abc import Callable
from typing import Any

from greenlet import GreenletExit

from rainband.topology.core.graph import Graph, Program

from ..control import messages
from ..control.coordinator import Coordinator
from ..control.messages import TICK_INTERVAL, Died, Event, Heard, Instruction, Launch, Nodes, Tick
from ..control.scheduler import Node
from ..control.status import Outcome
from ..task.collect import Collect
from ..task.executor import Executor, Shell
from ..task.launch import new_executor
from ..task.protocol import Notice, report_interval
from ..wire.frames import RunKey
from ..wire.memory import Address, MemoryContext, Network
from .clock import Timeline, VirtualClock, virtual_sleep
from .faults import FaultPlan, Faults
from .network import Wires

NODES = 3


class Process:
    """One life of a task."""

    def __init__(self, world: "World", launch: Launch) -> None:
        spec = launch.spec
        self.life = launch.life
        self.clock = VirtualClock(world.timeline)
        self.context = MemoryContext(world.network, self.clock, launch.slot.host, spec.ports)
        self._world = world
        self._interval = report_interval(spec, busy=True)
        shell = Shell(
            self.context,
            self.clock,
            self._tell,
            component=world.collect,
            own_exceptions=(GreenletExit, KeyboardInterrupt),
        )
        self.executor: Executor[Any] = new_executor(spec, shell)
        self.clock.spawn(self.executor.run, "task")
        self.clock.after(self._interval, self._report)

    def _tell(self, *notices: Notice) -> None:
        if self.clock.alive:
            report = self.executor.report(self.clock.threads[0].gr_frame)
            self._world.post(self.life, Heard(self.life, report, notices))

    def _report(self) -> None:
        self._tell()
        self.clock.after(self._interval, self._report)


class World:
    def __init__(self, program: Program, collect: Collect, seed: int, faults: Faults) -> None:
        self._rng = random.Random(seed)
        self._graph = program.graph
        self._plan = FaultPlan(faults, self._rng)
        self._nodes = _roomy_nodes(program.graph)
        self.collect = collect
        self.timeline = Timeline()
        self.wires = Wires(self.timeline, self._rng)
        self.network = Network(self._carry)
        key = RunKey(self._rng.randbytes(8), self._rng.randbytes(32))
        self.coordinator = Coordinator(program, key, seed)
        self.processes: dict[int, Process] = {}
        self.injected: Counter[str] = Counter()
        self.timeline.after(0, self._tick)

    def run(self, until: Callable[[], bool]) -> Outcome | None:
        """Runs to the end, or until the condition holds."""
        with virtual_sleep():
            while self.coordinator.outcome is None and not until():
                self.timeline.step()
        return self.coordinator.outcome

    def close(self) -> None:
        with virtual_sleep():
            for life in list(self.processes):
                self._kill(life)

    def post(self, life: int, event: Event) -> None:
        """Sends an event to the coordinator."""
        self.wires.in_order(("from", life), lambda: self.handle(event))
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
            case messages.Survey():
                self.post(0, Nodes(self._nodes))
            case messages.Launch():
                self.processes[instruction.life] = Process(self, instruction)
            case messages.Send(life=life, command=command) if life in self.processes:
                worker = self.processes[life].executor.worker
                self.wires.in_order(("to", life), lambda: worker.command(command))
            case messages.Kill(life=life):
                self._kill(life)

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

    def _inject(self, kind: str) -> None:
        victims = [p for p in self.processes.values() if not p.executor.spec.step.in_driver]
        records = self.coordinator.tasks.values()
        ending = any(r.finishing for r in records) or all(r.allowed_to_end for r in records)
        if ending or not victims:
            return
        self.injected[kind] += 1
        victim = self._rng.choice(victims)
        seconds = 2 * self._graph.settings.link_timeout * self._rng.random() ** 2
        if kind == "crashes":
            self.crash(victim.life)
        elif kind == "drops":
            self.wires.drops_due += 1
        elif kind == "delays":
            self.wires.delays_due.append(seconds)
        elif kind == "stalls":
            victim.clock.stalled_until = self.timeline.now + seconds
        else:
            self.wires.partition([node.host for node in self._rng.sample(self._nodes, 2)], seconds)


def _roomy_nodes(graph: Graph) -> list[Node]:
    """Nodes that have whatever the topology asks for, so that it can be tested on any machine."""
    total: Counter[str] = Counter(CPU=1)
    label_sets: list[dict[str, str]] = [{}] * NODES
    for step in graph.steps.values():
        for name, amount in step.demand.resources.items():
            total[name] += len(step.tasks) * (int(amount) + 1)
        if step.demand.labels not in label_sets:
            label_sets.append(dict(step.demand.labels))
    return [
        Node(f"node-{index}", f"host-{index}", total, total, labels, has_driver=index == 0)
        for index, labels in enumerate(label_sets)
    ]
