"""File sinks on real stores, SeaweedFS and an FTP server, whose requests fail."""

import contextlib
import http.client
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
import s3fs
from databases import counting, failing, step_until
from on_ray.test_s3 import s3  # noqa: F401
from ports import free_ports
from servers import Server

from rainband.actors import Simulation, simulate
from rainband.topology import ListSpout, Topology, TopologyFailed
from rainband.topology.connectors import TextSink

URL = "s3://bucket/out/{part}.txt"
NO_RETRIES = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}


class Relay(BaseHTTPRequestHandler):
    """Passes requests to the store. `server.fault` may lose one, or its reply."""

    protocol_version = "HTTP/1.1"

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.path)
        if (fault := self.server.fault(self)) == "refused":
            return self.send_error(503)
        with contextlib.closing(http.client.HTTPConnection(self.server.store)) as store:
            store.request(self.command, self.path, body, dict(self.headers))
            reply = store.getresponse()
            data = reply.read()
        if fault == "reply lost":
            self.close_connection = True
            return None
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("transfer-encoding", "content-length"):
                self.send_header(name, value)
        self.send_header("Content-Length", reply.getheader("Content-Length", len(data)))
        self.end_headers()
        return self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


@pytest.fixture
def relay(s3, monkeypatch):  # noqa: F811
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.store, server.seen = urlsplit(s3["endpoint_url"]).netloc, []
        server.fault = lambda request: None
        server.options = (
            s3 | NO_RETRIES | {"endpoint_url": f"http://127.0.0.1:{server.server_port}"}
        )
        server.direct = s3fs.S3FileSystem(**s3, use_listings_cache=False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def written(system, folder):
    names = [name for name in system.ls(folder) if "/." not in name]
    return sorted(line for name in names for line in system.cat_file(name).decode().split())


@pytest.mark.slow
def test_each_request_to_s3_may_fail_and_a_recovery_lists_only_what_is_staged(relay, tmp_path):
    tries = {}

    def fault(request):
        """Refuses each request once, then loses its reply, and then lets it pass."""
        key = request.command, request.path
        tries[key] = tries.get(key, 0) + 1
        return {1: "refused", 2: "reply lost"}.get(tries[key])

    relay.fault = fault
    rows = [[f"{n:01000}"] for n in range(6000)]  # more than one part of an upload
    topology = Topology("copy", guarantee="exactly_once")
    sink = TextSink("s3://bucket/small/{part}.txt", storage_options=relay.options)
    topology.spout("rows", ListSpout(rows[:10], fields=["n"])).into(sink)
    simulate(topology)
    assert written(relay.direct, "bucket/small") == [n for (n,) in rows[:10]]
    assert {command for (command, _), count in tries.items() if count > 1} >= {"PUT", "DELETE"}
    assert len(relay.direct.ls("bucket/small")) == 2  # the part and the claim

    left = ["refused", "reply lost"]
    relay.fault = lambda request: "partNumber=1" in request.path and left and left.pop()
    topology = Topology("copy", guarantee="exactly_once")
    sink = TextSink("s3://bucket/parts/{part}.txt", storage_options=relay.options)
    topology.spout("rows", ListSpout(rows, fields=["n"])).into(sink)
    simulate(topology)
    assert not left and written(relay.direct, "bucket/parts") == [n for (n,) in rows]

    settings = {"tasks": 2, "checkpoints": tmp_path / "saved"}
    broken = failing(TextSink, "after")(URL, storage_options=relay.options)
    with pytest.raises(TopologyFailed, match="plug"):
        simulate(counting(broken, 9, **settings))
    relay.seen.clear()
    simulate(counting(TextSink(URL, storage_options=relay.options), 9, **settings))
    assert written(relay.direct, "bucket/out") == [*"012345678"]
    listed = [parse_qs(urlsplit(path).query)["prefix"][0] for path in relay.seen if "list-" in path]
    assert listed and all(prefix.startswith("out/.") for prefix in listed)

    wrong = relay.options | {"secret": "mistyped"}
    with pytest.raises(TopologyFailed, match="PermissionError"):
        simulate(counting(TextSink(URL, storage_options=wrong), 1))


def test_a_store_that_never_answers_fails_the_run():
    (port,) = free_ports(1)
    options = NO_RETRIES | {"key": "a", "secret": "b", "endpoint_url": f"http://127.0.0.1:{port}"}
    with pytest.raises(TopologyFailed, match=r"s3://bucket/out/.* has not answered in 0\.2 s"):
        simulate(counting(TextSink(URL, storage_options=options, connect_timeout=0.2), 1, tasks=1))


@pytest.mark.slow
def test_a_sink_waits_for_an_ftp_server_that_restarts(tmp_path):
    (port,) = free_ports(1)
    command = [sys.executable, "-m", "pyftpdlib", "-w", "-i", "127.0.0.1", "-p", str(port)]
    with Server(command, port, tmp_path) as server:
        sink = TextSink(f"ftp://127.0.0.1:{port}/out/{{part}}.txt")
        with Simulation(counting(sink, 1000, tasks=1, checkpoint_interval=0.05)) as run:
            step_until(run, lambda: any(tmp_path.glob("out/[0-9]*")))
            server.kill()
            step_until(run, lambda: "has been down" in run.status().problems.get("sink", ""))
            server.start()
            step_until(run, lambda: run.status().state == "finished")
    found = "".join(path.read_text() for path in tmp_path.glob("out/[0-9]*")).split()
    assert sorted(map(int, found)) == [*range(1000)]
