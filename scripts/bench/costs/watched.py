"""What metrics and an open page cost an endless word count, within one run.

Turns of two seconds alternate. In one, no call is timed and nobody looks. In the next, calls are
sampled, /metrics is scraped, and the page is live in a headless Chromium on the same cores. Each of
those is compared with the mean of its neighbours, since the machine's speed drifts.
"""

import argparse
import bisect
import gzip
import shutil
import statistics
import sys
import time
import urllib.request
from pathlib import Path

from playwright.sync_api import sync_playwright

from rainband.actors import start
from rainband.actors.console.web.fleet import Fleet
from rainband.actors.console.web.server import listen, serving
from rainband.actors.task.metrics import sampler
from rainband.topology import Bolt, Spout, StatefulBolt, Topology

TURN = 2.0
TARGET = 0.03
SAMPLING = sampler.SPACING, sampler.STALE
FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def is_watched(at):
    return int(at / TURN) % 2 == 1


class Lines(Spout):
    outputs = ["line"]

    def __init__(self, lines):
        self.lines, self.at = lines, 0

    def next_tuple(self):
        for line in self.lines[self.at : self.at + 100]:
            self.emit((line,))
        self.at = self.at + 100 if self.at + 100 < len(self.lines) else 0

    def positions(self):
        return {0: self.at}

    def seek(self, positions):
        self.at = positions[0]


class Split(Bolt):
    outputs = ["word"]

    def process(self, tup):
        for word in tup.line.lower().split():
            self.emit([word])

    def on_tick(self):
        sampler.SPACING, sampler.STALE = SAMPLING if is_watched(time.time()) else (1e9, 1e9)


class Count(StatefulBolt):
    outputs = ["at", "words"]

    def process(self, tup):
        self.state[tup.word] = self.state.get(tup.word, 0) + 1

    def on_tick(self):
        Split.on_tick(self)
        self.emit([time.time(), sum(self.state.values())])


def words_by(at, tasks):
    total = 0
    for ticks in tasks:
        after = bisect.bisect(ticks, at, key=lambda tup: tup.at)
        (t0, n0), (t1, n1) = ticks[after - 1 : after + 1]
        total += n0 + (n1 - n0) * (at - t0) / (t1 - t0)
    return total


def take_turns(url, turns):
    """Returns when each watched turn began."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        asked = []
        page.on("request", lambda request: asked.append(time.time()))
        page.goto(url)
        page.get_by_text("split").first.wait_for()
        control, began = page.context.new_cdp_session(page), []
        control.send("Debugger.enable")
        time.sleep(5)
        for _ in range(2 * turns + 3):
            time.sleep(TURN - time.time() % TURN)
            watched = is_watched(time.time() + TURN / 2)
            control.send("Debugger.resume" if watched and began else "Debugger.pause")
            if watched:
                began.append(round(time.time() / TURN) * TURN)
                direct.open(url + "metrics").read()
            page.wait_for_timeout(1000 * (TURN - 0.1 - time.time() % TURN))
        browser.close()
    polls = [sum(is_watched(at) == kind for at in asked if at > began[1]) for kind in (True, False)]
    print(f"The page made {polls[0]} requests in the watched turns, and {polls[1]} in the others.")
    return began[1:-1]


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench/watched", description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 text file, or one gzipped")
    parser.add_argument("--turns", type=int, default=45)
    options = parser.parse_args()
    data = options.text.read_bytes()
    text = (gzip.decompress(data) if options.text.suffix == ".gz" else data).decode()

    topology = Topology("wordcount")
    lines = topology.spout("lines", Lines(text.splitlines()))
    words = topology.bolt("split", Split(), inputs=lines, tasks=2, tick=0.1)
    progress = topology.bolt("count", Count(), inputs=words.by("word"), tasks=2, tick=0.1)
    with start(topology, collect=[progress]) as handle, listen("127.0.0.1", 0) as listener:
        with serving(Fleet(), listener, None):
            turns = take_turns(f"http://127.0.0.1:{listener.getsockname()[1]}/", options.turns)
        rows = handle.kill()[progress]
    tasks = [[tup for tup in rows if tup._task == task] for task in {tup._task for tup in rows}]
    costs, rates = [], []
    for at in turns:
        a, b, c, d = (words_by(at + shift * TURN, tasks) for shift in (-1, 0, 1, 2))
        costs.append(1 - 2 * (c - b) / (b - a + d - c))
        rates.append((b - a) / TURN)
    cost, error = statistics.mean(costs), statistics.stdev(costs) / len(costs) ** 0.5
    print(
        f"At {statistics.median(rates):,.0f} words/s, metrics and an open page cost {cost:.1%} ± "
        f"{error:.1%} ({len(costs)} turns); the target is under {TARGET:.0%}."
    )
    return cost >= TARGET


if __name__ == "__main__":
    sys.exit(main())
