"""Writes statuses in Prometheus's text format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.utils import floatToGoString

from rainband.actors.status.result import Status
from rainband.actors.status.steps import latency
from rainband.actors.status.tasks import TaskStatus
from rainband.topology.core.metrics import Counter, Histogram

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

Labels = Mapping[str, str]

_COUNTS = {
    "emitted": "Tuples emitted",
    "executed": "Tuples processed",
    "acked": "Tuples acked or, for a spout, complete",
    "failed": "Tuples or trees that failed",
    "replayed": "Tuples replayed",
    "errors": "Dead letters",
    "late": "Tuples that were below their watermark",
    "dropped_frames": "Stray, stale or forged frames",
}
_LATENCY_BOUNDS = [4.0**power for power in range(-10, 4)]  # a microsecond to a minute


class _Families:
    def __init__(self) -> None:
        self._by_name: dict[str, Family] = {}
        self._sample_names: dict[str, str] = {}

    def collect(self) -> Iterator[Family]:
        return iter(self._by_name.values())

    def gauge(self, name: str, help: str, labels: Labels, value: float | None) -> None:
        if value is not None:
            self._add(name, help, "gauge", [("", labels, value)])

    def counter(self, name: str, help: str, labels: Labels, value: float) -> None:
        self._add(name.removesuffix("_total"), help, "counter", [("_total", labels, value)])

    def histogram(
        self, name: str, help: str, labels: Labels, values: Histogram, bounds: Sequence[float]
    ) -> None:
        octaves = list(values._up_to_each_octave())
        counts = [(b, max((n for top, n in octaves if top <= b), default=0)) for b in bounds]
        samples = [
            ("_bucket", {**labels, "le": floatToGoString(bound)}, float(count))  # type: ignore[no-untyped-call]
            for bound, count in [*counts, (float("inf"), values.count)]
        ]
        samples += [("_count", {**labels}, values.count), ("_sum", {**labels}, values.sum)]
        self._add(name, help, "histogram", samples)

    def _add(
        self, name: str, help: str, kind: str, samples: Iterable[tuple[str, Labels, float]]
    ) -> None:
        name, samples = f"rainband_{name}", list(samples)
        # Skip a user's metric whose name clashes, or Prometheus would refuse the whole page.
        names = {name, *(name + suffix for suffix, _, _ in samples)}
        if any(self._sample_names.get(one, name + kind) != name + kind for one in names):
            return
        self._sample_names |= dict.fromkeys(names, name + kind)
        family = self._by_name.setdefault(name, Family(name, help, kind))
        for suffix, labels, value in samples:
            sound = {k: v.encode(errors="backslashreplace").decode() for k, v in labels.items()}
            family.add_sample(name + suffix, sound, value)


def render(statuses: Iterable[Status]) -> bytes:
    families = _Families()
    for status in statuses:
        _topology(families, status)
        bounds = _own_bounds(status)
        stateful = {step.name for step in status.steps.values() if step.stateful}
        for id, task in status.tasks.items():
            labels = {"topology": status.name, "component": task.component, "task": str(id)}
            _task(families, labels, task, status.at)
            if task.component in stateful:
                families.gauge("state_keys", "Keys in the task's state", labels, task.keys)
                families.gauge("state_bytes", "State, as last saved", labels, task.state_bytes)
            _own(families, labels, task, bounds)
    registry = CollectorRegistry()
    registry.register(families)
    return generate_latest(registry)


def _topology(out: _Families, status: Status) -> None:
    labels, saved = {"topology": status.name}, status.checkpoints
    out.gauge("state", "1 for the topology's state", labels | {"state": status.state}, 1)
    out.counter("checkpoints", "Checkpoints committed", labels, saved.completed)
    out.counter("checkpoint_failures", "Checkpoints that failed", labels, saved.failed)
    out.counter("coordinator_restarts", "Its deaths", labels, status.coordinator_restarts)
    out.counter("scaling_decisions", "Rescales that it made itself", labels, status.scaling.count)
    for decision in status.scaling.decisions[-1:]:
        why = labels | {"reason": str(decision)}
        out.gauge("last_scaling_timestamp_seconds", "When it last did so", why, decision.at)
    if saved.age is not None:
        out.gauge("checkpoint_age_seconds", "Since the last checkpoint", labels, saved.age)
        out.gauge("checkpoint_bytes", "Size of the last checkpoint", labels, saved.bytes)
        out.gauge("checkpoint_written_bytes", "What it added to the store", labels, saved.written)
        out.gauge("checkpoint_queued_tuples", "Tuples that it overtook", labels, saved.queued)
        out.gauge("checkpoint_seconds", "How long the last checkpoint took", labels, saved.seconds)
    if found := status.bottleneck:
        where = labels | {"component": found.step, "cause": found.cause}
        out.gauge("bottleneck", "1 for the step that holds the topology back", where, 1)
    for step in status.steps.values():
        where = labels | {"component": step.name}
        out.gauge("tasks", "Tasks of the step", where, len(step.tasks))
        if step.auto:
            is_held = any(name in status.scaling.held for name in (step.name, *step.fused))
            out.gauge(
                "scaling_held", "1 while Auto gives an overloaded step no more", where, is_held
            )
        for name, recent in ("execute", step.execute), ("complete", step.complete):
            for quantile, value in vars(recent).items() if recent else ():
                help = f"Recent {name} latency, {quantile}"
                out.gauge(f"{name}_{quantile}_seconds", help, where, value)
    for edge in status.edges:
        ends = labels | {"source": edge.source, "stream": edge.stream, "target": edge.target}
        out.counter("edge_tuples", "Tuples taken from an edge", ends, edge.tuples)
        out.gauge("edge_queued_bytes", "Waiting at an edge's target", ends, edge.queued_bytes)
        out.gauge("edge_blocked_ratio", "Recent share of time waiting for it", ends, edge.blocked)


def _task(out: _Families, labels: dict[str, str], task: TaskStatus, now: float) -> None:
    measures = task._measures
    for component, counts in {**task.fused, task.component: task.counts}.items():
        for name, help in _COUNTS.items():
            out.counter(name, help, labels | {"component": component}, getattr(counts, name))
    blocked = measures.held + sum(measures.blocked.values())
    out.counter("restarts", "Times that the task was replaced or relinked", labels, task.restarts)
    out.counter("busy_seconds", "Time spent on the task's own work", labels, measures.busy)
    out.counter("blocked_seconds", "Time spent waiting for later steps", labels, blocked)
    out.counter("cpu_seconds", "CPU time of the task's process", labels, measures.cpu)
    out.gauge("memory_bytes", "Resident memory of the task's process", labels, measures.memory)
    out.gauge("queued_bytes", "Input waiting to be processed", labels, task.queued_bytes)
    out.gauge("pending", "A spout's open trees, or tuples that a bolt holds", labels, task.pending)
    out.gauge("problem", "1 while it reports a problem", labels, bool(task.problem or task.overdue))
    out.gauge("backlog", "Records or bytes yet to be read", labels, measures.backlog)
    if measures.watermark is not None:
        lag = now - measures.watermark
        out.gauge("watermark_lag_seconds", "How far event time is behind the clock", labels, lag)
    for name, values in ("execute", measures.execute), ("complete", measures.complete):
        if latency([values]):
            help = f"{name.title()} latency, from samples"
            out.histogram(f"{name}_seconds", help, labels, values, _LATENCY_BOUNDS)


def _own_bounds(status: Status) -> dict[str, list[float]]:
    """Returns the bucket bounds of each user histogram, by name.

    All the series of a histogram must share their bounds, or their buckets could not be summed.
    """
    found: dict[str, set[float]] = {}
    for task in status.tasks.values():
        for (name, _), metric in task._measures.own.items():
            if isinstance(metric, Histogram):
                found.setdefault(name, set()).update(top for top, _ in metric._up_to_each_octave())
    return {name: sorted(bounds) for name, bounds in found.items()}


def _own(
    out: _Families, labels: dict[str, str], task: TaskStatus, bounds: Mapping[str, list[float]]
) -> None:
    for (name, own), metric in task._measures.own.items():
        described = f"user_{name}", "A component's own metric", dict(own) | labels
        if isinstance(metric, Histogram):
            out.histogram(*described, metric, bounds[name])
        else:
            (out.counter if isinstance(metric, Counter) else out.gauge)(*described, metric.value)
