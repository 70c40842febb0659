"""A way to an S3 server that logs its requests, can be killed, and can lose requests and replies.

It is a process of its own, since deltalake holds the GIL during some requests.
"""

import contextlib
import re
import socket
import sys
import threading
from collections import Counter
from urllib.parse import urlsplit

_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (\S+) HTTP/1")


@contextlib.contextmanager
def relay_process(options, folder, *, flaky=False):
    """Yields a `Server`, whose `s3` goes through it. `flaky` fails each write twice."""
    from ports import free_ports
    from servers import Server
    from stores import NO_RETRIES

    (port,) = free_ports(1)
    store = urlsplit(options["endpoint_url"]).port
    command = [sys.executable, "-u", __file__, str(port), str(store), "flaky" * flaky]
    with Server(command, port, folder) as server:
        server.s3 = options | NO_RETRIES | {"endpoint_url": f"http://127.0.0.1:{port}"}
        server.log = (folder / "server.log").read_text
        yield server


def serve(client, port, tries):
    loses_reply = threading.Event()

    def replies():
        with contextlib.suppress(OSError):
            while data := store.recv(2**16):
                if loses_reply.is_set() and not data.startswith(b"HTTP/1.1 100"):
                    print("lost a reply")
                    break
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)

    with client, socket.create_connection(("127.0.0.1", port)) as store:
        for each in client, store:
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=replies, daemon=True).start()
        with contextlib.suppress(OSError):
            while data := client.recv(2**16):
                if request := _REQUEST.match(data):
                    print(request[0].decode())
                    if tries is not None and request[1] not in (b"GET", b"HEAD"):
                        tries[request[0]] += 1
                        if tries[request[0]] == 1:
                            break
                        if tries[request[0]] == 2:
                            loses_reply.set()
                store.sendall(data)
            client.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    own, other, flaky = sys.argv[1:]
    counts = Counter() if flaky else None
    with socket.create_server(("127.0.0.1", int(own))) as listener:
        while True:
            threading.Thread(target=serve, args=[listener.accept()[0], int(other), counts]).start()
