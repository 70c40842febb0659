"""Spouts that a `Simulation` feeds."""

from rainband.actors import Simulation
from rainband.topology import ListSpout


def source(topology, name, fields, rows=(), **timing):
    """Adds a spout, with event time if it has a field `t`."""
    timing = {"event_time": "t", **timing} if "t" in fields.split() else timing
    return topology.spout(name, ListSpout(rows, fields=fields.split()), **timing)


def fed(topology, *collect):
    spouts = [step.name for step in topology._steps.values() if step.is_spout]
    return Simulation(topology, collect=collect, feed=spouts)


def keys(sim):
    """Returns the keys that each step has in its state."""
    steps = [name for name, step in sim.status().steps.items() if step.stateful]
    return {name: set(sim.state(name)) for name in steps}
