"""Converts a status to JSON, for the API and for `--json`."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from rainband.actors.status.bottleneck import is_measured
from rainband.actors.status.result import Status
from rainband.actors.status.steps import StepStatus, latency, rate_out
from rainband.actors.status.tasks import TaskStatus
from rainband.actors.wire.assignment import Slot
from rainband.topology.core.metrics import Histogram, Metric, Series
from rainband.topology.core.tuples import Tuple


def summary(status: Status) -> dict[str, Any]:
    return {
        "name": status.name,
        "state": status.state,
        "mechanism": status.mechanism,
        "seconds": status.seconds,
        "task_count": len(status.tasks),
        "rate": sum(step.rate_out for step in status.steps.values() if step.kind == "spout"),
        "restarts": sum(task.restarts for task in status.tasks.values()),
        "bottleneck": plain(status.bottleneck),
    }


def whole(status: Status, slots: Mapping[int, Slot]) -> dict[str, Any]:
    return summary(status) | {
        "at": status.at,
        "measured": is_measured(status.tasks),
        "failure": status.failure,
        "steps": [_step(step) for step in status.steps.values()],
        "edges": plain(status.edges),
        "tasks": [_task(status, task, slots.get(task.id)) for task in status.tasks.values()],
        "checkpoints": plain(status.checkpoints),
        "scaling": plain(status.scaling),
        "coordinator_restarts": status.coordinator_restarts,
        "errors": plain(status.errors[:20]),
    }


def change(tup: Tuple, key: tuple[str, ...]) -> dict[str, Any]:
    """Describes a table's tuple. The row is apart from `op`, which may be a field's name too."""
    if tup._deleted:
        return {"op": "delete", "row": {name: tup[name] for name in key}}
    return {"op": "upsert", "row": tup._asdict()}


def plain(value: Any) -> Any:
    """Converts dataclasses to dicts, and NaN and the infinities to None, recursively."""
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def dumps(value: Any, indent: int | None = None) -> str:
    return json.dumps(plain(value), indent=indent, default=_other)


def _other(value: Any) -> Any:
    """Encodes a value that `json` cannot: as a sink would, or else as its `repr`."""
    from rainband.topology.connectors.common.json_values import to_json  # slow to import

    try:
        return json.loads(to_json(value))
    except (TypeError, ValueError):
        return repr(value)


def _step(step: StepStatus) -> dict[str, Any]:
    described = {f.name: plain(getattr(step, f.name)) for f in fields(step) if f.name != "metrics"}
    return described | {"metrics": [_metric(*pair) for pair in sorted(step.metrics.items())]}


def _metric(series: Series, metric: Metric) -> dict[str, Any]:
    named = {"name": series[0], "labels": dict(series[1]), "kind": type(metric).__name__.lower()}
    if isinstance(metric, Histogram):
        quantiles = {"p50": metric.quantile(0.5), "p99": metric.quantile(0.99)}
        return named | {"count": metric.count, "sum": metric.sum, **quantiles}
    return named | {"value": metric.value}


def _task(status: Status, task: TaskStatus, slot: Slot | None) -> dict[str, Any]:
    recent, measures = task._recent, task._measures
    step = status._graph and status._graph.steps.get(task.component)
    return {
        "id": task.id,
        "component": task.component,
        "node": slot and slot.node,
        "host": slot and slot.host,
        "port": slot and slot.port,
        "pid": task.pid,
        "counts": plain(task.counts),
        "rate_in": sum(recent.taken.values()),
        "rate_out": rate_out(step, recent) if step else recent.emitted,
        "busy": recent.busy,
        "blocked": recent.waiting,
        "execute": plain(latency([recent.execute])),
        "complete": plain(latency([recent.complete])),
        "cpu": recent.cpu,
        "memory": measures.memory,
        "keys": task.keys,
        "state_bytes": task.state_bytes,
        "pending": task.pending,
        "queued_bytes": task.queued_bytes,
        "watermark": measures.watermark,
        "backlog": measures.backlog,
        "restarts": task.restarts,
        "last_death": task.last_death,
        "problem": task.problem or task.overdue,
        "call": plain(task.call),
        "silent_for": task.silent_for,
    }
