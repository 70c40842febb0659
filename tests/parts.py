"""Small components and helpers that many tests use."""

import inspect
import time

from rainband.topology import Bolt, ListSpout, Sink, Spout, StatefulBolt, Topology


def numbers(count, *, tasks=1, **settings):
    """A topology with a spout of 0 to count - 1, and that spout's stream."""
    topology = Topology("test", **settings)
    spout = ListSpout([[n] for n in range(count)], fields=["n"])
    return topology, topology.spout("numbers", spout, tasks=tasks)


def values(result, stream):
    return sorted(tup[0] for tup in result[stream])


class Do(Bolt):
    """A bolt made of functions, each given the bolt first."""

    def __init__(self, process, outputs=("n",), auto_ack=True, **callbacks):
        self.outputs = outputs
        self.auto_ack = auto_ack
        self.callbacks = {"process": process, **callbacks}

    def call(self, name, *args):
        self.callbacks.get(name, lambda *_: None)(self, *args)

    def open(self):
        self.seen = []
        self.call("open")

    def process(self, tup):
        self.call("process", tup)

    def on_tick(self):
        self.call("on_tick")

    def flush(self):
        self.call("flush")

    def close(self):
        self.call("close")


def forward():
    return Do(lambda bolt, tup: bolt.emit(tup))


class Total(Bolt):
    outputs = ["total"]

    def open(self):
        self.total = 0

    def process(self, tup):
        self.total += tup[0]

    def finish(self):
        self.emit([self.total])


class Endless(Spout):
    outputs = ["n"]

    def open(self):
        self.n = 0

    def next_tuple(self):
        self.emit([self.n])
        self.n += 1

    def positions(self):
        return {self.task.index: self.n}

    def seek(self, positions):
        self.n = positions.get(self.task.index, 0)


class Quiet(Spout):
    outputs = ["n"]

    def next_tuple(self):
        pass


def until(condition, seconds=60):
    """Waits for something that another process does, and returns it.

    A wait that times out shows the last status of each topology and server that its callers hold.
    """
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            from diagnosis import last_status  # tasks import this module, and need none of that

            status = last_status(caller.frame for caller in inspect.stack(0))
            raise AssertionError(f"After {seconds} s the condition is still {found!r}.\n{status}")
        time.sleep(0.02)
    return found


class Count(StatefulBolt):
    outputs = ["key", "count"]

    def process(self, tup):
        self.state[tup[0]] = self.state.get(tup[0], 0) + 1

    def finish(self):
        for key, count in self.state.items():
            self.emit([key, count])


class Staged(Sink):
    """For the simulator: it writes to its class, which no crash reaches. A new one clears that."""

    staged, visible = {}, []

    def __init__(self):
        self.staged.clear()
        self.visible.clear()

    def open(self):
        self.rows = []

    def process(self, tup):
        self.rows.append(tuple(tup))

    def prepare(self, checkpoint):
        token = self.task.index, checkpoint
        self.staged[token], self.rows = self.rows, []
        return token

    def commit(self, token):
        self.visible.extend(self.staged.pop(token, []))
