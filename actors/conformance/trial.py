"""Drives one simulated run whose connector may talk to a real server.

The simulator's clock is virtual and a server's is real, so each wait here lets both pass.
"""

import gc
import itertools
import time
from collections.abc import Callable, Mapping
from typing import Self

from rainband.topology import Topology

from ..collect import STEP, CollectSink
from ..control import requests
from ..control.events import Ask
from ..protocol.messages import Drain
from ..simulation.faults import Faults
from ..simulation.world import World
from ..status.result import Status
from ..status.tasks import CheckpointStatus
from .instruments import Notebook

_SLICE = 0.25  # virtual seconds, after which the server gets a moment of real time
_MOMENT = 0.002
_LONG = 0.5  # real seconds


def expect(condition: object, complaint: str) -> None:
    """Like `assert`, which `python -O` would remove."""
    if not condition:
        raise AssertionError(complaint)


class Trial:
    """Leaving the `with` block kills every process. `said` gathers the run's problems."""

    def __init__(
        self, topology: Topology, notebook: Notebook, patience: float, said: set[str]
    ) -> None:
        sink = CollectSink(())
        self._world = World(sink.compile(topology), {STEP: sink}, 0, Faults())
        self._notebook, self._patience, self._said = notebook, patience, said
        self._asked = itertools.count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._world.close()
        self._notebook.trap = self._notebook.trapped = None

    @property
    def now(self) -> float:
        return self._world.timeline.now

    def status(self) -> Status:
        return self._world.coordinator.status(self.now)

    def problems(self) -> list[str]:
        found = [task.problem for task in self.status().tasks.values() if task.problem]
        self._said.update(found)
        return found

    def until(
        self, condition: Callable[[], object], what: str | Callable[[], str], *, poll: bool = False
    ) -> None:
        """Runs until the condition holds, and raises if the run fails, ends or takes too long.

        The condition is tested after every event, or with `poll` only now and then.
        """
        began, has_collected = time.monotonic(), False
        while not condition():
            outcome, waited = self._world.coordinator.outcome, time.monotonic() - began
            if outcome or waited > self._patience:
                why = "The run ended" if outcome else f"{self._patience:g} s passed"
                wanted = what if isinstance(what, str) else what()
                raise AssertionError(f"{why} before {wanted}. Problems: {self.problems()}")
            if not self._run_a_slice(None if poll else condition):
                time.sleep(_MOMENT if waited < _LONG else 5 * _MOMENT)
            if waited > _LONG and not has_collected:
                has_collected = True
                gc.collect()  # closes the sockets of killed tasks, as a real death would

    def advance(self, seconds: float, *, real: float = float("inf")) -> None:
        """Runs for some virtual seconds, or for `real` real ones if those are over sooner."""
        end, real_end = self.now + seconds, time.monotonic() + real
        while self.now < end and time.monotonic() < real_end and not self.is_over():
            self._run_a_slice(lambda: self.now >= end)

    def is_over(self) -> bool:
        return self._world.coordinator.outcome is not None

    def settle(self) -> None:
        """Runs until the start or the recovery is over."""
        self.until(lambda: self._world.coordinator.recovery.stable, "the tasks had opened")

    def checkpoint(self, count: int = 1) -> None:
        """Runs until more checkpoints are stored. No task has yet heard of the last."""
        wanted = self._checkpoints().completed + count
        self.until(lambda: self._checkpoints().completed >= wanted, "a checkpoint was stored")

    def kill(self, step: str, index: int = 0) -> None:
        """Kills a task, and returns when the coordinator has noticed."""
        task = self._world.coordinator.roster.of(step)[index]
        before = task.restarts
        self._world.crash(self._world.process(step, index).life)
        self.until(lambda: task.restarts > before, f"the death of {step!r} was noticed")

    def trap(self, point: str, passes: int = 0) -> tuple[str, int]:
        """Runs until a task stops at a point, and returns its step and index."""
        notebook = self._notebook
        notebook.trap, notebook.trapped = (point, passes), None
        self.until(lambda: notebook.trapped, f"a task came to the point {point!r}")
        assert notebook.trapped
        return notebook.trapped

    def fail_a_checkpoint(self) -> None:
        self._world.store_failures_due += 1
        before = self._checkpoints().failed
        self.until(lambda: self._checkpoints().failed > before, "a checkpoint failed")

    def rebalance(self, tasks: Mapping[str, int]) -> None:
        number = next(self._asked)
        self._world.handle(Ask(number, requests.rebalance(tasks)))
        self.until(lambda: number in self._world.replies, "the rebalance was done")
        if error := self._world.replies.pop(number).error:
            raise error
        for step, count in tasks.items():
            found = len(self._world.coordinator.roster.of(step))
            expect(found == count, f"{step!r} has {found} tasks after a rebalance to {count}.")

    def drain(self) -> None:
        self._world.handle(Drain())
        self.end()
        expect(self.status().state != "killed", "The drain did not end in time.")

    def end(self) -> None:
        self.until(self.is_over, "the run was over")

    def _checkpoints(self) -> CheckpointStatus:
        return self._world.coordinator.checkpoints.status(self.now)

    def _run_a_slice(self, condition: Callable[[], object] | None) -> bool:
        end = self.now + _SLICE
        outcome = self._world.run(lambda: self.now >= end or bool(condition and condition()))
        self.problems()
        if outcome and outcome.error:
            raise outcome.error
        return self.now < end
