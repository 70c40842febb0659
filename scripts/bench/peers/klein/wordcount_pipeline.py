"""Klein's side: every word crosses to its counter, with no combiner.

"state" counts in Klein's keyed state. "dict" counts batches in a plain attribute of a sink, as
Rainband's program with tuple trees does. The tasks leave their figures in the current folder.
"""

import gc
import itertools
import json
import os
import sys
import time
from pathlib import Path

from ray import klein
from ray.klein.api.keyed_process_function import KeyedProcessFunction
from ray.klein.api.sink_function import SinkFunction
from ray.klein.api.source_function import SourceFunction
from ray.klein.runtime.partitioning.key_partitioner import KeyPartitioner
from ray.klein.state.value_state_descriptor import ValueStateDescriptor

from peers import on_ray

PATH, HOW = sys.argv[1:]
FOLDER = Path.cwd()
BATCH = 10_000
LINES = 200
TASKS = 2  # of each step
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
    def open(self, runtime_context):
        self.index = runtime_context.task_index

    def run(self, context):
        tune_collector()
        (FOLDER / f"began-{self.index}").write_text(str(time.time()))
        with open(PATH, encoding="utf-8") as file:
            for line in itertools.islice(file, self.index, None, TASKS):
                context.collect({"line": line})

    def cancel(self):
        """The text ends by itself."""

    def snapshot_state(self, checkpoint_id):
        return None

    def restore_state(self, state):
        raise RuntimeError("The job failed, and this source cannot rewind.")


def word_of(row):
    return row["word"]


def split(row):
    return [{"word": word} for word in row["line"].lower().split()]


def split_batch(batch):
    return {"word": [word for line in batch["line"] for word in line.lower().split()]}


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

    def write(self, batch):
        for word in batch["word"].tolist():
            self.counts[word] = self.counts.get(word, 0) + 1
        self.ended = time.time()

    def close(self):
        if self.counts:
            save(self.counts, self.ended)


class Discard(SinkFunction):
    def write(self, row):
        """Every pipeline must end in a sink."""


def job():
    pipeline = klein.pipeline(SETTINGS, name="wordcount")
    share = {"concurrency": TASKS, "num_cpus": 0.25}  # a reservation, which limits nothing
    lines = pipeline.source(Lines, bounded=True, **share)
    if HOW == "state":
        words = lines.flat_map(split, **share).key_by(word_of)
        words.process(CountInState(), **share).write(Discard, **share).wait()
    else:
        words = lines.map_batches(split_batch, batch_size=LINES, **share)
        words.partition_by(KeyPartitioner(key_selector=word_of))
        words.write(CountInDict, batch_size=BATCH, **share).wait()
    parts = [json.loads(path.read_text()) for path in FOLDER.glob("counts-*")]
    return {
        "began": min(float(path.read_text()) for path in FOLDER.glob("began-*")),
        "ended": max(ended for _, ended in parts),
        "counts": {word: n for counts, _ in parts for word, n in counts.items()},
    }


on_ray.report(job, cpus=os.cpu_count())
