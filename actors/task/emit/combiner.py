"""Runs the first half of an aggregate after a task's own component, which then `combines`."""

from typing import Any

from rainband.topology.components.base import attach
from rainband.topology.components.context import Task
from rainband.topology.components.pipeline import Pipeline
from rainband.topology.core.graph import PARTIALS, PARTIALS_LATE
from rainband.topology.core.metrics import Metrics
from rainband.topology.core.times import NO_TIME

from .collector import OutputCollector


def open_combiner(
    pipeline: Pipeline, collector: OutputCollector, task: Task, metrics: Metrics
) -> None:
    """Has the component's default stream feed the pipeline."""
    partials: Any = PartialsCollector(collector)
    attach(pipeline.bolt, task, partials, metrics)
    pipeline.bolt.open()
    first = pipeline.connect(pipeline.bolt.make_tuple_handler())
    collector.fuse(first, copies=bool(pipeline.stages))


class PartialsCollector:
    def __init__(self, collector: OutputCollector) -> None:
        self._collector = collector

    def emit(self, values: Any, stream: str | None = None) -> None:
        """Takes a partial result, or on the other stream a late tuple."""
        if stream is None:
            self._collector.send_partial(values, PARTIALS, NO_TIME, 0)
        else:
            lateness = values._lateness or 1
            self._collector.send_partial(values, PARTIALS_LATE, values._micros, lateness)
