"""What runs a topology: on Ray, or in the simulator."""

from .cluster.client.handle import Handle
from .cluster.client.local import LocalCluster
from .cluster.client.run import run, start
from .cluster.client.submit import attach, submit
from .simulation.faults import Faults
from .simulation.simulate import simulate
from .simulation.stepped import Simulation
from .status.result import Result, Status

__all__ = [
    "Faults",
    "Handle",
    "LocalCluster",
    "Result",
    "Simulation",
    "Status",
    "attach",
    "run",
    "simulate",
    "start",
    "submit",
]
