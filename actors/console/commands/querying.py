"""The command that runs a SQL query over files."""

import re
import shlex
import sys
from collections.abc import Sequence
from typing import Any

import click

from rainband.actors.cluster.connection import session
from rainband.topology import TopologyError, TopologyFailed
from rainband.topology.core import checks, extras

from ..render.tables import harmless
from . import options

# The arguments of the file spouts, and of their event time, that --option sets.
_TEXTS = ("delimiter", "quote", "escape", "decimal", "totals", "encoding", "time_unit")
_LITERALS = ("header", "day_first", "strip", "idle_after", "advance_when_idle")
_SETTINGS = (*_TEXTS, *_LITERALS, "nulls")
_UNITS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_UNITS)})?")
# A spout's or a sink's advice is for a Python program. These put it in the command's terms.
_ADVICE = {
    r"There is no (header|JSON object|file) yet to take the fields from. Give fields=": (
        r"A table has no \1 yet to take its columns from"
    ),
    r"Correct it, add it to nulls=, or read it with a function": "Correct it, or add it to nulls=",
    rf"(?<![\w=-])(?<!--option )({'|'.join(_SETTINGS)})=": r"--option \1=",
    r"give the sink if_exists='replace' or 'append'": "give --if-exists replace or append",
    r",? or read it with a function|\. Read it with a function": "",
    r"\.? (Correct it, or make|Make) the field a \w+|\. Give the field the type None[^.]*": ".",
    r"\. For keys that vary, declare a type[^.]*": "",
    r"\. To carry on, subscribe to the spout's errors stream": "",
    r"Give fields=\.|Name the (ones|columns) to read (in|with) fields=": (
        "Name the columns in place of *"
    ),
    r"Correct fields=, or give": "Give",
    r" and fields=": " and a --type for each column",
    r"give the spout event_time=": "give --event-time",
    r"Give it a type with[^.]*typed\([^)]*\)": "Give it one with --type",
}
_FITTING = {"whole number": "float", "time of day": "timestamp", "holds no time": "timestamp"}
_MISFIT = re.compile(r"field (['\"])(.*?)\1(?::| holds no time)")


@click.command("sql")
@click.argument("query")
@click.option("--follow", "-f", is_flag=True, help="Wait for new rows and new files.")
@click.option("--into", metavar="PATH", help="Write a .csv, a .jsonl, or a Parquet folder.")
@click.option("--errors", metavar="PATH", help="Write bad rows there as JSON Lines, and go on.")
@click.option(
    "--if-exists",
    type=click.Choice(["refuse", "replace", "append"]),
    default="refuse",
    help="What --into and --errors do if PATH exists. By default it refuses.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json"]),
    help="By default, a table on a terminal and CSV in a pipe.",
)
@options.as_json
@click.option(
    "--type",
    "types",
    multiple=True,
    metavar="COLUMN=TYPE",
    help="Read a column as text, integer, float, decimal, boolean, date, timestamp or json.",
)
@click.option(
    "--event-time",
    "event_times",
    multiple=True,
    metavar="COLUMN",
    help="The column by which windows close, and free their state.",
)
@click.option("--lag", metavar="TIME", help="With --follow, how long to wait for a row, as 30s.")
@click.option(
    "--option",
    "-o",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    help="How to read the files, as day_first=True or nulls=NA,-.",
)
@click.option(
    "--address", metavar="ADDRESS", help="A cluster's HOST:PORT. By default, RAY_ADDRESS."
)
def sql(
    query: str,
    follow: bool,
    into: str | None,
    errors: str | None,
    if_exists: str,
    form: str | None,
    as_json: bool,
    types: tuple[str, ...],
    event_times: tuple[str, ...],
    lag: str | None,
    settings: tuple[str, ...],
    address: str | None,
) -> None:
    """Run a SQL query over CSV, JSON Lines or Parquet files.

    A path or a glob in quotes is a table:

    \b
      rainband sql "SELECT origin, count(*) FROM 'flights/*.csv' GROUP BY origin"

    With no address, it starts a private Ray. Ctrl-C drains it.
    """
    if into is not None and (form or as_json):
        raise click.UsageError("--into goes by its extension, so leave the format out.")
    if lag and not follow:
        raise click.UsageError("--lag needs --follow. Without that, no row is ever late.")
    waits, given = _seconds(lag or "0"), _settings(settings)
    form = "json" if as_json else form or ("table" if sys.stdout.isatty() else "csv")
    is_live = form == "table" and sys.stdout.isatty() and into is None
    for library in "datafusion", "pyarrow", "sqlglot":
        extras.require(library, "sql", "`rainband sql`")
    with session.head_start(address):
        from ..sql import planning, running  # these import Arrow, which is slow

        request = planning.Request(
            query,
            follow=follow,
            into=into,
            if_exists=if_exists,
            types=_types(types),
            event_times=event_times,
            lag=waits,
            settings=given,
            is_live=is_live,
            errors=errors,
        )
        try:
            job = planning.plan(request, lambda note: click.echo(harmless(note), err=True))
            console = options.console(stderr=not is_live)
            shows = is_live or (into is not None and sys.stderr.isatty())
            running.QueryRun(request, job, form, console if shows else None).run(address)
        except (TopologyError, TopologyFailed) as error:
            raise TopologyError(explained(error)) from error


