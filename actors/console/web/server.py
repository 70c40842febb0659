"""Serves the JSON API, /metrics and the page, from a background thread."""

import asyncio
import contextlib
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from importlib import resources
from typing import Any

from aiohttp import web

from rainband.actors.cluster.client.handle import Handle
from rainband.actors.cluster.coordinator.journal import LAST_LINES
from rainband.actors.status.result import Status
from rainband.topology import TopologyFailed
from rainband.topology.connectors.common.json_values import to_json
from rainband.topology.core.errors import RequestFailed

from ..render import prometheus, views
from .farewell import Farewell
from .fleet import Fleet, NoSuchTopology
from .guard import Handler, guard, is_loopback, refusal

MAX_BODY = 64 << 10
MAX_WAITING = 64  # requests per route
MAX_KEYS = 256  # how many actions are remembered by their Idempotency-Key
ACTIONS = (
    "activate",
    "deactivate",
    'rebalance {"tasks": {"step": 4}}',
    'savepoint {"path": "..."}',
    'kill {"drain": true}',
)
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}


@contextlib.contextmanager
def serving(fleet: Fleet, listener: socket.socket, token: str | None) -> Iterator[None]:
    if token is None and not is_loopback(listener.getsockname()[0]):
        raise ValueError("Beyond loopback, the server needs a token.")
    started: Future[Callable[[], object]] = Future()

    async def serve() -> None:
        runner = web.AppRunner(Api(fleet).application(token), access_log=None, shutdown_timeout=2)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.set_default_executor(ThreadPoolExecutor(8 * MAX_WAITING))  # so no request queues
        started.set_result(lambda: loop.call_soon_threadsafe(stop.set))
        while not stop.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 1)
            await asyncio.to_thread(fleet.tidy)
        await runner.cleanup()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="rainband-ui", daemon=True)
    thread.start()
    stop = started.result(30)
    try:
        yield
    finally:
        stop()
        thread.join(5)
        fleet.close()


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise OSError(f"Cannot listen on {host}, port {port}: {error}. Choose another.") from None


