"""Ray Data 2.61: `read_numpy`, then `map_batches` on a fixed pool with an actor for each core.

- Reading is fused into the actors, so the features never enter the object store. A
  `batch_size` would prevent that, so an actor takes a whole file, as a zero-copy NumPy view, and
  gives the model slices of the size of Rainband's batches. Order is not kept.
- An untimed job comes first, so that Ray Data's own actors have started.
- The pool is up before the first file is read, and progress bars are off.
- The clock starts at the first call of a model, so the first read is free.
- NumPy is the version that Rainband has, so both run the same BLAS.
"""

from importlib.metadata import version
from pathlib import Path

from peers import install, on_ray

HERE = Path(__file__).resolve().parent


def score(folder):
    """`folder` is from `scoring.write`."""
    python = install.python("ray-data", ["ray[data]==2.61.0", f"numpy=={version('numpy')}"])
    return on_ray.command(python, HERE / "score_dataset.py", Path(folder).resolve())
