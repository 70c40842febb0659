"""Storm's configuration keys, as Rainband's settings."""

import math
from collections.abc import Mapping
from typing import Any

from ..core.errors import TopologyError

_NO_TIMEOUT = 365 * 24 * 3600.0


def settings(conf: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments of `Topology` that `conf` decides. Other keys decide nothing."""
    found: dict[str, Any] = {}
    if timeout := _number(conf, "topology.message.timeout.secs"):
        found["message_timeout"] = timeout
    if conf.get("topology.enable.message.timeouts") is False:
        found["message_timeout"] = _NO_TIMEOUT
    if pending := _number(conf, "topology.max.spout.pending"):
        found["max_pending"] = math.ceil(pending)
    if _number(conf, "topology.acker.executors") == 0:
        found["guarantee"] = "at_most_once"
    return found


def tick(conf: Mapping[str, Any]) -> float | None:
    """The seconds between a bolt's tick tuples, or None if it gets none."""
    return _number(conf, "topology.tick.tuple.freq.secs") or None


def _number(conf: Mapping[str, Any], key: str) -> float | None:
    if (value := conf.get(key)) is None:
        return None
    if type(value) not in (int, float) or not 0 <= value < math.inf:
        raise TopologyError(f"The setting {key} must be a number, 0 or more, not {value!r}.")
    number: float = value
    return number
