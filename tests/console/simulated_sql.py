"""Runs `rainband sql` in this process, with the simulator in place of Ray."""

import contextlib
from unittest import mock

from click.testing import CliRunner

from rainband.actors import Faults
from rainband.actors.cluster.connection import session
from rainband.actors.collect import STEP
from rainband.actors.console.commands import querying
from rainband.actors.console.sql import running
from rainband.actors.protocol.messages import Drain
from rainband.actors.simulation.world import World
from rainband.actors.status.result import Result


class Simulated:
    """Stands in for a run's handle. After each of `events` it runs for a while, and then drains."""

    def __init__(self, faults, events):
        self._faults, self._events = faults, events

    def start(self, sink, topology, address):
        self.program = sink.compile(topology)
        self._world = World(self.program, {STEP: sink}, 0, self._faults)
        return self

    def wait(self):
        world = self._world
        for event in self._events:
            event()
            end = world.timeline.now + 4
            if outcome := world.run(until=lambda end=end: world.timeline.now > end):
                return Result(outcome, {})
        if self._events:
            world.handle(Drain())
        self.result = Result(world.run(until=lambda: False), {})
        return self.result

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._world.close()


def sql(*arguments, faults=None, events=()):
    """Returns click's result, with the simulated run as `run`."""
    run = Simulated(faults or Faults(), events)
    with (
        mock.patch.object(running, "start_with", run.start),
        mock.patch.object(session, "acquire"),
        mock.patch.object(session, "head_start", contextlib.nullcontext),
    ):
        ran = CliRunner().invoke(querying.sql, arguments)
    ran.run = run
    return ran
