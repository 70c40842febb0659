"""The topology whose checkpoints are kept here, one folder for each format. They never change.

To keep a new format's: python tests/formats/program.py tests/formats/N
"""

import sys
from dataclasses import dataclass

from rainband.actors import simulate
from rainband.topology import ListSpout, Sink, StatefulBolt, Topology

EVENTS = [[key, at] for at, key in enumerate("abcabcabcabc")]
EXPECTED = [(key, 4, n, 1000, "eur") for n, key in enumerate("abc")]
COMMITTED = []


@dataclass
class Tally:
    first: object
    count: int = 0


class Events(ListSpout):
    """The first run gets no further than the eighth."""

    def seek(self, positions):
        self.resumed = True
        super().seek(positions)

    def next_tuple(self):
        if hasattr(self, "resumed") or self.positions()[0][0] < 8:
            super().next_tuple()


class Tallies(StatefulBolt):
    outputs = ["key", "count", "first", "due", "currency"]
    state_ttl = 3600

    def process(self, tup):
        if tup._input == "settings":
            self.shared["currency"] = tup.currency
        elif tup.key in self.state:
            self.state[tup.key].count += 1
        else:
            self.state[tup.key] = Tally(tup, 1)
            self.set_timer(tup.key, 1000, name="due")

    def on_timer(self, key, at, name):
        tally = self.state.pop(key)
        self.emit([key, tally.count, tally.first.at, at, self.shared["currency"]])


class Tokens(Sink):
    def process(self, tup):
        pass

    def prepare(self, checkpoint):
        return "rows", self.task.index

    def recover(self, tokens):
        COMMITTED.extend(tokens)

    def commit(self, token):
        pass


def build(location, tasks):
    topology = Topology("kept", checkpoints=location)
    events = topology.spout("events", Events(EVENTS, fields=["key", "at"]), event_time="at")
    settings = topology.spout("settings", ListSpout([["eur"]], fields=["currency"]))
    inputs = {"events": events.by("key"), "settings": settings.all()}
    tallies = topology.bolt("tallies", Tallies(), inputs=inputs, tasks=tasks)
    topology.bolt("sink", Tokens(), inputs=tallies)
    return topology, tallies


if __name__ == "__main__":
    try:
        simulate(build(sys.argv[1], tasks=2)[0], timeout=2.5)
    except TimeoutError:
        print("saved")