def explained(error: TopologyError | TopologyFailed) -> str:
    """Returns an error's text, with the command's options in place of Python's arguments."""
    text = re.sub(r"^\w*Error: ", "", error.reason) if isinstance(error, TopologyFailed) else error
    said, mark, place = str(text).partition("\nLine ")
    for pattern, advice in _ADVICE.items():
        said = re.sub(pattern, advice, said)
    said = re.sub(r"(?<![./])\.\.(?![./])", ".", said) + "." * (said[-1:] not in ".?")
    if not isinstance(error, TopologyFailed):
        return said + mark + place
    if "holds no time" in said and said.endswith("not None."):
        return f"{said} The query goes by that time, so every row must have it."
    if misfit := _MISFIT.search(said):
        kind = next((kind for sign, kind in _FITTING.items() if sign in said), "text")
        cure = shlex.quote(f"{misfit[2]}={kind}")
        return f"{said} To read the column as another type, give one such as --type {cure}."
    if "it is not JSON" in said or " cell(s), and the table has " in said:
        return f"{said} To go on past bad rows, give --errors PATH."
    if "struct has no field" in said or " is no " in said or "first lines had no key" in said:
        said += " To read a key as text, whatever it holds, give --type COLUMN=json."
    is_query_s = error.tuple and (error.component or "").startswith("query")
    return f"{said}\nThe row: {error.tuple}" if is_query_s else said


def _pairs(option: str, given: Sequence[str]) -> list[tuple[str, str]]:
    pairs = [one.rpartition("=") if option == "--type" else one.partition("=") for one in given]
    if not all(name and sign for name, sign, _ in pairs):
        raise click.UsageError(f"{option} takes a name, = and a value.")
    return [(name, value) for name, _, value in pairs]


def _types(given: Sequence[str]) -> dict[str, Any]:
    from ..sql.inference import TYPES

    pairs = [(name, kind.lower()) for name, kind in _pairs("--type", given)]
    for kind in (kind for _, kind in pairs if kind not in TYPES):
        raise click.UsageError(f"There is no type {kind!r}. {checks.choices(kind, TYPES)}")
    return {name: TYPES[kind] for name, kind in pairs}


def _settings(given: Sequence[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, text in _pairs("--option", given):
        if name not in _SETTINGS:
            raise click.UsageError(
                f"There is no option {name!r}. {checks.choices(name, _SETTINGS)}"
            )
        if name == "nulls":
            found[name] = text.split(",")
        elif name == "idle_after":
            found[name] = _seconds(text)
        elif name in _TEXTS:
            found[name] = {"\\t": "\t", "\\\\": "\\", "None": None}.get(text, text)
        elif text.lower() in ("true", "false") or (name == "header" and text.isdecimal()):
            found[name] = int(text) if text.isdecimal() else text.lower() == "true"
        else:
            raise click.UsageError(f"{name} is True or False, not {text!r}.")
    return found


def _seconds(text: str) -> float:
    if not (found := _DURATION.fullmatch(text)):
        raise click.UsageError(f"Give a time like 30s, 5m, 2h or 1d, not {text!r}.")
    return float(found[1]) * _UNITS[found[2] or "s"]
