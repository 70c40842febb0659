"""Translates Storm's configuration keys to Rainband's settings."""

import math
from collections.abc import Mapping
from typing import Any

from ..core.errors import TopologyError

TICK_KEY = "topology.tick.tuple.freq.secs"

_NO_TIMEOUT = 365 * 24 * 3600.0


def settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the arguments of `Topology` that `config` sets. Unknown keys are ignored."""
    found: dict[str, Any] = {}
    if timeout := _number(config, "topology.message.timeout.secs"):
        found["message_timeout"] = timeout
    if config.get("topology.enable.message.timeouts") is False:
        found["message_timeout"] = _NO_TIMEOUT
    if pending := _number(config, "topology.max.spout.pending"):
        found["max_pending"] = math.ceil(pending)
    if _number(config, "topology.acker.executors") == 0:
        found["guarantee"] = "at_most_once"
    return found


def tick(config: Mapping[str, Any]) -> float | None:
    """Returns the seconds between a bolt's tick tuples, or None if it gets none."""
    return _number(config, TICK_KEY) or None


def _number(config: Mapping[str, Any], key: str) -> float | None:
    if (value := config.get(key)) is None:
        return None
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        raise TopologyError(f"The setting {key} must be a number, 0 or more, not {value!r}.")
    number: float = value
    return number
