"""The floors for reading, each one loop in one process: "yahoo" FOLDER, or "csv" FILE."""

import csv
import gc
import json
import sys
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from workloads import ads, sales

BLOCK = 1 << 17


class Event(msgspec.Struct, gc=False):
    """A Literal makes no new string, and the time stays text until an event proves to be a view."""

    ad_id: str
    event_type: Literal["view", "click", "purchase"]
    event_time: str


def yahoo(folder):
    decode, campaigns = msgspec.json.Decoder(Event).decode_lines, ads.CAMPAIGNS
    views, width = defaultdict(int), ads.WINDOW * 1000
    for name in ads.FILES:
        with Path(folder, name).open("rb") as file:
            while block := file.read(BLOCK):
                for event in decode(block + file.readline()):
                    if event.event_type == "view":
                        views[campaigns[event.ad_id], int(event.event_time) // width] += 1
    return {f"{campaign} {window * ads.WINDOW}": n for (campaign, window), n in views.items()}


def csv_window(path):
    windows, parse, width = {}, datetime.fromisoformat, sales.WINDOW
    with open(path, newline="", encoding="utf-8") as file:
        reader = csv.reader(file)
        next(reader)
        for _, at, store, _, _, quantity, price, _ in reader:
            key = store, parse(at).timestamp() // width
            if (sums := windows.get(key)) is None:
                sums = windows[key] = [0, 0, 0.0]
            sums[0] += 1
            sums[1] += int(quantity)
            sums[2] += float(price)
    return sales.answer((store, n * width, *sums) for (store, n), sums in windows.items())


gc.disable()
began, cpu = time.time(), time.process_time()
counts = {"yahoo": yahoo, "csv": csv_window}[sys.argv[1]](sys.argv[2])
span = {"began": began, "ended": time.time(), "cpu": time.process_time() - cpu}
json.dump(span | {"counts": counts}, sys.stdout)
