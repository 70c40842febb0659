"""Runs a Bytewax flow in one process, or in several joined on loopback, and prints its report."""

import gc
import json
import multiprocessing
import os
import socket
import sys

from bytewax.testing import cluster_main, run_main


def _free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def report(flow, times, results, processes):
    """`times` and `results()` are what the flow has noted, in each process."""
    gc.freeze()  # as Rainband does after open()
    gc.set_threshold(100_000)
    if processes == 1:
        run_main(flow)
        return json.dump(times | {"counts": results()}, sys.stdout)
    context = multiprocessing.get_context("fork")
    addresses, reports = [_free_address() for _ in range(processes)], context.Queue()

    def work(index):
        os.dup2(2, 1)  # it prints its attempts to connect
        cluster_main(flow, addresses, index)
        reports.put((times, results()))

    for index in range(processes):
        context.Process(target=work, args=(index,)).start()
    parts = [reports.get() for _ in range(processes)]
    began = min(part["began"] for part, _ in parts if "began" in part)
    ended = max(part["ended"] for part, _ in parts if "ended" in part)
    counts = {key: value for _, found in parts for key, value in found.items()}
    return json.dump({"began": began, "ended": ended, "counts": counts}, sys.stdout)
