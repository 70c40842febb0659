"""A relay in front of a real broker, which spoils chosen requests."""

import contextlib
import socket
import socketserver
import threading

LIST_OFFSETS, METADATA = 2, 3  # the protocol's API keys


class Relay(socketserver.ThreadingTCPServer):
    """`spoiled` counts the faults that took effect."""

    allow_reuse_address = daemon_threads = True

    def __init__(self, broker):
        super().__init__(("127.0.0.1", broker.ports["relay"]), _Connection)
        self.address = f"127.0.0.1:{broker.ports['relay']}"
        self.target = ("127.0.0.1", broker.ports["relayed"])
        self.spoiled = 0
        self._lock = threading.Lock()
        self.mend()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def cut(self, api, *, after=0, times=1):
        """Cuts the connection instead of passing on a request of this kind."""
        self._fault = (api, b"", None, after, times)

    def mistake(self, topic, other, *, times=1):
        """Has the broker describe `other` when it is asked about `topic`, as if it were behind."""
        assert len(topic) == len(other)
        self._fault = (METADATA, topic.encode(), other.encode(), 0, times)

    def mend(self):
        self._fault = (None, b"", None, 0, 0)

    def fault_for(self, request):
        with self._lock:
            api, name, other, after, times = self._fault
            if int.from_bytes(request[4:6]) != api or name not in request or not times:
                return None
            self._fault = (api, name, other, max(after - 1, 0), times if after else times - 1)
            self.spoiled += not after
            return None if after else (name, other)


class _Connection(socketserver.StreamRequestHandler):
    def handle(self):
        """Passes on one request at a time, which is also how a broker answers them."""
        with (
            contextlib.suppress(OSError),
            socket.create_connection(self.server.target) as broker,
            broker.makefile("rb") as replies,
        ):
            while request := _frame(self.rfile):
                name, other = self.server.fault_for(request) or (b"", b"")
                if other is None:
                    return
                broker.sendall(request.replace(name, other))
                self.wfile.write(_frame(replies).replace(other, name))


def _frame(stream):
    size = stream.read(4)
    return size + stream.read(int.from_bytes(size))
