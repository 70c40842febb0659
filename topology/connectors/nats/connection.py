"""Gives nats-py a synchronous face, and tells temporary failures from permanent ones."""

import asyncio
import contextlib
import inspect
import re
import ssl
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require

from ..common.logins import Endpoint, MakeContext, checked_tls, is_lasting, untrusted
from ..common.outages import Unreachable
from ..common.urls import scrubbed

T = TypeVar("T")

TIMEOUT = 5  # seconds for a reply; short, since a rollback waits for it
# The library's own reconnects are off. They would hide an outage, and send buffered messages late.
_FIXED = {"allow_reconnect": False, "max_reconnect_attempts": 1, "reconnect_time_wait": 0}
_OWN = {*_FIXED, "servers", "tls", "error_cb", "closed_cb"}
_SECRETS = ("password", "token", "nkeys_seed_str")
_NO_JETSTREAM = (10039, 10076)  # for the account, and for the server
_FULL = re.compile(r"maximum (messages|bytes)|resource|insufficient")


class NatsSettings:
    def __init__(
        self,
        owner: str,
        urls: str | Iterable[str],
        tls: MakeContext | None,
        config: Mapping[str, Any] | None,
    ) -> None:
        require("nats", "nats", owner)
        from nats.aio.client import Client

        given = list(urls) if isinstance(urls, list | tuple) and urls else [urls]
        self._endpoints = [Endpoint.parse(url, owner, {"nats": 4222, "tls": 4222}) for url in given]
        if len({(each.user, each.password) for each in self._endpoints if each.user}) > 1:
            raise TopologyError("The servers of a cluster share one login. Give only one.")
        self._tls, self._config = checked_tls(tls), dict(config or {})
        known = inspect.signature(Client.connect).parameters.keys() - {"self"}
        for name in self._config:
            if name in _OWN:
                raise TopologyError(f"{owner} sets {name!r} itself. Leave it out of config=.")
            if name not in known:
                hint = checks.choices(name, known - _OWN)
                raise TopologyError(f"nats-py's connect() has no option {name!r}. {hint}")
        self.shown = ", ".join(each.url.shown for each in self._endpoints)

    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"connect_timeout": 2, "name": "rainband"}
        for each in self._endpoints:
            if each.user and each.password is None:
                options["token"] = each.user
            elif each.user:
                options |= {"user": each.user, "password": each.password}
        if self._tls or any(each.scheme == "tls" for each in self._endpoints):
            options["tls"] = (self._tls or ssl.create_default_context)()
        hosts = ((f"[{e.host}]" if ":" in e.host else e.host, e) for e in self._endpoints)
        servers = [f"{each.scheme}://{host}:{each.port}" for host, each in hosts]
        return options | self._config | _FIXED | {"servers": servers}

    def scrub(self, error: BaseException) -> str:
        text = scrubbed(error, [each.url.whole for each in self._endpoints])
        for secret in map(self._config.get, _SECRETS):
            text = text.replace(secret, "***") if isinstance(secret, str) and secret else text
        return text.removeprefix("nats: ") or type(error).__name__


class Session:
    """One connection. Apart from `NatsConnection.call`, only the event loop's thread touches it."""

    def __init__(self) -> None:
        from nats.aio.client import Client

        self.client: Any = Client()
        self.js: Any = self.client.jetstream(timeout=TIMEOUT)
        self.error: Exception | None = None  # the last that the library has reported
        self.broken = asyncio.Event()
        self._requests = 0
        self._hear: Callable[[Any], None] | None = None

    async def connect(self, options: dict[str, Any]) -> None:
        await self.client.connect(**options, error_cb=self._on_error, closed_cb=self._on_closed)
        self._inbox = self.client.new_inbox()
        await self.client.subscribe(f"{self._inbox}.>", cb=self._on_reply)

    async def exchange(
        self, send: Callable[[str], Awaitable[None]], hear: Callable[[Any, str], bool]
    ) -> None:
        """Sends requests, and passes on each reply until `hear` returns True.

        Both get the subject that the replies are to have, or to begin with. The library has no
        pull that is bounded in bytes, and no batch of publishes that reports each refusal.
        """
        self._requests += 1
        reply_to, done, heard = f"{self._inbox}.{self._requests}", asyncio.Event(), [True]

        def listen(message: Any) -> None:
            heard[0] = True
            if not done.is_set() and hear(message, reply_to):
                done.set()

        self._hear = listen
        try:
            await asyncio.wait_for(send(reply_to), 6 * TIMEOUT)
            while not done.is_set():
                if not heard[0]:
                    raise TimeoutError
                heard[0] = False
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(done.wait(), TIMEOUT)
        finally:
            self._hear = None

    async def close(self) -> None:
        with contextlib.suppress(Exception):  # it may never have connected
            await asyncio.wait_for(self.client.close(), 1)

    async def _on_reply(self, message: Any) -> None:
        if self._hear:
            self._hear(message)

    async def _on_error(self, error: Exception) -> None:
        if not self.broken.is_set():
            self.error = error
        if "permissions violation" in str(error).lower():  # the request would get no reply
            self.broken.set()

    async def _on_closed(self) -> None:
        self.broken.set()


