"""Tells open pages that the server is stopping on purpose.

A hidden tab does not poll. So each page keeps one request waiting, which is answered at the stop.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from aiohttp import web

from ..render import views

# A browser opens six connections to a server for all its tabs, and some must stay free for polls.
MAX_LISTENERS = 3


class Farewell:
    """`last_words` may block. Its result is the answer, as JSON."""

    def __init__(self, last_words: Callable[[], Any]) -> None:
        self._last_words = last_words
        self._listeners: dict[asyncio.Future[Any], web.Request] = {}  # oldest first

    async def wait(self, request: web.Request) -> web.Response:
        """Answers at the stop, or with null when newer requests need the room."""
        answer: asyncio.Future[Any] = asyncio.Future()
        self._listeners[answer] = request
        connected = [other for other, asked in self._listeners.items() if asked.transport]
        for other in self._listeners.keys() - set(connected[-MAX_LISTENERS:]):
            self._answer(other, None)
        return web.json_response(await answer, dumps=views.dumps)

    async def say(self, _: web.Application) -> None:
        words = await asyncio.to_thread(self._last_words) if self._listeners else None
        for answer in list(self._listeners):
            self._answer(answer, words)

    def _answer(self, answer: asyncio.Future[Any], words: Any) -> None:
        del self._listeners[answer]
        if not answer.done():
            answer.set_result(words)
