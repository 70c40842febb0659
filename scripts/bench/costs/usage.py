"""The processes of this script's own Ray, and what they use."""

import time

import psutil


def actors(kind):
    return _of_kind(kind, psutil.Process().children(recursive=True))


def fellow_tasks():
    """Called in a task, returns the process of every task, since all are children of one raylet."""
    return _of_kind("TaskActor", psutil.Process().parent().children())


def _of_kind(kind, everyone):
    return [p for p in everyone if kind in " ".join(p.as_dict(["cmdline"])["cmdline"] or [])]


def cpu(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def moment():
    """Called in a task, returns the time, the CPU time of all tasks' threads, and their pids."""
    tasks = fellow_tasks()
    return time.time(), cpu(tasks), sorted(task.pid for task in tasks)


def between(first, last):
    """Returns the times of two moments, and the CPU time that the tasks used between them."""
    (began, before, tasks), (ended, after, still) = first, last
    assert tasks and tasks == still, f"the tasks' processes were {tasks}, and then {still}"
    return {"began": began, "ended": ended, "cpu": after - before}
