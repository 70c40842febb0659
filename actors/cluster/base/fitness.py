"""Explains why an actor died, and checks whether its node can run Rainband's tasks at all."""

import functools
import importlib.metadata
from collections.abc import Iterable, Mapping
from typing import Any

import ray
from ray.exceptions import RayError

from rainband.topology.core import pickling

PATIENCE = 60.0


@functools.cache
def version() -> str:
    return importlib.metadata.version("rainband")


def require_version(wanted: str) -> None:
    if version() != wanted:
        raise RuntimeError(f"this node has Rainband {version()}, not {wanted}")


def on_node(node: str) -> dict[str, Any]:
    return {"label_selector": {"ray.io/node-id": node}}


def why_unfit(node: str) -> str | None:
    """Checks the node's Rainband. Returns a message if it is missing or another version.

    This is called when an actor on that node has died before its first report.
    """

    # Nested, so that it is pickled by value and runs on a node without Rainband.
    def installed() -> tuple[str, str]:
        import importlib.metadata
        import sys

        try:
            importlib.import_module("rainband.actors")
            return sys.executable, "Rainband " + importlib.metadata.version("rainband")
        except Exception as error:
            return sys.executable, f"no Rainband that works ({type(error).__name__}: {error})"

    hosts = {n["NodeID"]: n["NodeManagerAddress"] for n in ray.nodes() if n["Alive"]}
    try:
        python, found = _call(installed, node) if node in hosts else ("", "")
    except (RayError, TimeoutError):
        return None
    if found in ("", f"Rainband {version()}"):
        return None
    return (
        f"The node {hosts[node]} has {found}, and the driver has Rainband {version()}. Install "
        f"that version there, into the Python that runs Ray ({python})."
    )


def why_unloadable(code: Mapping[str, Iterable[bytes | None]], driver: Any) -> str | None:
    """Unpickles each component in a process of its own, as a task would."""

    def load() -> str | None:
        driver.code.adopt()
        for name, pickled in code.items():
            try:
                for part in filter(None, pickled):
                    pickling.loads(part)
            except Exception as error:
                return f"{name!r} cannot be loaded on the cluster: {type(error).__name__}: {error}."
        return None

    try:
        found: str | None = _call(load, driver.node)
    except RayError as error:
        return f"Its code cannot be loaded on the cluster ({cause(error)})."
    except TimeoutError:
        return f"Its code did not load on the cluster within {PATIENCE:g} s."
    return found


def cause(error: RayError) -> str:
    """Says why an actor died. Only the last line of Ray's error gives the reason."""
    if "running low on memory" in str(error):
        return "Ray killed it, since its node was running out of memory"
    reason = str(error).strip().splitlines()[-1].split(" Some common causes")[0]
    return f"Ray: {reason[:400].rstrip('.')}"


def _call(function: Any, node: str) -> Any:
    remote: Any = ray.remote
    task = remote(num_cpus=0, max_calls=1, max_retries=0, **on_node(node))(function)
    return task.remote().future().result(PATIENCE)  # ray.get warns inside an async actor
