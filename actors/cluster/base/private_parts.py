"""Checks that the installed Ray has the private parts that Rainband uses, which may change."""

import importlib
import operator

TESTED = "2.61"

# By module. Any run needs the first, and a private Ray needs the second too.
FOR_ANY_RUN = {
    "ray.experimental.internal_kv": [
        f"_internal_kv_{verb}" for verb in ("put", "get", "list", "del")
    ],
    "ray._private.state": ["available_resources_per_node", "state.get_draining_nodes"],
}
FOR_PRIVATE_RAY = {
    "ray._private.node": ["Node.start_api_server"],
    "ray._private.parameter": ["RayParams"],
    "ray._private.ray_constants": ["ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"],
    "ray._raylet": ["AuthenticationTokenLoader.instance"],
}


def require(parts: dict[str, list[str]]) -> None:
    """Raises `RuntimeError`, and names a Ray that works, if any of the parts is missing."""
    for module, names in parts.items():
        for name in names:
            try:
                operator.attrgetter(name)(importlib.import_module(module))
            except (ImportError, AttributeError):
                raise _lacking(f"{module}.{name}") from None


def require_attribute(instance: object, name: str) -> None:
    """Does as `require`, for an attribute that only an instance has."""
    if not hasattr(instance, name):
        raise _lacking(f"{type(instance).__name__}.{name}")


def _lacking(part: str) -> RuntimeError:
    installed = importlib.import_module("ray").__version__
    return RuntimeError(
        f"Rainband cannot use Ray {installed}, which lacks {part}. Install "
        f"'ray[default]=={TESTED}.*' on every node, or a newer Rainband."
    )
