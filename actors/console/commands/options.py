"""What the commands share: their common options, their output and their errors."""

import contextlib
import functools
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click
from rich.console import Console, RenderableType

from rainband.topology import TopologyError

from ..render import views
from ..render.tables import harmless
from . import jobs, loading

Command = Callable[..., None]

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
topology_name = click.argument("name")


def address(command: Command) -> Command:
    """Adds `--address`. With a Jobs URL, the command runs on the cluster, as a job."""

    @functools.wraps(command)
    def here_or_there(**given: Any) -> None:
        where = given["address"] or os.environ.get("RAY_ADDRESS")
        is_local_file = command.__name__ == "graph" and is_file(given["target"])
        if not jobs.is_url(where) or is_local_file:
            return command(**given)
        assert where
        if command.__name__ == "ui" or given.get("ui"):
            raise TopologyError(
                "The page needs the cluster's own address. Run `rainband ui` on one of its nodes, "
                "and forward its port."
            )
        folder = None
        if command.__name__ in ("run", "submit"):
            path, name = loading.split(given["target"])
            folder = Path.cwd() if path.is_relative_to(Path.cwd()) else path.parent
            given["target"] = f"{path.relative_to(folder)}:{name}"
            if given["properties"]:
                properties = Path(given["properties"]).absolute()
                if not properties.is_relative_to(folder):
                    raise TopologyError(f"A job gets only {folder}. Put the --filter file in it.")
                given["properties"] = str(properties.relative_to(folder))
        sys.exit(jobs.run(where, _arguments(given | {"address": None}), folder))

    help = "The cluster's HOST:PORT, or its Jobs URL. By default, RAY_ADDRESS."
    return click.option("--address", metavar="ADDRESS", help=help)(here_or_there)


def server(command: Command) -> Command:
    port = click.option("--port", default=8600, show_default=True, help="The page's port.")
    help = "Where the page listens. Beyond loopback it needs a token, from RAINBAND_UI_TOKEN."
    return click.option("--host", default="127.0.0.1", show_default=True, help=help)(port(command))


@contextlib.contextmanager
def page(host: str, port: int) -> Iterator[Callable[[Any], Any]]:
    """Binds the port at once, and yields a context manager that serves a `Fleet` on it."""
    from ..web.guard import is_loopback
    from ..web.server import listen, serving

    with listen(host, port) as listener:
        token, link = os.environ.get("RAINBAND_UI_TOKEN") or None, ""
        if token is None and not is_loopback(listener.getsockname()[0]):
            token = secrets.token_urlsafe(24)
            link = f"#token={token}"
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/{link}"

        @contextlib.contextmanager
        def serve(fleet: Any) -> Iterator[None]:
            with serving(fleet, listener, token):
                click.echo(f"The page is at {url}", err=True)
                yield

        yield serve


def show(as_json: bool, data: Any, table: Callable[[], RenderableType]) -> None:
    if as_json:
        click.echo(views.dumps(data, indent=2))
    else:
        console().print(table())


def say(text: str) -> None:
    click.echo(harmless(text))


def console(*, stderr: bool = False) -> Console:
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if terminal else shutil.get_terminal_size((200, 0)).columns
    return Console(stderr=stderr, width=width, highlight=False, markup=False, emoji=False)


def is_file(target: str) -> bool:
    return Path(target).is_file() or Path(target.rpartition(":")[0]).is_file()


def _arguments(given: dict[str, Any]) -> list[str]:
    """Rebuilds the command line that would give the current command these values."""
    command = click.get_current_context().command
    options, arguments = [], []
    for parameter in command.params:
        value = given[parameter.name or ""]
        if isinstance(parameter, click.Argument):
            arguments += list(value) if isinstance(value, tuple) else [value]
        elif value is True:
            options.append(parameter.opts[0])
        elif value is not None and value is not False:
            options.append(f"{parameter.opts[0]}={value}")
    return [command.name or "", *options, "--", *arguments]
