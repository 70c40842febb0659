"""Runs a pystorm component (the *guest*) inside a Rainband component (the *host*), without pipes.

pystorm talks to Storm only by passing dicts to its serializer. The host takes the serializer's
place, so pystorm's own methods, and any overrides of them, work unchanged.
"""

import inspect
import logging
import threading
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any
from unittest import mock

from rainband.topology.components.base import Component, Outputs

from .. import reports
from ..context import last_targets, storm_config, storm_context
from .renaming import to_rainband, to_storm

# A class that overrides one of these reads the pipe itself, so it cannot be hosted.
_PIPE_METHODS = (
    "run",
    "_run",
    "_setup_component",
    "read_command",
    "read_handshake",
    "read_message",
    "read_tuple",
)


def replaces(guest: Any, *methods: str) -> bool:
    """Whether a class or an instance overrides any of these methods of pystorm."""
    found = (getattr(guest, name) for name in methods if hasattr(guest, name))
    return not all(map(_is_original, found))


def _is_original(method: object) -> bool:
    module = str(getattr(method, "__module__", ""))
    return module.startswith("pystorm.") and not hasattr(method, "__wrapped__")


def can_host(cls: type) -> bool:
    return not replaces(cls, *_PIPE_METHODS)


class Host(Component):
    """What hosted spouts and bolts share. `open` creates `guest`, the user's component."""

    guest: Any

    def __init__(self, cls: type, outputs: Outputs, conf: Mapping[str, Any]) -> None:
        self.outputs = outputs
        self._class = cls
        self._conf = dict(conf)

    def open(self) -> None:
        self._last_stream: str | None = None
        self.guest = guest = self._construct()
        conf, context = storm_config(self) | self._conf, to_storm(storm_context(self))
        guest.topology_name = self.task.topology
        guest.task_id = self.task.id
        guest.component_name = self.task.component
        guest.debug = conf.get("topology.debug", False)
        guest.storm_conf, guest.context = conf, context
        guest.logger = self.log
        level = "debug" if guest.debug else str(conf.get("pystorm.log.level", "info"))
        levels = logging.getLevelNamesMapping() | {"TRACE": logging.DEBUG}
        self.log.setLevel(levels.get(level.upper(), logging.INFO))
        if not replaces(guest, "emit", "send_message"):
            guest.emit = self._fast_emit(guest.emit)
        guest.initialize(conf, context)

    def _construct(self) -> Any:
        """Creates the guest, without letting pystorm take over stdio, a signal or a thread."""
        import pystorm

        def nothing(*_: object, **__: object) -> SimpleNamespace:
            return SimpleNamespace(start=lambda: None)

        signals = SimpleNamespace(signal=nothing, SIGUSR1=None)
        threads = SimpleNamespace(RLock=threading.RLock, Thread=nothing, current_thread=nothing)
        serializers = pystorm.component._SERIALIZERS
        # Streamparse passes this; omit it if the class refuses it.
        arguments = {"serializer": "json"}
        try:
            inspect.signature(self._class).bind(**arguments)
        except TypeError:
            arguments = {}
        with (
            mock.patch.dict(serializers, dict.fromkeys(serializers, lambda *_: self)),
            mock.patch.object(pystorm.component, "signal", signals),
            mock.patch.multiple(pystorm.bolt, signal=signals, threading=threads),
        ):
            return self._class(**arguments)

    def _fast_emit(self, full: Callable[..., Any]) -> Callable[..., Any]:
        """Makes an `emit` that sends common calls straight to the collector, others to `full`."""
        raise NotImplementedError

    def _handle_command(self, message: dict[str, Any]) -> None:
        """Carries out an emit, an ack or a fail."""
        raise NotImplementedError

    def _survive(self, error: Exception, tup: Any = None) -> None:
        """Lets the guest handle its exception, or raises it if the guest would have exited."""
        guest = self.guest
        if not guest.exit_on_exception:
            guest._handle_run_exception(error)
            return
        if replaces(guest, "raise_exception"):  # for example, to report it to a service
            guest.raise_exception(error, tup)
        error.add_note(
            "To log such errors and carry on, set exit_on_exception = False on "
            f"{self._class.__name__}."
        )
        raise error

    def _guarded(self, method: Callable[..., object], *args: Any) -> None:
        try:
            method(*args)
        except Exception as error:
            self._survive(error)

    # The interface of pystorm's serializer.

    def send_message(self, message: dict[str, Any]) -> None:
        command = message.get("command")
        if command == "emit":
            message["stream"] = self._last_stream = to_rainband(message.get("stream"))
        if command in ("emit", "ack", "fail"):
            self._handle_command(message)
        elif command == "log":
            reports.log(self, message.get("level"), message["msg"])
        elif command == "error":
            reports.error(self, message["msg"])
        elif command == "metrics":
            reports.metric(self, message["name"], message["params"])

    def read_message(self) -> list[int]:
        """Returns the last emit's task ids, which are all that pystorm ever reads from its host."""
        return last_targets(self, self._last_stream)
