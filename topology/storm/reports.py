"""Handles the logs, errors and metrics that a shell or hosted component reports to Storm."""

import logging
import re
from typing import Any

from ..components.base import Component

_LEVELS = {0: logging.DEBUG, 1: logging.DEBUG, 3: logging.WARNING, 4: logging.ERROR}


def printable(text: object) -> str:
    """Spells out half a surrogate pair, which no log file or terminal can take."""
    return str(text).encode(errors="backslashreplace").decode()


def log(component: Component, level: int | None, text: object) -> None:
    level = logging.INFO if level is None else _LEVELS.get(level, logging.INFO)
    component.log.log(level, "%s", printable(text))


def error(component: Component, text: object) -> None:
    component.log.error("%s", printable(text))
    component.metrics.counter("shell_errors").inc()


def metric(component: Component, name: str, value: Any) -> None:
    """Records a metric as a histogram.

    The protocol does not say what kind of metric it is, and a histogram gives both count and sum.
    """
    name, metrics = re.sub(r"\W", "_", name, flags=re.ASCII), component.metrics
    try:
        if isinstance(value, dict):
            for key, part in value.items():
                metrics.histogram(name, key=printable(key)).observe(part)
        else:
            metrics.histogram(name).observe(1 if value is None else value)
    except (TypeError, ValueError, OverflowError) as why:
        dropped = metrics.counter("shell_metrics_dropped")
        if not dropped.value:
            component.log.warning("The metric %r is dropped: %s", name, why)
        dropped.inc()
