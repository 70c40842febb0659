"""Handles the logs, errors and metrics that a shell or hosted component reports to Storm."""

import logging
import re
from typing import Any

from ..components.base import Component

_LEVELS = {0: logging.DEBUG, 1: logging.DEBUG, 3: logging.WARNING, 4: logging.ERROR}


def log(component: Component, level: int | None, text: object) -> None:
    component.log.log(
        logging.INFO if level is None else _LEVELS.get(level, logging.INFO), "%s", text
    )


def error(component: Component, text: object) -> None:
    component.log.error("%s", text)
    component.metrics.counter("shell_errors").inc()


def metric(component: Component, name: str, value: Any) -> None:
    """Records a metric as a histogram.

    The protocol does not say what kind of metric it is, and a histogram gives both count and sum.
    """
    name, metrics = re.sub(r"\W", "_", name, flags=re.ASCII), component.metrics
    try:
        if isinstance(value, dict):
            for key, part in value.items():
                metrics.histogram(name, key=key).observe(part)
        else:
            metrics.histogram(name).observe(1 if value is None else value)
    except (TypeError, ValueError, OverflowError) as why:
        dropped = metrics.counter("shell_metrics_dropped")
        if not dropped.value:
            component.log.warning("The metric %r is dropped: %s", name, why)
        dropped.inc()
