"""Shares a process's one connection to Ray among its runs, and closes it after the last."""

import atexit
import contextlib
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from unittest import mock

from ..base import importing, private_parts
from .private_ray import PrivateRay

_lock = threading.RLock()
_leases: list["Lease"] = []
_cleanup = contextlib.ExitStack()  # stays empty if the user called ray.init
_address: str | None = None
_early: list[PrivateRay] = []  # started by `head_start`, and not yet connected to
_ADVICE = "Start a cluster with `ray start --head`, or give the address of one."


class Lease:
    """One user's claim on the connection.

    `on_revoke` is called when the connection must close. It must stop using the connection, and
    release the lease.
    """

    def __init__(self) -> None:
        self.on_revoke: Callable[[], None] = self.release
        _leases.append(self)

    def release(self) -> None:
        with _lock:
            if self in _leases:
                _leases.remove(self)
                if not _leases:
                    _cleanup.close()


def acquire(address: str | None, otherwise: str = "local") -> Lease:
    """Returns a lease on the Ray that is initialised, or else connects to one first.

    The address is `address`, RAY_ADDRESS or `otherwise`, in that order. "local" starts a new
    private Ray.
    """
    with _lock:
        if not is_connected():
            address = address or os.environ.get("RAY_ADDRESS") or otherwise
            if address == "local" != otherwise:
                raise ValueError(f"A private Ray would end with this program. {_ADVICE}")
            if address == "local":
                return start_private([{}])[0]
            private_parts.require(private_parts.FOR_ANY_RUN)
            _join(address, quiet=otherwise != "local")
        elif address in (None, "auto", _address, _ray().get_runtime_context().gcs_address):
            private_parts.require(private_parts.FOR_ANY_RUN)
        else:
            raise ValueError(
                f"This process is connected to another Ray, so it cannot use {address!r}. Leave "
                "address= out, or call ray.shutdown() first."
            )
        return Lease()


@contextlib.contextmanager
def head_start(address: str | None) -> Iterator[None]:
    """Has the private Ray that `acquire` would start begin now, while the caller gets ready."""
    if not is_connected() and (address or os.environ.get("RAY_ADDRESS") or "local") == "local":
        _early.append(PrivateRay([{}]))
    try:
        yield
    finally:
        while _early:
            _early.pop().cancel()


def start_private(nodes: list[dict[str, Any]]) -> tuple[Lease, PrivateRay]:
    with _lock, contextlib.ExitStack() as stack:
        if is_connected():
            raise RuntimeError(
                "This process is already connected to a Ray, and can have only one. Leave the "
                "other LocalCluster, end the running topologies, or call ray.shutdown() first."
            )
        private = stack.enter_context(
            _early.pop() if _early and nodes == [{}] else PrivateRay(nodes)
        )
        ray = _ray()  # imported while the nodes start
        private_parts.require(private_parts.FOR_ANY_RUN | private_parts.FOR_PRIVATE_RAY)
        stack.enter_context(private.driver_settings())
        stack.enter_context(_connection(ray, private.address(), logging_level=logging.ERROR))
        _cleanup.push(stack.pop_all())
        return Lease(), private


def revoke_after(lease: Lease | None) -> None:
    """Revokes every lease that was taken after `lease`, or all of them if it is None."""
    for later in reversed(_leases[_leases.index(lease) + 1 if lease else 0 :]):
        later.on_revoke()


def is_connected() -> bool:
    return "ray" in sys.modules and bool(_ray().is_initialized())


def job_client(url: str) -> Any:
    from ray.job_submission import JobSubmissionClient

    # Ray gives these variables priority over the argument, so set them too.
    with mock.patch.dict(os.environ, {"RAY_ADDRESS": url, "RAY_API_SERVER_ADDRESS": url}):
        try:
            return JobSubmissionClient(url)
        except ConnectionError as error:
            _raise_if_refused(error)
            raise ConnectionError(f"No Jobs API answers at {url}. Check the address.") from None


def _join(address: str, *, quiet: bool) -> None:
    """Connects to a cluster. `quiet` hides workers' output, for a caller that runs no topology."""
    if "://" in address:
        raise ValueError(
            f"{address!r} is not a cluster's own address. Run the driver on one of its nodes, for "
            "example by `ray job submit`, and give host:port or 'auto'."
        )
    if address != "auto":
        _require_reachable(address)
    try:
        options = {"logging_level": logging.ERROR, "log_to_driver": not quiet}
        _cleanup.enter_context(_connection(_ray(), address, **options))
    except ConnectionError as error:
        _raise_if_refused(error)
        if address != "auto":
            raise
        raise ConnectionError(f"No Ray cluster runs on this machine. {_ADVICE}") from error


def _raise_if_refused(error: ConnectionError) -> None:
    if isinstance(error, _ray().exceptions.AuthenticationError):
        raise ConnectionError(
            "Ray needs the cluster's token. Copy ~/.ray/auth_token from its head, or set "
            "RAY_AUTH_TOKEN."
        ) from error


def _require_reachable(address: str) -> None:
    """Raises if nothing listens at `address`. Ray itself would retry for minutes."""
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{address!r} is no address. Give the head's host:port, or 'auto'.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise ConnectionError(f"No Ray answers at {address} ({error}). {_ADVICE}") from None


@contextlib.contextmanager
def _connection(ray: Any, address: str, **options: Any) -> Iterator[None]:
    global _address
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address, job_config=_job_config(ray), **options)
        if threading.current_thread() is threading.main_thread() and on_terminate is not None:
            signal.signal(signal.SIGTERM, on_terminate)  # ray.init has replaced the handler
        _address = address
        # Exit hooks run in reverse order, so this one runs before Ray's.
        atexit.register(revoke_after, None)
        yield
    finally:
        _address = None
        atexit.unregister(revoke_after)
        ray.shutdown()


def _job_config(ray: Any) -> Any:
    """Keeps a folder off the workers' `sys.path` if it would hide a module that the driver uses.

    Ray puts the script's folder and the working directory first there. A worker imports Rainband
    and its libraries before a task can correct that.
    """

    class Folders(list[str]):
        def extend(self, folders: Iterable[str]) -> None:
            super().extend(folder for folder in folders if not importing.hides_a_module(folder))

    config = ray.job_config.JobConfig()
    private_parts.require_attribute(config, "_py_driver_sys_path")
    config._py_driver_sys_path = Folders()
    return config


def _ray() -> Any:
    import ray

    return ray
