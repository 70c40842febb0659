"""Keeps how the latest runs ended in Ray's key-value store, where it outlives their coordinators.

A coordinator is killed as soon as its driver, or whoever stopped it, has the outcome. Every other
handle reads the outcome here.
"""

import contextlib
import logging
import time
from typing import Any

import ray
from ray.exceptions import RayError
from ray.experimental import internal_kv as store

from rainband.topology.core import pickling

from .directory import NAMESPACE

MAX_ENDINGS = 16

_log = logging.getLogger("rainband")


def run_id(coordinator: Any) -> str:
    """Returns the id of a coordinator's actor, which no other run on the cluster shares."""
    return str(coordinator._actor_id.hex())


def keep(run: str, ending: object) -> None:
    """Stores a run's ending, and deletes the oldest. Never raises, since the run must still end."""
    try:
        key = f"ending/{time.time_ns():020}/{run}"
        store._internal_kv_put(key, ray.cloudpickle.dumps(ending), namespace=NAMESPACE)
        for old in _keys()[:-MAX_ENDINGS]:
            store._internal_kv_del(old, namespace=NAMESPACE)
    except Exception as error:
        _log.warning("Other handles will not learn how the run ended: %r", error)


def find(run: str) -> Any:
    """Returns a run's ending, or None if it left none or the cluster does not answer."""
    with contextlib.suppress(RayError):
        for key in _keys(run):
            if pickled := store._internal_kv_get(key, namespace=NAMESPACE):
                return pickling.loads(pickled)
    return None


def discard(run: str) -> None:
    for key in _keys(run):
        store._internal_kv_del(key, namespace=NAMESPACE)


def _keys(run: str = "") -> list[bytes]:
    """Returns the keys of one run or of all, oldest first."""
    keys = store._internal_kv_list("ending/", namespace=NAMESPACE)
    return sorted(key for key in keys if key.endswith(run.encode()))
