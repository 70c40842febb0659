"""`submit` and `attach`, for topologies that keep running after the calling program has ended.

Ray is imported only when one of them is called.
"""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rainband.actors.collect import CollectSink
from rainband.topology import Topology, TopologyError, TopologyFailed
from rainband.topology.core import checks

from ..base.importing import DriverCode
from ..base.mail import CoordinatorGone
from ..connection import session
from .handle import Handle
from .run import check_surroundings

if TYPE_CHECKING:
    from ..base.directory import Entry
    from ..coordinator.submission import Predecessor


def submit(topology: Topology, *, address: str | None = None, replace: bool = False) -> Handle:
    """Starts a topology that outlives this program, and returns once every task is open.

    With `checkpoints=`, it also outlives its coordinator.

    Args:
        topology: the topology to run.
        address: the Ray cluster, as "host:port" or "auto". By default, the Ray that is already
            initialised, or else the one that RAY_ADDRESS names, or else the one on this machine.
        replace: whether to take over from a topology of the same name. Otherwise a name in use is
            refused. The new topology is checked, the old one is drained, and the new one resumes
            from the old one's state. If the new one cannot start, the old one carries on.
    """
    program = CollectSink(()).compile(topology)
    storage = dataclasses.replace(program.storage, handed_on=True)
    program = dataclasses.replace(program, storage=storage)
    check_surroundings(program)
    code = DriverCode.capture()
    with _connected(address) as lease:
        from ..base import directory
        from ..base.remote import RayCoordinator
        from ..coordinator.actor import new_coordinator

        name = topology.name
        taken = [entry for entry in directory.entries() if entry.name == name]
        if len([entry for entry in taken if not entry.started]) > 1:
            raise TopologyError(f"{name!r} is being replaced just now. Try again after that.")
        old = next(filter(None, (_predecessor(entry, replace) for entry in taken)), None)
        entry = directory.Entry(name, False, old.entry.number + 1 if old else 0)
        try:
            coordinator = new_coordinator(program, entry, code, old)
        except ValueError as error:
            if "already" not in str(error):
                raise
            raise TopologyError(f"Another program has just submitted {name!r}.") from None
        try:
            failure = coordinator.call("take_over")
        except CoordinatorGone as gone:
            unfit = coordinator.why_unfit()
            failure = TopologyError(unfit) if unfit else TopologyFailed(str(gone))
        if isinstance(failure, Warning):
            warnings.warn(failure, stacklevel=2)
        elif failure:
            coordinator.dismiss()
            raise failure
        if old:
            RayCoordinator(old.entry.actor(), old.entry).dismiss()
        return _tied_to_lease(Handle(name, coordinator, lease.release), lease)


def attach(name: str, *, address: str | None = None) -> Handle:
    """Returns a handle to a topology on the cluster, whether submitted or run by a driver.

    Args:
        name: the topology's name.
        address: the Ray cluster, as for `submit`.
    """
    with _connected(address) as lease:
        from ..base import directory

        entries = directory.entries()
        found = [entry for entry in entries if entry.name == name]
        if len(found) > 1 and found[0].started:
            raise TopologyError(f"{len(found)} drivers run a {name!r}. Give each its own name.")
        if not found or (handle := _connect(found[0], lease)) is None:
            names = [entry.name for entry in entries if entry.name != name]
            hint = checks.choices(name, dict.fromkeys(names)) if names else "It has none at all."
            raise TopologyError(f"The cluster has no topology {name!r}. {hint}")
        return _tied_to_lease(handle, lease)


def names() -> list[str]:
    """Returns the names of the topologies on the connected Ray."""
    from ..base import directory

    return list(dict.fromkeys(entry.name for entry in directory.entries()))


@contextlib.contextmanager
def _connected(address: str | None) -> Iterator[session.Lease]:
    lease = session.acquire(address, otherwise="auto")
    try:
        yield lease
    except BaseException:
        lease.release()
        raise


def _tied_to_lease(handle: Handle, lease: session.Lease) -> Handle:
    lease.on_revoke = handle._disconnect
    return handle


def _connect(entry: "Entry", lease: session.Lease | None) -> Handle | None:
    from ..base import fitness
    from ..base.remote import RayCoordinator

    coordinator = RayCoordinator(entry.actor(), entry)
    try:
        theirs = coordinator.call("version")
    except CoordinatorGone:
        return None
    if theirs != fitness.version():
        raise TopologyError(
            f"{entry.name!r} runs on Rainband {theirs}, and this is {fitness.version()}. Use that "
            "version to take a savepoint and to kill it."
        )
    return Handle(entry.name, coordinator, lease.release if lease else lambda: None)


def _predecessor(entry: "Entry", replace: bool) -> "Predecessor | None":
    """Returns None if the entry's coordinator is gone. Raises if it keeps its name."""
    from ..coordinator.submission import Predecessor

    state = handle.status().state if (handle := _connect(entry, None)) else None
    if state is None:
        return None
    if entry.started:
        raise TopologyError(f"A driver is running {entry.name!r}. Stop it, or use another name.")
    if not replace and state != "finished":
        raise TopologyError(
            f"The name {entry.name!r} is in use, by a topology whose state is {state!r}. To carry "
            "on from its state, pass replace=True (--replace). To stop it, kill it."
        )
    return Predecessor(entry, state, replace)
