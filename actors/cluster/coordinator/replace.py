"""Replaces a submitted topology with a new one. This runs in the new topology's coordinator."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import ray

from rainband.actors.control.scheduler import schedule
from rainband.actors.status.result import State, Status
from rainband.actors.store.manifest import StoreError
from rainband.actors.store.resuming import adopt
from rainband.actors.store.store import REPLACED, Inheritance
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.graph import Program

from ..base import fitness
from ..task_process.actor import DriverEnvironment
from . import growth, placement

Inherit = Callable[[], Awaitable[Inheritance]]
Start = Callable[[Inherit | None], Awaitable[Exception | None]]


async def replace(
    old: Any,
    state: State,
    program: Program,
    driver: DriverEnvironment,
    start: Start,
    is_checked: bool,
) -> Exception | None:
    """Checks the new topology, drains the `old` one, and starts the new one from its state.

    On failure it returns the error, and leaves the old topology untouched or starts it again. On
    success it returns None, or a warning if the old topology did not drain in time.

    `state` is the old topology's when this began. It begins again if this coordinator dies.
    """
    was_over = state in ("finished", "drained", "killed", "failed")
    if not is_checked and (refusal := await _check(old, program, driver)):
        is_drained = not was_over and (await _call(old.status)).is_over
        if is_drained:
            await _call(old.restart, state != "paused")
        return TopologyError(f"{refusal} The topology that was there is untouched.")
    outcome = await _call(old.stop, True)
    try:
        here = ray.get_runtime_context().get_node_id()
        export = partial(_call, old.export_checkpoint, program.storage.location, here)
        error = await start(None if outcome.status.state == "finished" else export)
    except Exception as failure:
        error = OSError(f"Its last checkpoint could not be handed over: {failure}")
    if error and was_over:
        await _call(old.reclaim)
    elif error:
        again = await _call(old.restart, state != "paused")
        error.add_note(
            f"The old topology could not be started again either: {again}"
            if again
            else "The old topology is running again, from where it was drained."
        )
    if not error and not was_over and outcome.status.state in ("killed", "failed"):
        return RuntimeWarning(
            "The old topology did not drain in time. The new one began from its last checkpoint, "
            "so a spout that cannot rewind has lost what was in flight."
        )
    return error


async def _call(method: Any, *arguments: Any) -> Any:
    """Calls the old coordinator, again if need be once Ray has restarted it."""
    return await method.options(max_task_retries=-1).remote(*arguments)


async def _check(old: Any, program: Program, driver: DriverEnvironment) -> str | None:
    status: Status = await _call(old.status)
    nodes = await asyncio.to_thread(placement.survey, "", driver.node)
    free = {node.id: dict(node.free) for node in nodes}
    ports = {node.id: list(node.other_ports) for node in nodes}
    for task, slot in (await _call(old.assignment)).items():
        if status._graph and task in status._graph.tasks and slot.node in free:
            for name, amount in status._graph.tasks[task].demand.resources.items():
                free[slot.node][name] = free[slot.node].get(name, 0) + amount
            ports[slot.node] = ports[slot.node][1:]
    nodes = [dataclasses.replace(n, free=free[n.id], other_ports=ports[n.id]) for n in nodes]
    try:
        if not await asyncio.to_thread(growth.has_autoscaler):
            schedule(program.graph, nodes, {})
        if status.state != "finished" and (manifest := await _call(old.manifest)):
            adopt(manifest, program.graph, program.storage.drop, REPLACED)
    except (TopologyError, StoreError) as error:
        return str(error)
    code = {
        name: [step.component, step.pipeline, step.tails] for name, step in program.code.items()
    }
    here = dataclasses.replace(driver, node=ray.get_runtime_context().get_node_id())
    return await asyncio.to_thread(fitness.why_unloadable, code, here)
