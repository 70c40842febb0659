"""Pathway 0.33.0, with no telemetry, monitoring or persistence.

It reads in static mode. The word count splits lines in a UDF that takes 1,000 at a time.
No faster: streaming mode, commits every 100 ms, a bounded backlog, a UDF per line, and its own
`str.lower`, which calls Python too. It has no `split` of its own. One thread and two are close,
so run both.
"""

from pathlib import Path

from peers import install

HERE = Path(__file__).resolve().parent
# It fails to import with a later OpenTelemetry.
REQUIREMENTS = ["pathway==0.33.0", "opentelemetry-api==1.37.0", "opentelemetry-sdk==1.37.0"]


def wordcount(path, threads=1):
    python = install.python("pathway", REQUIREMENTS)
    return [python, str(HERE / "wordcount_table.py"), str(path), str(threads)]


def everyday(job, folder, threads=1):
    """`folder` is from `orders.write`."""
    python = install.python("pathway", REQUIREMENTS)
    inputs = f"PYTHONPATH={HERE.parents[1]}"  # for `workloads`
    return ["env", inputs, python, str(HERE / "everyday_tables.py"), job, str(folder), str(threads)]
