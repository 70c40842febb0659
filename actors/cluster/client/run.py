"""`run` and `start`. Ray is imported only when one is called."""

import warnings
from collections.abc import Iterable

from rainband.actors.collect import CollectSink
from rainband.actors.status.result import Result
from rainband.actors.wire import codec
from rainband.topology import Stream, Topology, TopologyError
from rainband.topology.core.graph import Program
from rainband.topology.core.times import Duration, seconds

from ..connection import session
from .handle import Handle
from .owned import OwnedHandle


def run(
    topology: Topology,
    *,
    collect: Iterable[Stream] = (),
    address: str | None = None,
    timeout: Duration | None = None,
) -> Result:
    """Runs a topology to the end of its input.

    It uses the Ray that is initialised, or that `address` or RAY_ADDRESS names; otherwise it
    starts a private local one. Ctrl-C or SIGTERM drains and returns, and a second one aborts the
    drain. After `timeout`, the run is killed and `TimeoutError` is raised.
    """
    with _launch(topology, collect, address, timeout) as handle:
        return handle.wait()


def start(
    topology: Topology,
    *,
    collect: Iterable[Stream] = (),
    address: str | None = None,
    timeout: Duration | None = None,
) -> Handle:
    """Like `run`, but returns as soon as every task is open. The topology ends with the driver."""
    handle = _launch(topology, collect, address, timeout)
    try:
        handle._started.wait()
        if not handle._assignment:
            handle.wait()  # it never started, and this says why
    except BaseException:
        handle._abort()
        raise
    return handle


def _launch(
    topology: Topology, collect: Iterable[Stream], address: str | None, timeout: Duration | None
) -> OwnedHandle:
    limit = None if timeout is None else seconds("timeout", timeout)
    sink = CollectSink(collect)
    program = sink.compile(topology)
    check_surroundings(program)
    lease = session.acquire(address)
    try:
        from ..coordinator.actor import new_coordinator

        coordinator = new_coordinator(program, None, with_sources=not session.is_private())
        handle = OwnedHandle(topology.name, coordinator, sink, limit, lease.release)
    except BaseException:
        lease.release()
        raise
    lease.on_revoke = handle._abort
    return handle


def check_surroundings(program: Program) -> None:
    if "/runtime_resources/working_dir_files/" in (program.storage.location or ""):
        raise TopologyError(
            "checkpoints= is in a Ray job's working directory, which the next job will not have. "
            "Give an absolute path on this node, or a URL."
        )
    if codec.__file__.endswith(".py"):
        warnings.warn(
            "Rainband was installed without a C compiler, and runs several times slower than it "
            "could. Install a compiler and Python's headers, then install Rainband again.",
            RuntimeWarning,
            stacklevel=1,  # the same place each time, so that it is shown once
        )
