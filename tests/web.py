"""Rainband's server on loopback, clients for it, and a cluster of simulated runs to show."""

import contextlib
import json
import secrets
import shutil
import urllib.error
import urllib.request
from unittest import mock

from rainband.actors.cluster.base.mail import CoordinatorGone
from rainband.actors.cluster.coordinator.journal import Ending, Line
from rainband.actors.console.web import fleet
from rainband.actors.console.web.server import listen, serving
from rainband.actors.control.events import Reply
from rainband.actors.status.result import Outcome
from rainband.topology.core.tuples import make_tuple, tuple_type

JSON = {"Content-Type": "application/json"}
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextlib.contextmanager
def server(token=None, port=0):
    with listen("127.0.0.1", port) as listener, serving(fleet.Fleet(), listener, token):
        yield listener.getsockname()[1]


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright  # slow, and few need it

    with sync_playwright() as playwright:
        path = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        with contextlib.closing(browser):
            yield browser


class Recording:
    """Stands in for a run's coordinator. A test changes `now`, and reads what was `asked`."""

    def __init__(self, status, leave):
        self.now, self._leave = status, leave
        self.run = secrets.token_hex(8)
        self.lines, self.asked = [], []
        self.tuples = []  # values that a watcher has yet to receive
        self.breaks = False  # whether the answer to a question is lost
        self._ending = None

    def write(self, text):
        self.lines.append(Line(len(self.lines) + 1, self.now.at, "step", 0, text))

    def stop(self, drain):
        """Ends the run, and takes it off the cluster."""
        outcome = Outcome.of(self.now, "drained" if drain else "killed", None)
        self._ending = Ending(outcome, self.lines, [])
        self._leave()
        return outcome

    def call(self, method, *args):
        if self._ending:
            raise CoordinatorGone("The coordinator died.", dismissed=True)
        if method == "stop":
            return self.stop(*args)
        if method == "ask":
            self.asked += args
            if self.breaks:
                raise ConnectionError("The connection to the topology's coordinator broke.")
            return Reply(0)
        if method == "lines":
            return [line for line in self.lines if line.number > args[0]]
        return {"status": self.now, "assignment": {}, "points": []}[method]

    def ending(self):
        return self._ending

    def has_replacement(self):
        return False

    def dismiss(self):
        pass

    def watch(self, *_, **__):
        def get(timeout):
            return make_tuple(tuple_type(("value",)), [self.tuples.pop(0)]) if self.tuples else None

        return mock.Mock(ended=False, key=None, get=get)


class Recordings:
    """Within its `with`, servers show the statuses that were added, and ask no Ray."""

    def __init__(self):
        self.runs = {}
        self._patch = mock.patch.object(fleet, "submit", self)

    def add(self, status):
        self.runs[status.name] = Recording(status, lambda: self.runs.pop(status.name))
        return self.runs[status.name]

    def names(self):
        return list(self.runs)

    def attach(self, name):
        handle = fleet.Handle(name, self.runs[name], lambda: None)
        handle._watch = self.runs[name].watch
        return handle

    def __enter__(self):
        self._patch.start()
        return self

    def __exit__(self, *_):
        self._patch.stop()


def ask(port, path, body=None, headers=None):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{path}", data, JSON if headers is None else headers
    )
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except urllib.error.HTTPError as refusal:
        response = refusal
    with response:
        text = response.read().decode()
    return response.status, json.loads(text) if "json" in response.headers["Content-Type"] else text