class NatsConnection:
    """Runs the client on a thread of its own, where it answers pings while the task is busy."""

    def __init__(self, settings: NatsSettings) -> None:
        self.name = f"NATS at {settings.shown}"
        self._settings = settings
        self._loop = loop = asyncio.new_event_loop()
        self._sessions: list[Session] = []  # the current one, if any
        thread = threading.Thread(
            target=_serve, args=(loop, self._sessions), name="nats", daemon=True
        )
        thread.start()
        self._stop = weakref.finalize(self, loop.call_soon_threadsafe, loop.stop)

    def call(self, action: Callable[[Session], Awaitable[T]]) -> T:
        """Connects if need be, and runs the action. It raises `Unreachable` if a retry may help."""
        return asyncio.run_coroutine_threadsafe(self._call(action), self._loop).result()

    def close(self) -> None:
        self._stop()

    async def _call(self, action: Callable[[Session], Awaitable[T]]) -> T:
        from nats.errors import Error

        sessions = self._sessions
        if sessions and sessions[0].broken.is_set():
            await sessions.pop().close()
        options = None if sessions else self._settings.options()
        session = sessions[0] if sessions else Session()
        try:
            if options:
                sessions.append(session)
                await session.connect(options)
            work = asyncio.ensure_future(action(session))
            broken = asyncio.ensure_future(session.broken.wait())
            await asyncio.wait([work, broken], return_when=asyncio.FIRST_COMPLETED)
            broken.cancel()
            if work.cancel() or work.cancelled():
                raise ConnectionResetError("the connection was closed")
            return work.result()
        except Unreachable:
            raise
        except (Error, OSError) as error:
            explained = self._explain(error, session)
            await sessions.pop().close()
            raise explained from None

    def _explain(self, error: Exception, session: Session) -> Exception:
        from nats import errors
        from nats.js.errors import APIError

        if isinstance(error, APIError):
            return self.refusal(error.code, error.err_code, error.description)
        if isinstance(error, errors.NoServersError) or session.broken.is_set():
            error = session.error or error
        said = self._settings.scrub(error)
        if "authorization violation" in said.lower():
            return PermissionError(
                f"{self.name} refused the login. Check the user and password in the URL, or the "
                "credentials in config=."
            )
        if "permissions violation" in said.lower():
            return PermissionError(f"{self.name} said: {said}. Allow that subject to this user.")
        if isinstance(error, ssl.SSLError) and is_lasting(error):
            return untrusted(self.name, error)
        if isinstance(error, errors.SecureConnWantedError):
            return ConnectionError(f"{self.name} offers no TLS. Use nats://, and leave tls= out.")
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(f"{said}. The files in config= must be on every node.")
        return Unreachable(said)

    def refusal(self, code: int | None, reason: int | None, text: str | None) -> Exception:
        """Explains an error of JetStream's. It has no code if nothing listens to the request."""
        if code is None or reason in _NO_JETSTREAM:
            return Unreachable("JetStream does not answer; is it enabled for this account?")
        if _FULL.search(text or ""):
            return Unreachable(f"JetStream is full: {text}")
        if code == 503:
            return Unreachable(f"JetStream is unavailable: {text}")
        return RuntimeError(f"{self.name} refused a request: {text}. Check the stream's settings.")

    async def stream_info(self, session: Session, stream: str) -> Any:
        from nats.js.errors import NotFoundError

        try:
            return await session.js.stream_info(stream)
        except NotFoundError:
            raise LookupError(
                f"{self.name} has no stream {stream!r}. Check the name, or create it with "
                "`nats stream add`."
            ) from None


def _serve(loop: asyncio.AbstractEventLoop, sessions: list[Session]) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()
        for session in sessions:
            runner.run(session.close())
