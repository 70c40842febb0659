"""The command that shows what a checkpoint holds."""

import os
import sys
from typing import Any

import click

from rainband.actors.store import queues
from rainband.actors.store.manifest import SavedStep, StoreError
from rainband.actors.store.reading import SavedCheckpoint
from rainband.topology import TopologyError
from rainband.topology.core import checks

from ..render import tables
from ..render.saved_values import as_json_line
from . import options
from .options import as_json


@click.command()
@click.argument("location")
@click.argument("step", required=False)
@click.option(
    "--storage-option",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="One of the storage_options for a URL.",
)
@as_json
def state(location: str, step: str | None, settings: tuple[str, ...], as_json: bool) -> None:
    """List the steps of a checkpoint or a savepoint, with their keys and sizes.

    With a STEP, print its keys and values as JSON Lines. Nothing needs to be running.
    """
    if not all("=" in setting for setting in settings):
        raise click.UsageError("--storage-option takes NAME=VALUE.")
    storage_options = dict(setting.split("=", 1) for setting in settings)
    try:
        saved = SavedCheckpoint(checks.location("LOCATION", location), storage_options)
        return _list_steps(saved, as_json) if step is None else _print_items(saved, step)
    except StoreError as error:
        failure = TopologyError(str(error))
        if "is missing" in str(error):
            failure.add_note("A running topology deletes its old files. Read a savepoint instead.")
        raise failure from None


def _list_steps(saved: SavedCheckpoint, as_json: bool) -> None:
    manifest = saved.manifest
    steps = [
        {
            "step": name,
            "tasks": step.tasks,
            "keys": saved.count_keys(step),
            "bytes": sum({part.file: part.size for part in step.parts}.values()),
            "queued": queues.queued_in(step),
        }
        for name, step in _users_steps(saved).items()
    ]
    found: dict[str, Any] = {"topology": manifest.topology, "taken": manifest.checkpoint / 1000}
    found |= {"finished": manifest.complete, "steps": steps}
    options.show(as_json, found, lambda: tables.checkpoint(found))


def _print_items(saved: SavedCheckpoint, name: str) -> None:
    steps = _users_steps(saved)
    if name not in steps:
        raise TopologyError(f"The checkpoint has no step {name!r}. {checks.choices(name, steps)}")
    if not any(part.kind == "state" for part in steps[name].parts):
        click.echo(f"{name!r} has no state in this checkpoint.", err=True)
    try:
        for key, value in saved.items(steps[name]):
            sys.stdout.write(as_json_line(key, value))
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _users_steps(saved: SavedCheckpoint) -> dict[str, SavedStep]:
    return {name: step for name, step in saved.manifest.steps.items() if not name.startswith("__")}
