"""A `Simulation` that uses its topology's `checkpoints=`, for the tests of a resume."""

from dataclasses import replace
from unittest import mock

from rainband.actors import Simulation
from rainband.actors.simulation.world import World


def durable(topology, *collect):
    def world(program, *rest):
        return World(replace(program, storage=topology._storage), *rest)

    with mock.patch("rainband.actors.simulation.stepped.World", world):
        return Simulation(topology, collect=collect)
