"""The `rainband` command."""

import os
import sys

import click

from .commands import inspecting, jobs, launching, operating, querying
from .render.tables import harmless


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rainband")
def rainband() -> None:
    """Stream processing on Ray."""


for module in (launching, operating, inspecting, querying):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            rainband.add_command(command)


def main() -> None:
    jobs.announce()
    try:
        sys.exit(rainband.main(prog_name="rainband", standalone_mode=False))
    except click.Abort:
        sys.exit(130)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "rainband"
        _fail(f"{error.format_message()} See `{command} --help`.", 2)
    except Exception as error:
        if os.environ.get("RAINBAND_DEBUG"):
            raise
        known = isinstance(error, (ValueError, RuntimeError, OSError)) or type(error) is LookupError
        said = str(error) if known else f"{type(error).__name__}: {error}"
        _fail("\n".join([said, *getattr(error, "__notes__", ())]), 1)


def _fail(message: str, code: int) -> None:
    click.echo(f"Error: {harmless(message)}", err=True)
    sys.exit(code)
