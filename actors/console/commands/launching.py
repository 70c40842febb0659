"""The commands that work on files: run, submit, graph and new."""

import contextlib
import time
from pathlib import Path

import click
from rich.live import Live

from rainband.actors.cluster.client import submit as submitting
from rainband.actors.cluster.client.handle import Handle
from rainband.actors.cluster.client.owned import signals
from rainband.actors.cluster.client.run import start
from rainband.actors.cluster.connection import session
from rainband.actors.collect import CollectSink
from rainband.topology.plan import describing

from ..render import drawing, tables, views
from ..web.fleet import Fleet
from . import loading, options, scaffold

LINGER = 2.0  # seconds for which the server outlasts the run, so that its clients can poll again

target = click.argument("target", metavar="FILE[:NAME]")
arguments = click.argument("arguments", nargs=-1, metavar="[-- ARGUMENTS]")
properties = click.option(
    "--filter", "properties", metavar="FILE", help="Properties, for ${name} in a Flux file."
)


@click.command()
@target
@arguments
@properties
@click.option("--ui", is_flag=True, help="Also serve the page.")
@options.server
@options.as_json
@options.address
def run(
    target: str,
    arguments: tuple[str, ...],
    properties: str | None,
    ui: bool,
    host: str,
    port: int,
    as_json: bool,
    address: str | None,
) -> None:
    """Run a topology to the end of its input.

    NAME is a Topology in FILE, or a function that returns one; by default, `topology`. FILE may
    also be Flux's YAML, or a streamparse topology. With no address, it starts a private Ray.
    Ctrl-C drains it.
    """
    topology = loading.load(target, arguments, properties)
    console = options.console(stderr=True)
    with contextlib.ExitStack() as stack:
        serve = stack.enter_context(options.page(host, port)) if ui else None
        with console.status("Starting") if console.is_terminal else contextlib.nullcontext():
            handle = stack.enter_context(start(topology, address=address))
        # Ray is shut down last: after the summary, and after the server, whose threads call it.
        stack.callback(session.acquire(None).release)
        closing = stack.enter_context(contextlib.ExitStack())
        received: list[int] = []
        if serve:
            visitor = Handle(handle.name, handle._coordinator, lambda: None)
            stack.enter_context(serve(Fleet(visitor)))
            stack.callback(lambda: _show_the_end(handle, visitor, received))
        with contextlib.ExitStack() as shown:
            if console.is_terminal:
                live = Live(
                    console=console,
                    get_renderable=lambda: tables.report(handle.status()),
                    refresh_per_second=2,
                    transient=True,
                    redirect_stdout=options.console().is_terminal,
                )
                shown.enter_context(live)
            # `wait` takes the signals during the run. A later one must not lose the summary.
            received = closing.enter_context(signals())
            result = handle.wait()
        if as_json:
            click.echo(views.dumps(views.whole(handle.status(), {})))
        else:
            console.print(tables.report(handle.status()))
    if result.state == "killed":
        raise RuntimeError("The run was cut short, with tuples still in flight.")


def _show_the_end(handle: Handle, visitor: Handle, received: list[int]) -> None:
    """Keeps the server up for a moment, unless a signal is `received`."""
    visitor._outcome = handle._outcome
    deadline = time.monotonic() + LINGER
    while not received and time.monotonic() < deadline:
        time.sleep(0.05)


@click.command()
@target
@arguments
@properties
@click.option("--replace", is_flag=True, help="Take over from the topology of the same name.")
@options.address
def submit(
    target: str,
    arguments: tuple[str, ...],
    properties: str | None,
    replace: bool,
    address: str | None,
) -> None:
    """Leave a topology running on a cluster."""
    topology = loading.load(target, arguments, properties)
    with submitting.submit(topology, address=address, replace=replace) as handle:
        slots = handle.assignment().values()
        nodes = len({slot.node for slot in slots})
        options.say(f"Submitted {handle.name!r}: {len(slots)} task(s) on {nodes} node(s).")


@click.command()
@click.argument("target", metavar="FILE[:NAME] | TOPOLOGY")
@click.option("--format", "form", type=click.Choice(["text", "dot", "mermaid"]), default="text")
@properties
@options.as_json
@options.address
def graph(
    target: str, form: str, properties: str | None, as_json: bool, address: str | None
) -> None:
    """Print the steps of a topology, from a file or from a cluster."""
    if options.is_file(target) or target.partition(":")[0].endswith((".py", *loading.FLUX)):
        found = CollectSink(()).compile(loading.load(target, (), properties)).graph
    else:
        with submitting.attach(target, address=address) as handle:
            running = handle.status()._graph
        if running is None:
            raise RuntimeError("The topology is no longer running.")
        found = running
    if as_json:
        steps, edges = drawing.shape(found)
        data = {
            "name": found.name,
            "steps": [
                {key: getattr(step, key) for key in ("name", "fused", "tasks", "unbounded")}
                for step in steps
            ],
            "edges": [
                {key: getattr(edge, key) for key in ("source", "stream", "target", "grouping")}
                for edge in edges
            ],
        }
        return click.echo(views.dumps(data, indent=2))
    draw = {"text": describing.describe, "dot": drawing.dot, "mermaid": drawing.mermaid}[form]
    return options.say(draw(found))


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def new(folder: Path) -> None:
    """Make a small project, with a test."""
    for path in scaffold.create(folder):
        options.say(str(path))
    options.say("In that folder, try `pytest` and `rainband run pipeline.py`.")
