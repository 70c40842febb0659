"""The commands that inspect and control running topologies."""

import ast
import contextlib
import itertools
import os
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from rainband.actors.cluster.client.handle import WATCH_RATE, Handle
from rainband.actors.cluster.client.owned import signals
from rainband.actors.cluster.client.submit import attach
from rainband.actors.cluster.connection import session
from rainband.actors.control import queries
from rainband.topology import TopologyError, TopologyFailed

from ..render import tables, views
from ..web.fleet import Fleet
from . import options
from .options import address, as_json, say, topology_name

MAX_READINGS = 256  # how many readings of a key are tried; each field may be a literal or text


@contextlib.contextmanager
def _fleet(address: str | None) -> Iterator[Fleet]:
    lease = session.acquire(address, otherwise="auto")
    try:
        yield Fleet()
    finally:
        session.revoke_after(lease)
        lease.release()


@click.command("list")
@as_json
@address
def list_(as_json: bool, address: str | None) -> None:
    """List the cluster's topologies."""
    with _fleet(address) as fleet:
        statuses = fleet.statuses(lambda why: click.echo(tables.harmless(why), err=True))
    options.show(as_json, list(map(views.summary, statuses)), lambda: tables.topologies(statuses))


@click.command()
@topology_name
@click.option("--tasks", is_flag=True, help="Add a row for each task, with its node and port.")
@as_json
@address
def status(name: str, tasks: bool, as_json: bool, address: str | None) -> None:
    """Show a topology's rates, errors and bottleneck."""
    with attach(name, address=address) as handle:
        found, slots = handle.status(), handle.assignment()
    options.show(
        as_json, views.whole(found, slots), lambda: tables.report(found, slots if tasks else None)
    )
    if found.failure and not as_json:
        say(found.failure)


@click.command()
@topology_name
@click.argument("stream")
@click.option("--limit", "-n", type=click.IntRange(0), help="Stop after so many tuples.")
@click.option("--rate", default=float(WATCH_RATE), help="At most so many a second from each task.")
@as_json
@address
def watch(
    name: str, stream: str, limit: int | None, rate: float, as_json: bool, address: str | None
) -> None:
    """Print a stream's live tuples.

    STREAM is STEP or STEP.STREAM. Tuples are dropped rather than slow the topology, and long values
    are cut short. A table's tuples are shown as upserts and deletes.
    """
    with (
        attach(name, address=address) as handle,
        handle._watch(stream, rate, previews=True) as live,
    ):
        for tup in itertools.islice(live, limit):
            if live.key is None:
                say(views.dumps(tup._asdict()) if as_json else " ".join(_pairs(tup._asdict())))
            else:
                change = views.change(tup, live.key)
                words = [change["op"], *_pairs(change["row"])]
                say(views.dumps(change) if as_json else " ".join(words))


@click.command()
@topology_name
@click.option("--step", help="Only this step's lines.")
@click.option("--follow", "-f", is_flag=True, help="Wait for more.")
@as_json
@address
def logs(name: str, step: str | None, follow: bool, as_json: bool, address: str | None) -> None:
    """Print what a topology's tasks have printed and logged."""
    with attach(name, address=address) as handle:
        graph, last = handle.status()._graph, 0
        host = graph.host(step) if graph and step else None
        if step and not host:
            raise TopologyError(f"{name!r} has no step {step!r}. See `rainband status`.")
        while True:
            over = not follow or handle.status().is_over
            for line in handle._lines(last):
                last, when = line.number, datetime.fromtimestamp(line.at)
                if host is None or line.component == host.name:
                    said = f"{when:%H:%M:%S} {line.component}[{line.task}] {line.text}"
                    say(views.dumps(line) if as_json else said)
            if over:
                return
            time.sleep(0.5)


@click.command(context_settings={"ignore_unknown_options": True})  # for a negative key
@topology_name
@click.argument("bolt")
@click.argument("key", nargs=-1)
@as_json
@address
def query(name: str, bolt: str, key: tuple[str, ...], as_json: bool, address: str | None) -> None:
    """Print a value of a bolt's state, or a row of a SQL query's table.

    A KEY such as 42 is tried as a number, and then as text. Give several for a key of several
    fields, and none for a table of one row.
    """
    sys.path.append(os.getcwd())  # for the value's classes
    readings = itertools.islice(itertools.product(*map(_readings, key)), MAX_READINGS)
    with attach(name, address=address) as handle:
        for parts in readings:
            if found := _look_up(handle, bolt, parts[0] if len(parts) == 1 else parts):
                return say(views.dumps(found[0], indent=2) if as_json else repr(found[0]))
    raise LookupError(f"{bolt!r} has no state for the key {' '.join(key)}.")


