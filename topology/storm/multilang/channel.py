"""Talks to a child over stdin, stdout and stderr.

No read or write blocks, so both sides can write at once without deadlock.
"""

import contextlib
import logging
import os
import selectors
import time
from collections import deque

from .messages import END, Fault, Message, Parser
from .process import ChildProcess

CHUNK = 1 << 16
STDERR_TAIL = 2000
MAX_BACKLOG = 16 << 20  # how many unwritten bytes are allowed, on top of one message
EXIT_WAIT = 0.5  # seconds to wait for the child to exit once its stdout has closed
EXIT_CHECK = 0.5  # seconds between polls, since a dead child's children may keep stdout open


class Channel:
    """Sends and receives a child's messages. `descriptor` is readable when `exchange` has work."""

    def __init__(self, process: ChildProcess, max_message: int, log: logging.Logger) -> None:
        child = process.child
        assert child.stdin and child.stdout and child.stderr
        self.process = process
        self.unwritten = bytearray()
        self.inbox: deque[Message] = deque()
        self._stdin, self._stdout, self._stderr = child.stdin, child.stdout, child.stderr
        self._parser = Parser(max_message)
        self._max_unwritten = max_message + MAX_BACKLOG
        self._log = log
        self._tail = b""
        self._next_exit_check = 0.0
        self._selector = selectors.DefaultSelector()
        for pipe in (self._stdin, self._stdout, self._stderr):
            os.set_blocking(pipe.fileno(), False)
        for pipe in (self._stdout, self._stderr):
            self._selector.register(pipe, selectors.EVENT_READ)
        self._blocked = False
        self.descriptor: int = self._selector.fileno()

    def send(self, message: bytes) -> None:
        self.unwritten += message
        self.unwritten += END

    def exchange(self) -> None:
        """Writes and reads what it can. A `Fault` is raised only once `inbox` is empty."""
        self.write()
        self._read_stderr()
        if self.inbox:
            return
        if self._parser.fault:
            raise self._parser.fault
        if len(self.unwritten) > self._max_unwritten:
            raise Fault("emits without reading the task ids. Have it send need_task_ids: false")
        exited = False
        if (now := time.monotonic()) >= self._next_exit_check:
            exited = self.process.child.poll() is not None
            self._next_exit_check = now + EXIT_CHECK
        if data := self._stdout.read(CHUNK):
            self.inbox += self._parser.feed(data)
            if self._parser.fault and not self.inbox:
                raise self._parser.fault
        elif data is not None or exited:
            raise Fault(self.process.describe_exit(EXIT_WAIT) or "closed its stdout")

    def write(self) -> None:
        if self.unwritten:
            try:
                del self.unwritten[: self._stdin.write(self.unwritten) or 0]
            # The fault will be found from the child's stdout, or its silence.
            except BrokenPipeError:
                self.unwritten.clear()
        if self._blocked != bool(self.unwritten):
            self._blocked = not self._blocked
            if self._blocked:
                self._selector.register(self._stdin, selectors.EVENT_WRITE)
            else:
                self._selector.unregister(self._stdin)

    def unfinished(self) -> str:
        """Returns the start of any message that still lacks its `end` line."""
        return self._parser.unfinished()

    def stderr(self) -> str:
        self._read_stderr()
        return self._tail.decode(errors="replace").strip()

    def close(self, grace: float = 0) -> None:
        """Kills the child, after giving it `grace` seconds to see its input close and exit."""
        try:
            if grace and self.process.end.alive:
                self.write()
                self._stdin.close()
                self.process.describe_exit(grace)
        finally:
            self._selector.close()
            self.process.end()

    def _read_stderr(self) -> None:
        if data := self._stderr.read(CHUNK):
            self._tail = (self._tail + data)[-STDERR_TAIL:]
            self._log.info("%s", data.decode(errors="replace").rstrip())
        elif data is not None:
            with contextlib.suppress(KeyError):
                self._selector.unregister(self._stderr)
