"""Klein's side: a Python call per line and per word, with no combiner.

"state" counts in Klein's keyed state. "dict" counts in a plain attribute of a sink, as Rainband's
program with tuple trees does. The tasks leave their figures in files in the current folder.
"""

import gc
import json
import os
import sys
import time
from pathlib import Path

from ray import klein
from ray.klein.api.keyed_process_function import KeyedProcessFunction
from ray.klein.api.sink_function import SinkFunction
from ray.klein.api.source_function import SourceFunction
from ray.klein.state.value_state_descriptor import ValueStateDescriptor

from peers import on_ray

PATH, HOW = sys.argv[1:]
FOLDER = Path.cwd()
BATCH = 10_000
COUNTERS = 2
COUNT = ValueStateDescriptor("count")
SETTINGS = {
    "execution.runtime.mode": "streaming",
    "execution.checkpointing.dir": str(FOLDER / "checkpoints"),
    "execution.checkpointing.trigger.interval-records": 10**9,
    "state.backend.type": "memory",
    "state.backend.local-dir": str(FOLDER / "state"),
    "state.keyed.max-parallelism": 128,
    "pipeline.internal.batch-size": BATCH,
    "pipeline.internal.batch-max-rows": BATCH,
    "pipeline.input-buffer.size": 10 * BATCH,
    "pipeline.output-buffer.max-rows": 10 * BATCH,
    "pipeline.replay-buffer.enabled": False,
    "observability.dashboard.enabled": False,
}


def tune_collector():
    gc.freeze()  # as Rainband does after open()
    gc.set_threshold(100_000)


def save(counts, ended):
    (FOLDER / f"counts-{os.getpid()}").write_text(json.dumps([counts, ended]))


class Lines(SourceFunction):
    def run(self, context):
        tune_collector()
        (FOLDER / "began").write_text(str(time.time()))
        with open(PATH, encoding="utf-8") as file:
            for line in file:
                context.collect({"line": line})

    def cancel(self):
        """The text ends by itself."""

    def snapshot_state(self, checkpoint_id):
        return None

    def restore_state(self, state):
        raise RuntimeError("The job failed, and this source cannot rewind.")


def split(row):
    return [{"word": word} for word in row["line"].lower().split()]


class CountInState(KeyedProcessFunction):
    """Keyed state cannot be listed, so each new count is also noted in `latest`."""

    latest = None

    def process(self, row, context):
        if self.latest is None:
            tune_collector()
            self.latest = {}
            context.timer_service.register_event_time_timer(1)  # fires when the text ends
        state = context.state(COUNT)
        state.value = self.latest[row["word"]] = (state.value or 0) + 1

    def on_timer(self, event, context):
        save(self.latest, time.time())


class CountInDict(SinkFunction):
    def open(self, runtime_context):
        tune_collector()
        self.counts = {}

    def write(self, row):
        self.counts[row["word"]] = self.counts.get(row["word"], 0) + 1
        self.ended = time.time()

    def close(self):
        if self.counts:
            save(self.counts, self.ended)


class Discard(SinkFunction):
    def write(self, row):
        """Every pipeline must end in a sink."""


def job():
    pipeline = klein.pipeline(SETTINGS, name="wordcount")
    share = {"num_cpus": 0.25}  # only a reservation: every task may use a whole core
    lines = pipeline.source(Lines, bounded=True, **share)
    words = lines.flat_map(split, **share).key_by(lambda row: row["word"])
    share["concurrency"] = COUNTERS
    if HOW == "state":
        words.process(CountInState(), **share).write(Discard, **share).wait()
    else:
        words.stream.write(CountInDict, **share).wait()
    parts = [json.loads(path.read_text()) for path in FOLDER.glob("counts-*")]
    return {
        "began": float((FOLDER / "began").read_text()),
        "ended": max(ended for _, ended in parts),
        "counts": {word: n for counts, _ in parts for word, n in counts.items()},
    }


on_ray.report(job, cpus=os.cpu_count())