@click.command()
@topology_name
@address
def activate(name: str, address: str | None) -> None:
    """Resume the spouts."""
    with _running(name, address) as handle:
        handle.activate()
    say(f"{name!r} is active.")


@click.command()
@topology_name
@address
def deactivate(name: str, address: str | None) -> None:
    """Pause the spouts."""
    with _running(name, address) as handle:
        handle.deactivate()
    say(f"{name!r} is paused.")


@click.command()
@topology_name
@click.argument("counts", nargs=-1, required=True, metavar="STEP=TASKS...")
@address
def rebalance(name: str, counts: tuple[str, ...], address: str | None) -> None:
    """Change the task counts of some steps."""
    pairs = [count.rpartition("=") for count in counts]
    if not all(step and tasks.isdecimal() and len(tasks) < 10 for step, _, tasks in pairs):
        raise TopologyError(f"Give counts like count=4, not {' '.join(counts)}.")
    with attach(name, address=address) as handle:
        handle.rebalance({step: int(tasks) for step, _, tasks in pairs})
    say(f"{name!r} now runs with {', '.join(counts)}.")


@click.command()
@topology_name
@click.argument("path")
@address
def savepoint(name: str, path: str, address: str | None) -> None:
    """Copy a checkpoint to PATH, a new folder or URL.

    A folder is on the node that the topology was submitted from.
    """
    with attach(name, address=address) as handle:
        path = handle._savepoint(path)
    say(f"Saved. To start from it, give the Topology restore_from={path!r}.")


@click.command()
@topology_name
@click.option("--no-drain", is_flag=True, help="Do not wait for the tuples in flight.")
@address
def kill(name: str, no_drain: bool, address: str | None) -> None:
    """End a topology, and free its name."""
    with attach(name, address=address) as handle:
        had_failed = handle.status().state == "failed"
        try:
            state = handle.kill(drain=not no_drain).state
        except (TopologyFailed, TopologyError):
            if not had_failed:
                raise
            state = "failed"
    say(f"{name!r} is gone. Its last state was {state!r}.")


@click.command()
@options.server
@address
def ui(host: str, port: int, address: str | None) -> None:
    """Serve the page, the JSON API and /metrics."""
    with (
        options.page(host, port) as serve,
        _fleet(address) as fleet,
        signals() as received,
        serve(fleet),
    ):
        while not received:
            time.sleep(0.1)


def _pairs(row: dict[str, Any]) -> list[str]:
    return [f"{field}={value!r}" for field, value in row.items()]


def _running(name: str, address: str | None) -> Handle:
    handle = attach(name, address=address)
    if handle.status().is_over:
        with handle:
            raise RuntimeError(f"{name!r} is no longer running. Submit it again.")
    return handle


def _readings(word: str) -> list[Any]:
    try:
        literal = ast.literal_eval(word)
        hash(literal)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return [word, *_times(word)]
    return [literal, word, *_times(word)]


def _times(word: str) -> list[Any]:
    """Returns the times that a word may mean. In a query's table, every timestamp has a zone."""
    try:
        moment = datetime.fromisoformat(word)
    except ValueError:
        return []
    day = [moment.date()] if len(word) <= len("2025-03-14") else []
    return [*day, moment] + ([] if moment.tzinfo else [moment.replace(tzinfo=UTC)])


def _look_up(handle: Handle, bolt: str, key: Any) -> list[Any]:
    """Returns `[value]`, or `[]` if the key has none.

    If the value's class cannot be imported here, its `repr` stands in for it.
    """
    try:
        pickled = handle._ask(queries.lookup(bolt, key))
    except queries.ResultOfQuery:
        try:
            row = handle.query(bolt, key)
        except TypeError as error:  # the key has too few fields, or too many
            raise TopologyError(str(error)) from None
        return [] if row is None else [row._asdict()]
    if pickled is None:
        return []
    try:
        return [queries.decode(pickled, None)]
    except (ImportError, AttributeError):
        text = queries.decode(handle._ask(queries.lookup(bolt, key, as_text=True)), "")
        return [_Shown(text)]


class _Shown(str):
    __repr__ = str.__str__
