"""Imports Pathway with the threads of the program's last argument, and runs its graph."""

import gc
import os
import sys

# It sends telemetry only when given a licence key or a server, and takes both from here.
for name in [name for name in os.environ if name.startswith(("PATHWAY_", "OTEL_"))]:
    del os.environ[name]
os.environ["PATHWAY_THREADS"] = sys.argv[-1]

import pathway as pw  # noqa: E402


def run():
    gc.freeze()  # as Rainband does after open()
    gc.set_threshold(100_000)
    pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)
