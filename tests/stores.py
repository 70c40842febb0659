"""Real stores on loopback, SeaweedFS and an FTP server, and ways to make their requests fail."""

import contextlib
import http.client
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import s3fs
from ports import free_ports
from servers import Server

KEYS = {"key": "rainband", "secret": "not-a-secret"}
NO_RETRIES = {"config_kwargs": {"retries": {"total_max_attempts": 1}}}


@contextlib.contextmanager
def seaweed(folder):
    """Yields the options that reach a new S3 server, which has the bucket "bucket"."""
    credentials = [{"accessKey": KEYS["key"], "secretKey": KEYS["secret"]}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = [f"{p}.port{g}" for p in ("s3", "master", "volume", "filer") for g in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    command = [
        *("weed", "server", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-dir=."),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"),
        *("-master.volumeSizeLimitMB=16", "-volume.max=64", "-volume.minFreeSpace=0"),
        *(f"-{flag}={port}" for flag, port in ports.items()),
    ]
    options = KEYS | {"endpoint_url": f"http://127.0.0.1:{ports['s3.port']}"}
    with Server(command, ports["s3.port"], folder):
        s3fs.S3FileSystem(**options).mkdir("bucket")
        # A new server takes about 15 s to make a bucket's volumes, and until then a write may
        # stall or fail. This request is answered once they are made.
        master = http.client.HTTPConnection("127.0.0.1", ports["master.port"])
        with contextlib.closing(master):
            master.request("GET", "/vol/grow?collection=bucket&count=7")
            assert json.load(master.getresponse()) == {"count": 7}
        yield options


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


@contextlib.contextmanager
def relayed(options):
    """Yields a relay to an S3 server. Its `options` go through it, and `direct` does not."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.store, server.seen = urlsplit(options["endpoint_url"]).netloc, []
        server.fault = lambda request: None
        endpoint = {"endpoint_url": f"http://127.0.0.1:{server.server_port}"}
        server.options = options | NO_RETRIES | endpoint
        server.direct = s3fs.S3FileSystem(**options, use_listings_cache=False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def ftp_server(folder):
    """Returns a server that lets anyone write to the folder."""
    (port,) = free_ports(1)
    command = [sys.executable, "-m", "pyftpdlib", "-w", "-i", "127.0.0.1", "-p", str(port)]
    return Server(command, port, folder)
