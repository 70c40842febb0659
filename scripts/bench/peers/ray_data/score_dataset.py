"""Ray Data's side of the scoring job: FOLDER. The scores come back to the driver."""

import gc
import os
import sys
import time
from pathlib import Path

import numpy as np
import ray.data
from workloads import scoring

from peers import on_ray

FOLDER, SCRATCH = sys.argv[1], Path.cwd()


class Score:
    def __init__(self):
        self.model, self.began = scoring.Model(), False
        gc.freeze()  # as Rainband does after open()
        gc.set_threshold(100_000)

    def __call__(self, batch):
        if not self.began:
            self.began = (SCRATCH / f"began-{os.getpid()}").write_text(str(time.time()))
        rows, size = batch["data"], scoring.BATCH
        parts = [scoring.score(self.model, rows[n : n + size]) for n in range(0, len(rows), size)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def scored(files):
    # With any other number of blocks, Ray Data splits what it reads, and cannot fuse the steps.
    scores = ray.data.read_numpy(files, override_num_blocks=len(files)).map_batches(
        Score,
        batch_size=None,
        batch_format="numpy",
        zero_copy_batch=True,
        compute=ray.data.ActorPoolStrategy(size=scoring.MODELS),
        num_cpus=1,
    )
    return scores.iter_batches(batch_size=None)


def job():
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.wait_for_min_actors_s = 120
    files, batches = scoring.files(FOLDER), []
    list(scored(files[: scoring.MODELS]))
    for path in SCRATCH.glob("began-*"):
        path.unlink()
    for batch in scored(files):
        batches.append(batch)
        ended = time.time()
    began = min(float(path.read_text()) for path in SCRATCH.glob("began-*"))
    return {"began": began, "ended": ended, "counts": scoring.check(FOLDER, batches)}


on_ray.report(job, cpus=scoring.MODELS + 1)  # one spare, so that no task waits for a reservation
