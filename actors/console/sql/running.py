"""Runs a query's topology, and shows its result on standard output."""

import contextlib
import itertools
import math
import os
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import TextIO

import click
from rich.console import Console
from rich.live import Live
from rich.text import Text

from rainband.actors.cluster.client.handle import Handle
from rainband.actors.cluster.client.run import start_with
from rainband.actors.cluster.connection import session
from rainband.actors.control.events import Abort
from rainband.actors.status.result import Result

from ..render.rows import FORMATS, AlignedRows
from ..render.tables import harmless
from .planning import ERRORS_WRITER, WRITER, QueryJob, Request
from .receiver import Receiver
from .results import Row

LATE_INTERVAL = 10.0  # the least time between two reports of late rows
_BATCH = 10_000  # rows of the final result that are formatted, and so aligned, together


class QueryRun:
    """One run of a job. `console` is the terminal on which to show progress, if there is one."""

    def __init__(self, request: Request, job: QueryJob, form: str, console: Console | None) -> None:
        self._request, self._job, self._console = request, job, console
        self._out: TextIO = sys.stdout
        self._format = FORMATS[form](job.shape.listed, for_terminal=self._out.isatty())
        self._receiver = Receiver(job, self._write)
        self._handle: Handle | None = None
        self._live: Live | None = None
        self._trouble: OSError | None = None  # why nothing more can be written
        self._glimpse: tuple[object, str] = None, ""
        self._read = self._late_told = 0
        self._wanted = job.limit  # how many more rows are to be shown, if not all

    def run(self, address: str | None) -> None:
        with contextlib.ExitStack() as outer:
            # Nothing but the result may reach standard output, and Ray prints its warnings there.
            outer.enter_context(contextlib.redirect_stdout(sys.stderr))
            with self._progress():
                outer.callback(session.acquire(address).release)  # so the result need not wait
                handle = start_with(self._receiver, self._job.topology, None)
                with handle, self._watching(handle):
                    result = handle.wait()
            self._finish(result)

    def _finish(self, result: Result) -> None:
        request, is_whole = self._request, result.state == "finished"
        if result.state != "killed" and self._receiver.late and not request.follow:
            raise RuntimeError(f"{self._receiver.late:,} row(s) have times too far apart to use.")
        if result.state != "killed" and not request.into:
            rows = self._receiver.final_rows()
            self._write(list(itertools.islice(rows, _BATCH)))  # the header, even with no rows
            while not self._trouble and (batch := list(itertools.islice(rows, _BATCH))):
                self._write(batch)
        if isinstance(self._trouble, BrokenPipeError):  # as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._out.fileno())
            return
        if self._trouble:
            raise self._trouble
        self._tell_of_late_rows()
        if request.errors and (bad := result.counts[ERRORS_WRITER].executed):
            _tell(f"{bad:,} bad row(s) were left out, and written to {request.errors}.")
        if self._wanted == 0:
            return
        if result.state == "killed":
            raise RuntimeError("The run was cut short, with rows still in flight.")
        if request.into and not result.counts[WRITER].executed:
            _tell(f"No rows were written to {request.into}.")
        if not is_whole and not request.follow:
            _tell("The query was stopped before the end of its input, so its result is not whole.")
            raise click.Abort

    def _write(self, rows: list[Row]) -> None:
        if self._trouble or self._wanted == 0:
            return
        if self._wanted:
            rows = rows[: self._wanted]
            self._wanted -= len(rows)
        text = self._format(rows)
        encoding = self._out.encoding or "utf-8"
        text = text.encode(encoding, "backslashreplace").decode(encoding)
        try:
            if self._live and self._request.is_live:
                self._live.console.out(text, end="")
            else:
                self._out.write(text)
                self._out.flush()
        except OSError as error:
            self._trouble = error

    @contextlib.contextmanager
    def _progress(self) -> Iterator[None]:
        if self._console is None:
            yield
            return
        self._live = Live(
            console=self._console,
            get_renderable=self._screen,
            refresh_per_second=4,
            transient=True,
            redirect_stderr=sys.stderr.isatty(),
            redirect_stdout=sys.stderr.isatty(),
        )
        try:
            with self._live:
                yield
        finally:
            self._live = None

    def _screen(self) -> Text:
        """Returns what stands at the bottom of the terminal: the table so far, and the progress."""
        assert self._console
        if self._handle is None:
            return Text("Starting", "dim")
        room = max(self._console.height - 5, 1)
        if self._glimpse[0] != (version := (self._receiver.changes, room)):
            rows, size = self._receiver.glimpse(room)
            text = AlignedRows(self._job.shape.listed, for_terminal=True)(rows) if rows else ""
            text += f"and {size - len(rows):,} more\n" * (size > len(rows))
            self._glimpse = version, text
        progress = f"{self._read:,} rows read" + ". Ctrl-C ends it." * self._request.follow
        return Text.assemble(self._glimpse[1], (progress, "dim"), no_wrap=True, overflow="ellipsis")

    @contextlib.contextmanager
    def _watching(self, handle: Handle) -> Iterator[None]:
        """Reports late rows as they come, and ends the run once its result has no reader."""
        over, has_no_reader = threading.Event(), _reader_check(self._out)

        def watch() -> None:
            told = -math.inf
            while not over.wait(0.1):
                if not self._request.into and has_no_reader():
                    self._trouble = self._trouble or BrokenPipeError()
                if self._trouble or self._wanted == 0:
                    return handle._request(Abort())
                if self._live:
                    steps = handle.status().steps.values()
                    self._read = sum(step.counts.emitted for step in steps if step.kind == "spout")
                if time.monotonic() - told >= LATE_INTERVAL and self._tell_of_late_rows():
                    told = time.monotonic()
            return None

        self._handle, thread = handle, threading.Thread(target=watch, daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def _tell_of_late_rows(self) -> bool:
        late = self._receiver.late
        if late == self._late_told or not self._request.follow:
            return False
        self._late_told = late
        _tell(
            f"{late:,} row(s) so far came too late, and were dropped. To wait longer for rows "
            f"that are out of order, give a --lag above {self._request.lag:g}s."
        )
        return True


def _reader_check(out: TextIO) -> Callable[[], bool]:
    """Returns a function that says whether a pipe's other end has been closed."""
    poll = select.poll()
    with contextlib.suppress(OSError):  # it may be no real file
        poll.register(out.fileno(), 0)
    return lambda: any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))


def _tell(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)
