"""Rainband's server on loopback, and a client for it."""

import contextlib
import json
import urllib.error
import urllib.request

from rainband.actors.console.fleet import Fleet
from rainband.actors.console.server import listen, serving

JSON = {"Content-Type": "application/json"}


@contextlib.contextmanager
def server(token=None):
    with listen("127.0.0.1", 0) as listener, serving(Fleet(), listener, token):
        yield listener.getsockname()[1]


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
