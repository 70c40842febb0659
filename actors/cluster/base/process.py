"""Tunes the operating system's limits, scheduler and allocator for Rainband's processes."""

import contextlib
import ctypes
import os
import platform
import resource

OPEN_FILES = 65_536
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
KEPT_MEMORY = 32 << 20


def allow_many_files() -> None:
    """Raises the soft limit on open files, which Ray does only for a driver.

    Each link needs three files, and the usual limit is 1,024.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def wait_in_turn() -> None:
    """Sets SCHED_BATCH, so that threads started from now on preempt no other on waking."""
    with contextlib.suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def keep_freed_memory() -> None:
    """Tells glibc to keep freed memory instead of returning it to the system.

    Otherwise the pages of each large frame are faulted in anew, which costs as much as several
    copies.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, KEPT_MEMORY // 2)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_MEMORY)
