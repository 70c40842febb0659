"""Rainband's side of the scoring job, with tuple trees: FOLDER. The rows travel as blocks."""

import json
import sys
import time

import numpy as np
from workloads import scoring

from rainband.actors import run
from rainband.topology import BatchBolt, Spout, Topology

FOLDER = sys.argv[1]


class Files(Spout):
    outputs = {"default": ["path"], "began": ["at"]}

    def open(self):
        self.paths = scoring.files(FOLDER)

    def activate(self):
        self.emit([time.time()], stream="began")

    def next_tuple(self):
        self.emit([self.paths.pop()])
        if not self.paths:
            self.end()


class Load(BatchBolt):
    outputs = ["row"]
    batch_size = 1

    def process_batch(self, batch):
        rows = np.load(batch["path"][0])
        for first in range(0, len(rows), scoring.BATCH):
            self.emit_batch([rows[first : first + scoring.BATCH]])


class Score(BatchBolt):
    outputs = ["id", "score"]
    batch_size = scoring.BATCH

    def open(self):
        self.model = scoring.Model()

    def process_batch(self, batch):
        self.emit_batch(scoring.score(self.model, batch.array("row")))


class Gather(BatchBolt):
    outputs = ["at", "counts"]
    batch_size = scoring.ROWS_PER_FILE

    def open(self):
        self.batches = []

    def process_batch(self, batch):
        self.batches.append({name: batch.array(name) for name in Score.outputs})

    def finish(self):
        self.emit([time.time(), scoring.check(FOLDER, self.batches)])


topology = Topology("score")
files = topology.spout("files", Files())
rows = topology.bolt("load", Load(), inputs=files)
scores = topology.bolt("score", Score(), inputs=rows, tasks=scoring.MODELS)
gathered = topology.bolt("gather", Gather(), inputs=scores)
result = run(topology, collect=[files["began"], gathered])
began, (ended, counts) = result[files["began"]][0].at, result[gathered][0]
json.dump({"began": began, "ended": ended, "counts": counts}, sys.stdout)
