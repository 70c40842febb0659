"""Formats a status as tables for the terminal."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from rainband.actors.status.bottleneck import duration, is_measured
from rainband.actors.status.result import Status
from rainband.actors.status.steps import Latency, StepStatus
from rainband.actors.status.tasks import TaskStatus
from rainband.actors.wire.assignment import Slot
from rainband.topology.core.metrics import Histogram

from . import views

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_COLOURS = {"running": "green", "finished": "green", "failed": "red", "killed": "red"}
_MOST_SQL = 160
_LEFT = ("name", "state", "step", "host", "node", "bottleneck")


def harmless(text: str) -> str:
    """Escapes control characters, so that users' text cannot control the terminal."""
    return _CONTROL.sub(lambda sign: ascii(sign[0])[1:-1], text)


def topologies(statuses: Sequence[Status]) -> RenderableType:
    rows = []
    for status in statuses:
        summary, found = views.summary(status), status.bottleneck
        rows.append(
            {
                "name": status.name,
                "state": status.state,
                "up": _span(status.seconds),
                "tasks": str(summary["task_count"]),
                "tuples/s": _amount(summary["rate"]),
                "restarts": str(summary["restarts"]),
                "bottleneck": f"{found.step} ({found.cause.replace('_', ' ')})" if found else "",
            }
        )
    return _table(rows) if rows else Text("The cluster has no topologies.")


