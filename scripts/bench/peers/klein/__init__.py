"""Klein 0.1.0a2, streaming, on the Ray 2.56 that it pins. The settings follow its tuning guide.

- Each step has two tasks. Most of a splitter's time goes to sizing, metering and routing records.
- So the count in a dict keeps words in columns, from `map_batches` to a batched sink. Keyed state
  needs `key_by`, which takes single records, so that count splits with `flat_map`.
- Words travel 10,000 at a time, and the buffers hold several such batches. The defaults are
  batches of 10 and an inbox of 200.
- A checkpoint is taken every 60 s, its default, and not also every 512 records. The replay buffer
  and the dashboard's snapshots are off. So it does less for recovery than Rainband does.
- State is in memory, which the guide advises while it fits. Counters emit only their totals.
- Each counter has one timer, not one for each word, since the backend sorts them for every record.
"""

from pathlib import Path

from peers import install, on_ray

HERE = Path(__file__).resolve().parent
REQUIREMENTS = ["ray-klein==0.1.0a2", "ray[data]==2.56.1"]


def wordcount(path, how):
    """`how` is "state" or "dict": see wordcount_pipeline.py."""
    python = install.python("klein", REQUIREMENTS)
    return on_ray.command(python, HERE / "wordcount_pipeline.py", Path(path).resolve(), how)
