"""Pathway's side of the word count: a UDF splits the lines, and its engine groups and counts."""

import gc
import json
import os
import sys
import time

# It sends telemetry only when given a licence key or a server, and takes both from here.
for name in [name for name in os.environ if name.startswith(("PATHWAY_", "OTEL_"))]:
    del os.environ[name]
os.environ["PATHWAY_THREADS"] = sys.argv[2]

import pathway as pw  # noqa: E402

report = {"counts": {}}


@pw.udf(deterministic=True, max_batch_size=1000)
def split(lines: list[str]) -> list[list[str]]:
    report.setdefault("began", time.time())
    return [line.lower().split() for line in lines]


def keep(key, row, time, is_addition):
    if is_addition:
        report["counts"][row["word"]] = row["count"]


def note_end(_):
    report["ended"] = time.time()


lines = pw.io.plaintext.read(sys.argv[1], mode="static")
words = lines.select(word=split(lines.data)).flatten(pw.this.word)
counts = words.groupby(words.word).reduce(words.word, count=pw.reducers.count())
pw.io.subscribe(counts, keep, on_time_end=note_end)
gc.freeze()  # as Rainband does after open()
gc.set_threshold(100_000)
pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)
json.dump(report, sys.stdout)
