"""A word count whose output shows any word that is lost or counted twice."""

import json
import time
from collections import Counter

from parts import until

from rainband.actors import submit
from rainband.topology import Spout, StatefulBolt, Topology
from rainband.topology.connectors import JsonLinesSink

PATIENCE = 180  # seconds, since Ray takes up to 65 to find a node dead


def word(n):
    return f"w{n * n % 101}"


class Words(Spout):
    outputs = ["word"]
    n = 0

    def next_tuple(self):
        time.sleep(0.002)
        self.emit([word(self.n)])
        self.n += 1

    def positions(self):
        return {0: self.n}

    def seek(self, positions):
        self.n = positions[0]


class Count(StatefulBolt):
    outputs = ["word", "count"]

    def process(self, tup):
        self.state[tup.word] = count = self.state.get(tup.word, 0) + 1
        self.emit([tup.word, count])


def start(folder, address=None):
    topology = Topology("words", checkpoints=folder / "saved", shared_checkpoints=True)
    words = topology.spout("words", Words())
    counts = topology.bolt("count", Count(), inputs=words.by("word"), tasks=3)
    counts.into(JsonLinesSink(folder / "counts.jsonl", shared=True), name="write")
    with submit(topology, address=address, replace=True):
        pass


def commits(handle, restarts):
    """Waits for two checkpoints of the coordinator that follows so many deaths."""

    def completed():
        status = handle.status()
        assert not status.is_over, status
        return status.coordinator_restarts == restarts and status.checkpoints.completed

    first = until(completed, PATIENCE)
    until(lambda: completed() > first + 1, PATIENCE)


def check(folder):
    rows = [json.loads(line) for line in (folder / "counts.jsonl").read_text().splitlines()]
    totals = Counter(map(word, range(len(rows))))
    expected = [(name, n + 1) for name, total in totals.items() for n in range(total)]
    assert rows and sorted((row["word"], row["count"]) for row in rows) == sorted(expected)
    print(f"exact: {len(rows)} words")