class Api:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._actions: dict[tuple[str, str], asyncio.Future[Any]] = {}  # oldest first
        folder = resources.files(__package__) / "page"
        self._page = {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}

    def application(self, token: str | None) -> web.Application:
        app = web.Application(middlewares=[guard(token)], client_max_size=MAX_BODY)
        one = "/api/topologies/{name:[^/]+}"
        farewell = Farewell(lambda: {"endings": list(map(_ending, self._fleet.ended()))})
        app.on_shutdown.append(farewell.say)
        app.add_routes(
            [
                web.get("/metrics", self._route(self._metrics)),
                web.get("/api/farewell", farewell.wait),
                web.get("/api/topologies", self._route(self._list)),
                web.get(one, self._route(self._status)),
                web.get(one + "/history", self._route(self._history)),
                web.get(one + "/logs", self._route(self._logs)),
                web.get(one + "/ending", self._route(self._ending)),
                web.get(one + "/sample", self._route(self._sample)),
                web.post(one + "/{action}", self._route(self._act)),
                web.route(
                    "*", "/drpc/{function:[^/]+}{slash:/?}{args:.*}", self._route(self._call)
                ),
                web.get("/{file:[^/]*}", self._file),
            ]
        )
        return app

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info["file"] or "index.html"
        if name not in self._page:
            return refusal(404, "There is no such page.")
        kind = _TYPES[name.rpartition(".")[2]]
        # Unlike no-store, this lets Back return to the page after the server has stopped.
        cache = {"Cache-Control": "no-cache"}
        return web.Response(
            body=self._page[name], content_type=kind, charset="utf-8", headers=cache
        )

    def _route(self, answer: Callable[[dict[str, Any]], Any]) -> Handler:
        """Makes a handler that calls `answer` in a thread, where it may block.

        `answer` gets one dict, of the query or the body and the variables in the path.
        """
        waiting = 0  # counted per route, so that slow DRPC calls cannot block a kill

        async def handler(request: web.Request) -> web.Response:
            nonlocal waiting
            if waiting >= MAX_WAITING:
                return refusal(503, "Too many requests are waiting. Try again later.")
            waiting += 1
            try:
                given = await _given(request)
                found = await self._once(request, partial(answer, {**given, **request.match_info}))
                if isinstance(found, web.Response):
                    return found
                return web.json_response(found, dumps=views.dumps)
            except web.HTTPException:
                raise
            except NoSuchTopology as error:
                return refusal(404, str(error))
            except ValueError as error:
                return refusal(400, str(error))
            except RequestFailed as error:
                return refusal(502, str(error))
            except TimeoutError as error:
                return refusal(504, str(error))
            except ConnectionError as error:  # the coordinator's answer was lost
                return web.json_response({"error": str(error), "uncertain": True}, status=409)
            except (RuntimeError, OSError) as error:
                return refusal(409, str(error))
            except Exception as error:
                return refusal(500, f"{type(error).__name__}: {error}")
            finally:
                waiting -= 1

        return handler

    def _once(self, request: web.Request, work: Callable[[], Any]) -> Awaitable[Any]:
        """Does `work` in a thread. An action that is sent again gets the first one's outcome."""
        key = request.path, request.headers.get("Idempotency-Key", "")
        if not key[1] or "action" not in request.match_info:
            return asyncio.to_thread(work)
        if key not in self._actions:
            self._actions[key] = asyncio.ensure_future(asyncio.to_thread(work))
            self._actions = dict(list(self._actions.items())[-MAX_KEYS:])
        return asyncio.shield(self._actions[key])

    def _metrics(self, given: dict[str, Any]) -> Any:
        body = prometheus.render(self._fleet.statuses())
        return web.Response(body=body, headers={"Content-Type": prometheus.CONTENT_TYPE})

    def _list(self, given: dict[str, Any]) -> Any:
        return [views.summary(status) for status in self._fleet.statuses()]

    def _status(self, given: dict[str, Any]) -> Any:
        return _whole(self._handle(given), self._fleet.status(given["name"]))

    def _ending(self, given: dict[str, Any]) -> Any:
        for handle in self._fleet.ended(given["name"]):
            return _ending(handle)
        raise NoSuchTopology(f"This server has not seen {given['name']!r} end.")

    def _history(self, given: dict[str, Any]) -> Any:
        return self._handle(given)._points(_number(given, "after"))

    def _logs(self, given: dict[str, Any]) -> Any:
        return self._handle(given)._lines(int(_number(given, "after")))[-LAST_LINES:]

    def _sample(self, given: dict[str, Any]) -> Any:
        return self._fleet.sample(given["name"], given.get("stream", ""))

    def _call(self, given: dict[str, Any]) -> Any:
        handle, timeout = self._fleet.serving(given["function"]), _number(given, "timeout") or 30
        args = given.get("body") or given["args"]
        try:
            result = handle.call(given["function"], args, timeout=timeout)
            if isinstance(result, str):
                return web.Response(text=result)
            return web.Response(body=to_json(result), content_type="application/json")
        except (ImportError, AttributeError, TypeError) as error:
            raise RequestFailed(f"The result is not plain data: {error}") from None

    def _act(self, given: dict[str, Any]) -> Any:
        handle, answer = self._handle(given), {}
        match given["action"], given:
            case "activate", _:
                handle.activate()
            case "deactivate", _:
                handle.deactivate()
            case "rebalance", {"tasks": dict(tasks)}:
                handle.rebalance(tasks)
            case "savepoint", {"path": str(path)}:
                answer["path"] = handle._savepoint(path)
            case "kill", _ if isinstance(drain := given.get("drain", True), bool):
                with contextlib.suppress(TopologyFailed):  # the topology is removed anyway
                    handle.kill(drain)
            case _:
                raise ValueError(f"The actions are {', '.join(ACTIONS)}.")
        self._fleet.changed(given["name"])
        return {"state": handle.status().state} | answer

    def _handle(self, given: dict[str, Any]) -> Handle:
        self._fleet.status(given["name"])  # this drops the handle of a replaced topology
        return self._fleet.handle(given["name"])


def _whole(handle: Handle, status: Status) -> dict[str, Any]:
    slots = {} if status.is_over else handle.assignment()
    return views.whole(status, slots) | {"run": handle._coordinator.run}


def _ending(handle: Handle) -> dict[str, Any]:
    return {
        "status": _whole(handle, handle.status()),
        "history": handle._points(0),
        "logs": handle._lines(0)[-LAST_LINES:],
    }


async def _given(request: web.Request) -> dict[str, Any]:
    if request.path.startswith("/drpc/"):
        if request.method not in ("GET", "POST"):
            raise ValueError("Call a function by GET or POST.")
        return {**request.query, "body": (await request.read()).decode()}
    if request.method != "POST":
        return dict(request.query)
    try:
        body = await request.json() if request.can_read_body else {}
    except (ValueError, RecursionError, LookupError):
        body = None
    if not isinstance(body, dict):
        raise ValueError("The body must be a JSON object.")
    return body


def _number(given: dict[str, Any], name: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (number := float(given.get(name, 0))) < 1e18:
            return number
    raise ValueError(f"{name} must be a number, 0 or more.")
