"""Gives each test process its own ports, so that several can start servers at the same time.

The ports are below those that the kernel hands out. So no other program's socket takes one by
chance before its server has started, or while a test has that server down.
"""

import functools
import itertools
import socket

FIRST, LAST, BLOCK = 10_000, 32_000, 500
FOR_TASKS = 100  # the end of each block


def free_ports(count):
    """Returns ports that nothing listens on, and that this process has not been given lately."""
    return list(itertools.islice(filter(_is_free, _for_servers()), count))


def task_ports():
    """Returns a range for `Topology(ports=...)`, for a test that looks at who listens on them."""
    return _claim()[1][-FOR_TASKS:]


@functools.cache
def _claim():
    """Claims a block by listening on its first port for as long as this process lives."""
    for first in range(FIRST, LAST, BLOCK):
        try:
            return socket.create_server(("127.0.0.1", first)), range(first + 1, first + BLOCK)
        except OSError:
            continue
    raise OSError(f"No block of ports between {FIRST} and {LAST} is free.")


@functools.cache
def _for_servers():
    return itertools.cycle(_claim()[1][:-FOR_TASKS])


def _is_free(port):
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
