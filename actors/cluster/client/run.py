"""`run` and `start`, which run a topology that ends with the calling program.

Ray is imported only when one of them is called.
"""

import warnings
from collections.abc import Iterable

from rainband.actors.collect import CollectSink
from rainband.actors.status.result import Result
from rainband.actors.wire import codec
from rainband.topology import Stream, Topology, TopologyError
from rainband.topology.core.graph import Program
from rainband.topology.core.times import Duration, seconds

from ..base.importing import DriverCode
from ..connection import session
from .handle import Handle
from .owned import OwnedHandle

FEW_BYTES = 1 << 16


def run(
    topology: Topology,
    *,
    collect: Iterable[Stream] = (),
    address: str | None = None,
    timeout: Duration | None = None,
) -> Result:
    """Runs a topology to the end of its input, and returns the result.

    Ctrl-C or SIGTERM drains the run and returns. A second signal aborts the drain.

    Args:
        topology: the topology to run.
        collect: the streams whose tuples the result should hold.
        address: the Ray cluster, as "host:port" or "auto". By default, the Ray that is already
            initialised, or else the one that RAY_ADDRESS names, or else a new private one.
        timeout: how long the run may take, or None for no limit.

    Raises:
        TopologyFailed: the run failed.
        TimeoutError: `timeout` has passed, and the run was killed.
    """
    with _launch(topology, CollectSink(collect), address, timeout) as handle:
        return handle.wait()


def start(
    topology: Topology,
    *,
    collect: Iterable[Stream] = (),
    address: str | None = None,
    timeout: Duration | None = None,
) -> Handle:
    """Starts a topology, and returns its handle as soon as every task is open.

    The topology ends when this program does. To leave one running, use `submit`.

    Args:
        topology: the topology to run.
        collect: the streams whose tuples the handle's result should hold.
        address: the Ray cluster, as for `run`.
        timeout: how long the run may take. After that it is killed, and the handle's `wait` raises
            `TimeoutError`.
    """
    return start_with(CollectSink(collect), topology, address, timeout)


def start_with(
    sink: CollectSink, topology: Topology, address: str | None, timeout: Duration | None = None
) -> Handle:
    """Starts a topology as `start` does, with the sink that is to run in this process."""
    handle = _launch(topology, sink, address, timeout)
    try:
        handle._started.wait()
        if not handle._assignment:
            handle.wait()  # the run never started, and this raises the reason
    except BaseException:
        handle._abort()
        raise
    return handle


def _launch(
    topology: Topology, sink: CollectSink, address: str | None, timeout: Duration | None
) -> OwnedHandle:
    limit = None if timeout is None else seconds("timeout", timeout)
    program = sink.compile(topology)
    check_surroundings(program)
    code = DriverCode.capture()
    lease = session.acquire(address)
    try:
        from ..coordinator.actor import new_coordinator

        coordinator = new_coordinator(program, None, code)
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
    limits = (step.state_memory for step in program.graph.steps.values())
    if (least := min(filter(None, [program.graph.settings.state_memory, *limits]), default=0)) and (
        least < FEW_BYTES
    ):
        text = f"state_memory={least} is in bytes, so hardly a key will stay in memory."
        warnings.warn(text, stacklevel=4)
    if codec.__file__.endswith(".py"):
        warnings.warn(
            "Rainband was installed without a C compiler, and runs several times slower than it "
            "could. Install a compiler and Python's headers, then install Rainband again.",
            RuntimeWarning,
            stacklevel=1,  # always the same location, so that the warning is shown once
        )
