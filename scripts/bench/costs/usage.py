"""The processes of this script's own Ray, and what they use."""

import psutil


def actors(kind):
    everyone = psutil.Process().children(recursive=True)
    return [p for p in everyone if kind in " ".join(p.as_dict(["cmdline"])["cmdline"] or [])]


def cpu(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)
