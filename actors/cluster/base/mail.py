"""The coordinator's interface for its callers, and the queue of its messages to the driver.

The coordinator cannot call the driver, so the driver polls for these messages, its "mail".
"""

import asyncio
from dataclasses import dataclass
from typing import Any, Protocol

from rainband.actors.control.events import Launch
from rainband.actors.status.result import Outcome
from rainband.actors.wire.assignment import Slot

from .printing import Printed

MAX_PRINTS = 16


class CoordinatorGone(Exception):
    def __init__(self, reason: str, *, dismissed: bool = False) -> None:
        super().__init__(reason)
        self.dismissed = dismissed  # True if it was ended on purpose, and did not crash


class RemoteCoordinator(Protocol):
    run: str  # an id that no other run on the cluster has

    def call(self, method: str, *args: Any) -> Any:
        """Calls a method of the `CoordinatorActor`, or raises `CoordinatorGone`."""

    def ending(self) -> Any:
        """Returns the `Ending` that the coordinator left behind, or None."""

    def kill(self) -> None: ...

    def dismiss(self) -> None:
        """Kills a submitted topology's coordinator after its run, to free the name."""

    def has_replacement(self) -> bool: ...

    def forget(self) -> None: ...

    def why_unfit(self) -> str | None:
        """Returns a message if this node lacks the right Rainband for the coordinator."""

    def own_host(self) -> str:
        """Returns the address at which tasks can reach the calling process."""


@dataclass(frozen=True)
class Started:
    assignment: dict[int, Slot]


@dataclass(frozen=True)
class Print:
    parts: Printed


Mail = Started | Print | Launch | Outcome


class Mailbag:
    def __init__(self) -> None:
        self._mail: asyncio.Queue[Mail] = asyncio.Queue()
        self._room = asyncio.Semaphore(MAX_PRINTS)

    def put(self, mail: Mail) -> None:
        self._mail.put_nowait(mail)

    async def put_when_there_is_room(self, mail: Print) -> None:
        await self._room.acquire()
        self.put(mail)

    async def take(self) -> list[Mail]:
        taken = [await self._mail.get()]
        while not self._mail.empty():
            taken.append(self._mail.get_nowait())
        for mail in taken:
            if isinstance(mail, Print):
                self._room.release()
        return taken
