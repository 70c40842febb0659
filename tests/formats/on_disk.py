"""State in segments, with each map and each kind of value, and queued tuples, for N-disk.

To keep a new format's: python tests/formats/on_disk.py tests/formats/N-disk
Then delete all but the newest manifest, and the parts that it does not name.
"""

import sys
import time
from dataclasses import dataclass

from rainband.actors import simulate
from rainband.topology import ListSpout, LongList, StatefulBolt, Topology

KEYS = ["text", b"bytes", 7, (1.5, None), "record", "pages", "gone"]
COUNT = 40
ROWS = [[key, n] for n in range(COUNT) for key in KEYS]
NUMBERS = list(range(COUNT))
EXPECTED = {
    "text": "é" * COUNT,
    b"bytes": bytes(NUMBERS),
    7: sum(NUMBERS),
    (1.5, None): NUMBERS,
    "record": sum(NUMBERS),
    "pages": [n for n in NUMBERS for _ in range(30)],
}


@dataclass
class Record:
    total: int


class Endless(ListSpout):
    def end(self):
        pass


class Keep(StatefulBolt):
    outputs = ["key", "value"]
    state_ttl = 10**9

    def __init__(self, pause):
        self.pause = pause

    def process(self, tup):
        time.sleep(self.pause * (tup.n > 20))
        key, n, state = tup.key, tup.n, self.state
        if key == "gone":
            return state.setdefault(key, n) if n < 15 else state.pop(key, None)
        if not n:
            self.set_timer(key, 2**33, clock="wall")
        if key == "record":
            state.setdefault(key, Record(0)).total += n
        elif key == "pages":
            state.setdefault(key, LongList()).extend([n] * 30)
        else:
            more = {"text": "é", b"bytes": bytes([n]), 7: n}.get(key, [n])
            state[key] = state[key] + more if key in state else more
        return None

    def on_timer(self, key, at, name):
        value = self.state.pop(key)
        self.emit([key, list(value) if key == "pages" else getattr(value, "total", value)])

    def finish(self):
        for item in self.state.items():
            self.emit(item)


def build(location, tasks, state_memory, spout=ListSpout, pause=0):
    topology = Topology("disk", checkpoints=location, state_memory=state_memory)
    rows = topology.spout("rows", spout(ROWS, fields=["key", "n"]))
    return topology, topology.bolt("keep", Keep(pause), inputs=rows.by("key"), tasks=tasks)


if __name__ == "__main__":
    try:
        simulate(build(sys.argv[1], 2, 20_000, Endless, pause=1)[0], timeout=10)
    except TimeoutError:
        print("saved")
