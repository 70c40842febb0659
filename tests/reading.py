"""Running a spout by itself, in the simulator."""

from faulted import simulate_faults

from rainband.actors import simulate
from rainband.topology import Topology


def read(spout, tasks=1, guarantee="at_least_once", **options):
    """Its tuples, with nothing that subscribes to its errors."""
    topology = Topology("reading", guarantee=guarantee, checkpoint_interval=0.01, max_restarts=50)
    rows = topology.spout("rows", spout, tasks=tasks)
    engine = simulate_faults if "faults" in options else simulate
    return [tuple(tup) for tup in engine(topology, collect=[rows], **options)[rows]]


def read_with_errors(spout, tasks=1):
    topology = Topology("reading")
    rows = topology.spout("rows", spout, tasks=tasks)
    result = simulate(topology, collect=[rows, rows.errors])
    return [tuple(tup) for tup in result[rows]], result[rows.errors]
