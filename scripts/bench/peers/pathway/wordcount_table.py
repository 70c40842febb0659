"""Pathway's side of the word count: a UDF splits the lines, and its engine groups and counts."""

import json
import sys
import time

from running import pw, run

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
run()
json.dump(report, sys.stdout)
