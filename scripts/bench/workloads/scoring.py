"""The model of the scoring benchmark, its input, and how the scores are checked."""

import itertools
from pathlib import Path

import numpy as np

LAYERS = [64, 256, 256, 1]
ROWS_PER_FILE = 16_384
BATCH = 1024
MODELS = 2
# Each engine runs a model on each core, so NumPy must not start threads of its own.
ONE_THREAD = ["env", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1"]


class Model:
    """A multilayer perceptron with seeded weights."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.weights = [
            rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)).astype(np.float32)
            for inputs, outputs in itertools.pairwise(LAYERS)
        ]

    def __call__(self, features):
        for weights in self.weights[:-1]:
            features = features @ weights
            np.maximum(features, 0, out=features)
        return (features @ self.weights[-1])[:, 0]


def write(folder, count):
    """Writes files whose rows are an id and the features, and the right score for each id."""
    rng, model, scores = np.random.default_rng(1), Model(), []
    Path(folder).mkdir(exist_ok=True)
    for first in range(0, count, ROWS_PER_FILE):
        ids = np.arange(first, min(first + ROWS_PER_FILE, count))
        rows = rng.standard_normal((len(ids), 1 + LAYERS[0]), np.float32)
        rows[:, 0] = ids
        np.save(Path(folder, f"rows-{first:09}.npy"), rows)
        scores.append(model(rows[:, 1:]))
    np.save(Path(folder, "scores.npy"), np.concatenate(scores))


def files(folder):
    return sorted(map(str, Path(folder).glob("rows-*.npy")))


def score(model, rows):
    return {"id": rows[:, 0].astype(np.int64), "score": model(rows[:, 1:])}


def check(folder, batches):
    """Counts the rows that came, and the ids that came with the right score."""
    ids, scores = (np.concatenate([batch[name] for batch in batches]) for name in ("id", "score"))
    right = np.isclose(scores, np.load(Path(folder, "scores.npy"))[ids], rtol=0, atol=1e-4)
    return {"rows": len(ids), "right": len(np.unique(ids[right]))}


def expected(count):
    return {"rows": count, "right": count}
