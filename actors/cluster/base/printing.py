"""Carries what tasks print to the driver.

Ray can do that too, but it prefixes and merges lines, and loses the last ones when a run ends.
"""

import contextlib
import io
import sys
import threading
from typing import Any, Literal, TextIO

Printed = list[tuple[Literal["stdout", "stderr"], str]]

MAX_BUFFERED = 1 << 20


class PrintBuffer:
    """Holds printed text until the task's next report. `print` blocks while it is full."""

    def __init__(self, news: threading.Condition) -> None:
        self._news = news
        self._parts: Printed = []
        self._size = 0
        self._taps: list[CapturedStream] = []

    def capture(self) -> None:
        """Takes over this process's sys.stdout and sys.stderr."""
        self._taps = [
            CapturedStream("stdout", self, sys.stdout),
            CapturedStream("stderr", self, sys.stderr),
        ]
        sys.stdout, sys.stderr = self._taps

    def flush(self) -> None:
        for tap in self._taps:
            tap.flush()
            tap.buffer.flush()

    def __bool__(self) -> bool:
        return bool(self._parts)

    def add(self, name: Literal["stdout", "stderr"], text: str) -> None:
        with self._news:
            self._news.wait_for(lambda: self._size < MAX_BUFFERED)
            if not self._parts:
                self._news.notify_all()
            self._parts.append((name, text))
            self._size += len(text) + 64

    def take(self) -> Printed:
        with self._news:
            parts, self._parts, self._size = self._parts, [], 0
            self._news.notify_all()
        return parts


class CapturedStream(io.TextIOBase):
    """Replaces sys.stdout or sys.stderr. Forwards whole lines, so tasks' lines do not mix."""

    encoding = "utf-8"

    def __init__(
        self, name: Literal["stdout", "stderr"], output: PrintBuffer, original: TextIO
    ) -> None:
        self._name = name
        self._output = output
        self._line = ""
        self._original = original

    def __getattr__(self, name: str) -> Any:
        # Bytes written to `.buffer` go to Ray's logs, as the output of child processes does.
        return getattr(self._original, name)

    def fileno(self) -> int:
        return self._original.fileno()

    def writable(self) -> bool:
        return True

    def write(self, text: str, /) -> int:
        lines, newline, self._line = (self._line + text).rpartition("\n")
        if newline:
            self._output.add(self._name, lines + newline)
        if len(self._line) > io.DEFAULT_BUFFER_SIZE:
            self.flush()
        return len(text)

    def flush(self) -> None:
        line, self._line = self._line, ""
        if line:
            self._output.add(self._name, line)


def show(parts: Printed) -> None:
    """Writes the tasks' output to the driver's own stdout and stderr."""
    # A closed pipe, or no stream at all, must not end the run.
    with contextlib.suppress(OSError, ValueError, AttributeError):
        for name, text in parts:
            stream = getattr(sys, name)
            encoding = getattr(stream, "encoding", None) or "utf-8"
            stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()


# The format of tasks' logs. `Journal.write` parses it, so change the two together.
LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
