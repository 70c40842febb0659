"""A child process that cannot outlive this one, and nor can the processes that it starts."""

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

# The warden leads the child's process group, and reads a pipe that only we can write to. If that
# ends without a line, we are dead. It reads in a subshell, because Ray may kill a dying worker's
# own children first.
_WARDEN = """
trap '' HUP INT TERM
exec 3<&0
{ read -r line <&3 || { rm -rf -- "$1"; kill -s KILL 0; }; } &
wait
"""
_PIPE, _NOTHING = subprocess.PIPE, subprocess.DEVNULL


class Process:
    """`end` kills it with all that it started. So does dropping it, as a simulated crash does."""

    def __init__(self, command: Sequence[str], cwd: str | None, env: Mapping[str, str]) -> None:
        self.folder = tempfile.mkdtemp(prefix="rainband-shell-")
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, self.folder, ignore_errors=True)
            warden = subprocess.Popen(
                ["/bin/sh", "-c", _WARDEN, "rainband-warden", self.folder],
                stdin=_PIPE,
                stdout=_NOTHING,
                stderr=_NOTHING,
                process_group=0,
            )
            stack.callback(_dismiss, warden)
            self.child = subprocess.Popen(
                command,
                bufsize=0,
                stdin=_PIPE,
                stdout=_PIPE,
                stderr=_PIPE,
                cwd=cwd,
                env={**os.environ, **env},
                process_group=warden.pid,
            )
            stack.callback(_kill, self.child)
            self.end = weakref.finalize(self, stack.pop_all().close)

    def fate(self, patience: float) -> str | None:
        """How it ended, if it does within that many seconds."""
        if (status := _wait(self.child, patience)) is None:
            return None
        if status >= 0:
            return f"exited with status {status}"
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def _wait(process: "subprocess.Popen[bytes]", patience: float) -> int | None:
    """Popen's own naps by `time.sleep`, which in a simulation lets no real time pass."""
    deadline = time.monotonic() + patience
    while process.poll() is None and time.monotonic() < deadline:
        select.select([], [], [], 0.002)
    return process.returncode


def _kill(child: "subprocess.Popen[bytes]") -> None:
    offspring = []  # some may have left the group
    if child.poll() is None:
        with contextlib.suppress(psutil.Error):
            offspring = psutil.Process(child.pid).children(recursive=True)
    with child:
        child.kill()
        for process in offspring:
            with contextlib.suppress(psutil.Error):
                process.kill()


def _dismiss(warden: "subprocess.Popen[bytes]") -> None:
    """It leaves by itself, since a kill would orphan its subshell."""
    assert warden.stdin
    with contextlib.suppress(BrokenPipeError), warden.stdin:
        warden.stdin.write(b"\n")
    _wait(warden, 1)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(warden.pid, signal.SIGKILL)
    warden.wait()
