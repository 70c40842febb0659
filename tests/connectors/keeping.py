"""Resuming a connector from the values in tests/formats, and watching what it stores next."""

import contextlib
import io
import pickle

from rainband.actors import simulate
from rainband.topology import Bolt, ListSpout, Sink, Spout, Topology

STORED, SEEN = [], []


class Holder(Spout):
    outputs = ["n"]

    def __init__(self, held):
        self.held = held

    def next_tuple(self):
        pass

    def positions(self):
        return self.held

    def seek(self, positions):
        pass


class Preparer(Sink):
    def __init__(self, token):
        self.token = token

    def prepare(self, checkpoint):
        return self.token

    def process(self, tup):
        pass

    commit = process


class See(Bolt):
    def process(self, tup):
        SEEN.append(tup[0])


class NoClasses(pickle.Unpickler):
    def find_class(self, module, name):
        raise AssertionError(f"a checkpoint would name {module}.{name}")


def note(value):
    STORED.append(NoClasses(io.BytesIO(pickle.dumps(value, 5))).load())
    return value


def watched(kind):
    """A class of connector that notes all that a checkpoint could get from it."""

    class Watched(kind):
        def prepare(self, checkpoint):
            return note(super().prepare(checkpoint))

        def next_tuple(self):
            super().next_tuple()
            note(self.positions())

    return Watched


def shape(value):
    if type(value) is dict:  # its keys are names, unless they are paths
        return frozenset(("/" in key or key, shape(item)) for key, item in value.items())
    if type(value) is list:
        return frozenset(map(shape, value))
    return tuple(map(shape, value)) if type(value) is tuple else type(value)


def run(location, spout, bolt, timeout, tasks=1):
    STORED.clear()
    SEEN.clear()
    topology = Topology("kept", guarantee="exactly_once", checkpoints=location)
    topology.bolt("out", bolt, inputs=topology.spout("in", spout, tasks=tasks))
    with contextlib.suppress(TimeoutError):
        simulate(topology, timeout=timeout)


def read_on(location, spout, positions, timeout=None, *, current=True):
    """What a watched spout reads after these positions. If `current`, its own look like them."""
    run(location, Holder(positions), See(), 1.5)
    run(location, spout, See(), timeout)
    found = {shape(item) for stored in STORED for item in stored.items()}
    assert found and (not current or found <= set(map(shape, positions.items())))
    return list(SEEN)


def write_on(location, sink, token, row):
    """Has a watched sink recover this token and write a row. Its own token must look the same."""
    run(location, Holder({}), Preparer(token), 1.5)
    run(location, ListSpout([row], fields=list(row)), sink, None)
    assert {shape(stored) for stored in STORED if stored} == {shape(token)}
