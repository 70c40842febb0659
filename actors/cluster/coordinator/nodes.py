"""Tells the coordinator of the cluster's nodes, and passes on its requests for more."""

import asyncio
import time
from collections.abc import Callable

from rainband.actors.control.events import Nodes, WantRoom

from . import growth, placement

LOOK_EVERY = 2.0  # seconds, for nodes that Ray has begun to drain
SURVEY_EVERY = 20.0
UNFIT_FOR = 60.0  # before a node that lacked Rainband is tried again


class NodeWatch:
    """`name` is that of the coordinator's actor."""

    def __init__(self, run: str, driver_node: str, name: str) -> None:
        self._run, self._driver_node = run, driver_node
        self._request = growth.RoomRequest(f"room/{name}")
        self._in_use = asyncio.Lock()
        self._unfit: dict[str, float] = {}  # node, and until when
        self._can_grow = False

    async def survey(self) -> Nodes:
        async with self._in_use:
            return await asyncio.to_thread(self._survey)

    async def want(self, room: WantRoom) -> None:
        async with self._in_use:
            if self._can_grow or not room.demands:
                await asyncio.to_thread(self._request.set, room.demands)

    async def watch(
        self, tell: Callable[[Nodes], None], *, has_auto: bool, is_revived: bool
    ) -> None:
        if is_revived:
            async with self._in_use:
                await asyncio.to_thread(self._request.clear)
        draining, surveyed = set[str](), time.monotonic()
        while True:
            await asyncio.sleep(LOOK_EVERY)
            before, draining = draining, await asyncio.to_thread(placement.draining_nodes)
            if draining != before or (has_auto and time.monotonic() - surveyed > SURVEY_EVERY):
                surveyed = time.monotonic()
                tell(await self.survey())

    def avoid(self, node: str) -> None:
        self._unfit[node] = time.monotonic() + UNFIT_FOR

    def _survey(self) -> Nodes:
        self._request.release_if_placed()
        self._can_grow = self._can_grow or growth.has_autoscaler()
        nodes, now = placement.survey(self._run, self._driver_node), time.monotonic()
        return Nodes([n for n in nodes if self._unfit.get(n.id, 0) <= now], self._can_grow)
