"""What runs a topology: on Ray, or in the simulator."""

from .cluster.driver import run, start
from .cluster.handle import Handle
from .cluster.local import LocalCluster
from .cluster.submitting import attach, submit
from .control.status import Result, Status
from .simulation.faults import Faults
from .simulation.simulate import simulate
from .simulation.stepped import Simulation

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
