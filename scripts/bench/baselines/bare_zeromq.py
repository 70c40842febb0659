"""The floor: three processes of pyzmq over ipc, which neither sign nor track what they send.

"ring" RATE SECONDS sends a sentence round three hops. "arrays" COUNT sends arrays of 1 MiB through
two, with no copy in Python.
"""

import json
import multiprocessing
import sys
import tempfile
import time

import numpy as np
import psutil
import zmq
from costs import usage
from workloads import arrays, pacing

SENTENCE = b"the cow jumped over the moon"


def sockets(folder, index):
    context = zmq.Context()
    inbox, outbox = context.socket(zmq.PULL), context.socket(zmq.PUSH)
    inbox.hwm = outbox.hwm = 16  # from 1 to 1,000, the rates are alike
    inbox.bind(f"ipc://{folder}/{index}")
    outbox.connect(f"ipc://{folder}/{(index + 1) % 3}")
    return inbox, outbox


def forward(folder, index, copy):
    inbox, outbox = sockets(folder, index)
    while True:
        outbox.send(inbox.recv(copy=copy), copy=copy)


def add_up(folder):
    inbox, outbox = sockets(folder, 2)
    outbox.send(inbox.recv())
    total = 0
    while frame := inbox.recv(copy=False):
        total += arrays.mark(np.frombuffer(frame))
    outbox.send_json(total)
    inbox.recv()


def ring(inbox, outbox, rate, seconds):
    processes = [psutil.Process(), *psutil.Process().children()]
    began, latencies = time.monotonic(), []
    for sent in range(round(rate * (pacing.WARM_UP + seconds))):
        due = began + sent / rate
        if (wait := due - time.monotonic()) > 0:
            time.sleep(wait)
        outbox.send(SENTENCE)
        back = inbox.recv()
        if sent >= rate * pacing.WARM_UP:
            latencies.append(time.monotonic() - due)
            if len(latencies) == 1:
                before = usage.cpu(processes)
        assert back == SENTENCE
    return pacing.figures(latencies, rate, seconds, usage.cpu(processes) - before, frames=3)


def stream(inbox, outbox, count):
    pool, began = arrays.pool(), time.time()
    for index in range(int(count)):
        outbox.send(pool[index % len(pool)], copy=False)
    outbox.send(b"")
    return {"began": began, "counts": {"marks": inbox.recv_json()}, "ended": time.time()}


with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
    is_ring = sys.argv[1] == "ring"
    last = (forward, (folder, 2, True)) if is_ring else (add_up, (folder,))
    for target, args in (forward, (folder, 1, is_ring)), last:
        multiprocessing.get_context("fork").Process(target=target, args=args, daemon=True).start()
    inbox, outbox = sockets(folder, 0)
    outbox.send(b"ready?")
    inbox.recv()
    json.dump((ring if is_ring else stream)(inbox, outbox, *map(float, sys.argv[2:])), sys.stdout)
