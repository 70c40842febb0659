"""Replaces a submitted topology with a new one. This runs in the new topology's coordinator."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from rainband.actors.control.scheduler import schedule
from rainband.actors.status.result import Status
from rainband.actors.store.manifest import StoreError
from rainband.actors.store.resuming import adopt
from rainband.actors.store.store import REPLACED, Inheritance
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import Program

from ..base import fitness
from ..task_process.actor import DriverEnvironment
from . import placement

Start = Callable[[Inheritance | None], Awaitable[Exception | None]]


async def replace(
    old: Any, program: Program, driver: DriverEnvironment, start: Start
) -> Exception | None:
    """Checks the new topology, drains the `old` one, and starts the new one from its state.

    On failure it returns the error, and leaves the old topology untouched or starts it again. On
    success it returns None, or a warning if the old topology did not drain in time.
    """
    status: Status = await old.status.remote()
    if refusal := await _check(old, status, program, driver):
        return TopologyError(f"{refusal} The topology that was there is untouched.")
    outcome = await old.stop.remote(True)
    try:
        finished = outcome.status.state == "finished"
        export = partial(old.export_checkpoint.remote, program.storage.location, driver.node)
        error = await start(None if finished else await export())
    except Exception as failure:
        error = OSError(f"Its last checkpoint could not be handed over: {failure}")
    if error and status.is_over:
        await old.reclaim.remote()
    elif error:
        again = await old.restart.remote(status.state != "paused")
        error.add_note(
            f"The old topology could not be started again either: {again}"
            if again
            else "The old topology is running again, from where it was drained."
        )
    if not error and not status.is_over and outcome.status.state in ("killed", "failed"):
        return RuntimeWarning(
            "The old topology did not drain in time. The new one began from its last checkpoint, "
            "so a spout that cannot rewind has lost what was in flight."
        )
    return error


async def _check(
    old: Any, status: Status, program: Program, driver: DriverEnvironment
) -> str | None:
    nodes = await asyncio.to_thread(placement.survey, "", driver.node)
    free = {node.id: dict(node.free) for node in nodes}
    ports = {node.id: list(node.other_ports) for node in nodes}
    for task, slot in (await old.assignment.remote()).items():
        if status._graph and task in status._graph.tasks and slot.node in free:
            for name, amount in status._graph.tasks[task].demand.resources.items():
                free[slot.node][name] = free[slot.node].get(name, 0) + amount
            ports[slot.node] = ports[slot.node][1:]
    nodes = [dataclasses.replace(n, free=free[n.id], other_ports=ports[n.id]) for n in nodes]
    try:
        schedule(program.graph, nodes, {})
        if status.state != "finished" and (manifest := await old.manifest.remote()):
            adopt(manifest, program.graph, program.storage.drop, REPLACED)
    except (TopologyError, StoreError) as error:
        return str(error)
    code = {name: [step.component, step.pipeline] for name, step in program.code.items()}
    return await asyncio.to_thread(fitness.why_unloadable, code, driver)
