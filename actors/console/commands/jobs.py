"""Runs a command as a Ray job, when the address is a Jobs URL."""

import asyncio
import logging
import os
import shlex
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rainband.actors.cluster.connection.session import job_client

BEGUN = "--- rainband ---"  # separates Ray's own output from the command's
ENDLESS = ("watch", "logs")  # stopped on any error: with no reader, they would fill the head's log


def is_url(address: str | None) -> bool:
    return address is not None and address.startswith(("http://", "https://"))


def announce() -> None:
    """Inside a job, prints the line that marks where the command's output begins."""
    if os.environ.pop("RAINBAND_IN_JOB", None):
        print(BEGUN, flush=True)


def run(url: str, arguments: Sequence[str], working_dir: Path | None) -> int:
    """Runs the job, shows its output, and returns its exit code. Ctrl-C stops the job."""
    environment: dict[str, Any] = {"env_vars": {"RAINBAND_IN_JOB": "1", "PYTHONUNBUFFERED": "1"}}
    environment |= {"working_dir": str(working_dir)} if working_dir else {}
    command = shlex.join(["python", "-P", "-m", "rainband.actors.console", *arguments])
    logging.disable(logging.INFO)  # hides the client's progress messages
    client = job_client(url)
    job = client.submit_job(entrypoint=command, runtime_env=environment)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        before = asyncio.run(_show(client, job))
    except BaseException as error:
        if isinstance(error, KeyboardInterrupt) or arguments[0] in ENDLESS:
            client.stop_job(job)
        else:
            error.add_note(f"The command goes on as the Ray job {job}.")
        raise
    while not (info := client.get_job_info(job)).status.is_terminal():
        time.sleep(0.1)
    if before is not None:
        said = (before.strip() or info.message or "").splitlines()[-1:]
        raise RuntimeError(
            f"The job {job} could not run Rainband: {''.join(said)}\nInstall it on every node, "
            "into the Python that runs Ray."
        )
    return 0 if info.status == "SUCCEEDED" else info.driver_exit_code or 1


async def _show(client: Any, job: str) -> str | None:
    """Prints the command's output. If the command never began, returns the job's log instead."""
    before: str | None = ""
    async for text in client.tail_job_logs(job):
        if before is not None:
            before, begun, text = (before[-10_000:] + text).partition(BEGUN + "\n")
            before = None if begun else before
        sys.stdout.write(text)
        sys.stdout.flush()
    return before
