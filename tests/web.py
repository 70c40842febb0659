"""Rainband's server on loopback, clients for it, and a cluster of simulated runs to show."""

import contextlib
import dataclasses
import json
import shutil
import urllib.error
import urllib.request
from unittest import mock

from rainband.actors.console.web import fleet
from rainband.actors.console.web.server import listen, serving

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


class Recordings:
    """Within its `with`, servers show the statuses that were added, and ask no Ray."""

    def __init__(self):
        self.statuses = {}
        self._patch = mock.patch.object(fleet, "submit", self)

    def add(self, status):
        self.statuses[status.name] = status

    def names(self):
        return list(self.statuses)

    def attach(self, name):
        status = self.statuses[name]

        def kill(drain):
            ended = dataclasses.replace(status, state="drained" if drain else "killed")
            handle.status.return_value = ended
            del self.statuses[name]

        handle = mock.create_autospec(fleet.Handle, instance=True, _release=lambda: None)
        handle.status.return_value, handle.assignment.return_value = status, {}
        handle._points.return_value = handle._lines.return_value = []
        handle.kill.side_effect = kill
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
