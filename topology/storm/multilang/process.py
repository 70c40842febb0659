"""Starts a child process so that neither it nor its descendants can outlive this process."""

import contextlib
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
import weakref
from collections.abc import Mapping, Sequence

import psutil

# The watchdog leads the child's process group, and reads a pipe that only this process can write
# to. If the pipe closes without a line, this process has died, so the watchdog kills the group. It
# reads in a subshell, because Ray may first kill the direct children of a dying worker.
_WATCHDOG = """
trap '' HUP INT TERM
exec 3<&0
{ read -r line <&3 || { rm -rf -- "$1"; kill -s KILL 0; }; } &
wait
"""
_PIPE, _NOTHING = subprocess.PIPE, subprocess.DEVNULL


class ChildProcess:
    """A child process. Calling `end` kills it and its descendants.

    So does dropping this object, which is what a simulated crash does.
    """

    def __init__(self, command: Sequence[str], cwd: str | None, env: Mapping[str, str]) -> None:
        self.folder = tempfile.mkdtemp(prefix="rainband-shell-")
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, "rainband-warden", self.folder],
                stdin=_PIPE,
                stdout=_NOTHING,
                stderr=_NOTHING,
                process_group=0,
            )
            stack.callback(_stop_watchdog, watchdog)
            self.child = subprocess.Popen(
                command,
                bufsize=0,
                stdin=_PIPE,
                stdout=_PIPE,
                stderr=_PIPE,
                cwd=cwd,
                env={**os.environ, **env},
                process_group=watchdog.pid,
            )
            stack.callback(_kill, self.child)
            self.end = weakref.finalize(self, stack.pop_all().close)

    def describe_exit(self, timeout: float) -> str | None:
        """Describes how the child ended, or returns None if it still runs after that long."""
        if (status := _wait(self.child, timeout)) is None:
            return None
        if status >= 0:
            return f"exited with status {status}"
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def _wait(process: "subprocess.Popen[bytes]", timeout: float) -> int | None:
    """Like `Popen.wait`, but without `time.sleep`, which takes no real time in a simulation."""
    deadline = time.monotonic() + timeout
    while process.poll() is None and time.monotonic() < deadline:
        select.select([], [], [], 0.002)
    return process.returncode


def _kill(child: "subprocess.Popen[bytes]") -> None:
    descendants = []  # found by parentage, since some may have left the process group
    if child.poll() is None:
        with contextlib.suppress(psutil.Error):
            descendants = psutil.Process(child.pid).children(recursive=True)
    with child:
        child.kill()
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()


def _stop_watchdog(watchdog: "subprocess.Popen[bytes]") -> None:
    """Tells the watchdog to exit. Killing it first would orphan its subshell."""
    assert watchdog.stdin
    with contextlib.suppress(BrokenPipeError), watchdog.stdin:
        watchdog.stdin.write(b"\n")
    _wait(watchdog, 1)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(watchdog.pid, signal.SIGKILL)
    watchdog.wait()
