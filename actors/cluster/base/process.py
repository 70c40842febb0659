"""Settings of the operating system, for the processes that Rainband runs in."""

import contextlib
import ctypes
import os
import platform
import resource

OPEN_FILES = 65_536
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
KEPT_MEMORY = 32 << 20


def allow_many_files() -> None:
    """A link takes three, and the usual limit is 1,024. Ray raises it only for a driver."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def wait_in_turn() -> None:
    """On a busy node, the threads made from here on wait their turn rather than cut in."""
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def keep_freed_memory() -> None:
    """glibc would hand each large frame's pages back, and faulting them in costs several copies."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, KEPT_MEMORY // 2)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY)