def checkpoint(found: Mapping[str, Any]) -> RenderableType:
    """Formats what `rainband state` has found."""
    taken = datetime.fromtimestamp(found["taken"], UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
    title = f"{harmless(found['topology'])}, as of {taken}{', finished' * found['finished']}"
    has_queued = any(step["queued"] for step in found["steps"])
    rows = [
        {"step": step["step"], "tasks": str(step["tasks"]), "keys": f"{step['keys']:,}"}
        | {"size": f"{_amount(step['bytes'])}B"}
        | ({"queued tuples": f"{step['queued']:,}"} if has_queued else {})
        for step in found["steps"]
    ]
    return Group(Text(title, "bold"), _table(rows))


def report(status: Status, slots: Mapping[int, Slot] | None = None) -> RenderableType:
    """Formats a topology's status, with a row for each step and, given `slots`, for each task."""
    title = Text(harmless(status.name), "bold")
    title.append(f"  {status.state}", _COLOURS.get(status.state, "yellow"))
    title.append(f"  {_span(status.seconds)}, {status.mechanism}", "not bold")
    parts: list[RenderableType] = [title, _table(_step(status, s) for s in status.steps.values())]
    if slots is not None:
        parts += ["", _table(_task(task, slots.get(task.id)) for task in status.tasks.values())]
    return Group(*parts, *(Text(harmless(text), style) for text, style in _notes(status)))


def _step(status: Status, step: StepStatus) -> dict[str, str]:
    live = not status.is_over
    assert status._graph
    names, tails = step.names, status._graph.steps[step.name].tails
    taken = status.counts[names[0]].executed
    out = (status.counts[tails[-1]] if tails and step.kind != "spout" else step.counts).emitted
    lag = None if step.watermark is None or not live else status.at - step.watermark
    return {
        "step": " > ".join(names),
        "tasks": str(len(step.tasks))
        + (f" ({step.auto.least}-{step.auto.most})" if step.auto else ""),
        "in": "" if step.kind == "spout" else _amount(taken) if live else f"{taken:,}",
        "out": _amount(out) if live else f"{out:,}",
        "per s": _amount(step.rate_out if step.kind == "spout" else step.rate_in) * live,
        "busy": f"{step.busy:.0%}" * live,
        "blocked": f"{step.blocked:.0%}" * live,
        "p50/p99": _latency(step.execute) * live,
        "backlog": "" if not step.backlog or not live else _amount(step.backlog),
        "time lag": "" if lag is None else _span(lag),
        "errors": _amount(step.counts.errors) if step.counts.errors else "",
        "late": _amount(step.counts.late) if step.counts.late else "",
        "restarts": str(step.restarts or ""),
    }


def _task(task: TaskStatus, slot: Slot | None) -> dict[str, str]:
    return {
        "task": str(task.id),
        "step": task.component,
        "host": f"{slot.host}:{slot.port}" if slot else "",
        "node": slot.node[:8] if slot else "",
        "pid": str(task.pid or ""),
        "per s": _amount(sum(task._recent.taken.values()) or task._recent.emitted),
        "busy": f"{task._recent.busy:.0%}",
        "blocked": f"{task._recent.waiting:.0%}",
        "queue": f"{_amount(task.queued_bytes)}B",
        "memory": f"{_amount(task._measures.memory)}B",
        "keys": _amount(task.keys) if task.keys else "",
        "saved": f"{_amount(task.state_bytes)}B" if task.state_bytes else "",
        "restarts": str(task.restarts or ""),
    }


def _state(step: StepStatus) -> str:
    size = f"State of {step.name!r}: {step.keys:,} key(s), {_amount(step.state_bytes)}B saved"
    return f"{size}; keeps without bound: {step.unbounded}" if step.unbounded else size


def _brief(text: str) -> str:
    """Returns a part of a query on one line. `rainband graph` has all of it."""
    line = " ".join(text.split())
    return line if len(line) <= _MOST_SQL else f"{line[: _MOST_SQL - 1]}…"


def _notes(status: Status) -> Iterable[tuple[str, str]]:
    saved = status.checkpoints
    for step in status.steps.values():
        yield from ((f"{name}: {_brief(text)}", "dim") for name, text in step.sql.items())
    if not status.is_over:
        for step in status.steps.values():
            if step.complete:
                yield f"Complete latency of {step.name!r}: {_latency(step.complete)}", ""
        yield from ((_state(step), "") for step in status.steps.values() if step.stateful)
        if saved.age is not None:
            queued = f", with {saved.queued:,} queued tuples" if saved.queued else ""
            yield f"Last checkpoint: {saved.age:.0f} s ago, {_amount(saved.bytes)}B{queued}", ""
    if saved.error:
        yield f"Checkpoints are failing: {saved.error}", "red"
    for step in status.steps.values():
        for (name, labels), metric in sorted(step.metrics.items())[:10]:
            if isinstance(metric, Histogram):
                value = f"p50 {metric.quantile(0.5) or 0:.3g}, p99 {metric.quantile(0.99) or 0:.3g}"
            else:
                value = f"{metric.value:,.10g}"
            tags = "".join(f" {key}={text}" for key, text in labels)
            yield f"{step.name}: {name}{tags}: {value}", "dim"
    for name, problem in status.problems.items() if not status.is_over else ():
        yield f"{name!r}: {problem}", "yellow"
    for step in status.steps.values() if not status.is_over else ():
        if step.watermark_held and step.watermark_held.summary != step.problem:
            yield f"{step.name!r}: {step.watermark_held.summary}", "dim"
    for id, task in status.tasks.items():
        if task.last_death:
            yield f"{task.component!r} (task {id}) was last restarted: {task.last_death}", "yellow"
    for note in [note for note in status.errors if note.fate != "restart"][:3]:
        said = f"{note.error_type}: {note.message.partition(chr(10))[0][:200]}"
        ago = _span(max(status.at - note.at, 0))
        yield f"{ago} ago, {note.component!r} (task {note.task}, {note.fate}): {said}", "red"
    if status.coordinator_restarts:
        yield f"The coordinator has been restarted {status.coordinator_restarts} time(s).", "yellow"
    for decision in status.scaling.decisions[-3:]:
        yield f"{_span(max(status.at - decision.at, 0))} ago: {decision}", ""
    for name, why in status.scaling.held.items() if not status.is_over else ():
        yield f"{name!r} is not rescaled: {why}", "yellow"
    if status.scaling.waiting:
        yield status.scaling.waiting, "yellow"
    if status.bottleneck:
        yield str(status.bottleneck), "bold yellow"
    elif status.state == "running" and is_measured(status.tasks):
        yield "No bottleneck: it keeps up with its sources.", "green"


def _table(rows: Iterable[Mapping[str, str]]) -> Table:
    """Builds a table, leaving out columns that are empty in every row."""
    rows = list(rows)
    names = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name in names:
        left = name in _LEFT
        whole = name == "host"  # not wrapped, so that it can be copied
        table.add_column(name, justify="left" if left else "right", overflow="fold", no_wrap=whole)
    for row in rows:
        table.add_row(*(Text(harmless(row[name])) for name in names))
    return table


def _amount(number: float) -> str:
    for unit, size in ("G", 1e9), ("M", 1e6), ("k", 1e3):
        if number >= 0.9995 * size:
            return f"{number / size:{'.3g' if number < 999 * size else '.0f'}}{unit}"
    return f"{number:.3g}"


def _latency(latency: Latency | None) -> str:
    return f"{duration(latency.p50)} / {duration(latency.p99)}" if latency else ""


def _span(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))
