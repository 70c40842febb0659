"""What shell spouts and bolts share: starting a child, the handshake, and handling faults."""

import os
import shlex
import time
from collections.abc import Mapping
from typing import Any

from rainband.topology.components.base import Component, Outputs
from rainband.topology.core import checks
from rainband.topology.core.errors import EmitError
from rainband.topology.core.graph import Graph
from rainband.topology.core.times import Duration, seconds

from .. import reports
from ..context import last_targets, storm_config, storm_context
from .arguments import TIMEOUT_KEY, Command, checked_command, checked_config, checked_env
from .channel import Channel
from .messages import Fault, Message, encode
from .process import ChildProcess

MAX_MESSAGE = 16 << 20
TIMEOUT = 30.0
POLL = 0.25
GRACE = 0.25  # seconds for a child to exit by itself
RESTART_ATTEMPTS = 3
MAX_ERROR = 2000


class ShellError(RuntimeError):
    """A shell component cannot go on."""


class ShellComponent(Component):
    def __init__(
        self,
        command: Command,
        *,
        outputs: Outputs,
        cwd: str | os.PathLike[str] | None = None,
        config: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        timeout: Duration | None = None,
        max_message: int = MAX_MESSAGE,
    ) -> None:
        self._command = checked_command(command)
        self.outputs = outputs
        self._cwd = None if cwd is None else os.fspath(cwd)
        self._config = checked_config({} if config is None else config)
        self._env = checked_env({} if env is None else env)
        self._timeout = None if timeout is None else seconds("timeout", timeout)
        self._max_message = checks.count("max_message", max_message, least=1)

    def close(self) -> None:
        self._channel.close(GRACE)

    @property
    def _graph(self) -> Graph:
        assert self.task._graph
        return self.task._graph

    def _start(self, *, again: bool) -> None:
        """Starts a child and does the handshake.

        The first child gets only one attempt, since a failure then probably means a wrong command.
        """
        timeout = self._timeout or self._config.get(TIMEOUT_KEY) or TIMEOUT
        self._silence_limit = max(timeout, TIMEOUT)  # starting up takes longer than answering
        for left in reversed(range(RESTART_ATTEMPTS if again else 1)):
            self._channel = Channel(self._launch(), self._max_message, self.log)
            self._heard, self._error = time.monotonic(), ""
            try:
                self._shake_hands()
                self._silence_limit = timeout
                return
            except Fault as fault:
                cause = self._kill_and_describe(fault)
                if not left:
                    raise ShellError(f"before its handshake was done, {cause}") from None
            except BaseException:
                self._channel.close()
                raise

    def _launch(self) -> ChildProcess:
        try:
            return ChildProcess(self._command, self._cwd, self._env)
        except OSError as error:
            raise ShellError(
                f"cannot start `{shlex.join(self._command)}`: {error}. The program and cwd must be "
                "on every node, and the command is not run through a shell."
            ) from None

    def _shake_hands(self) -> None:
        channel = self._channel
        setup = {"conf": self._given_config() | self._config, "pidDir": channel.process.folder}
        channel.send(encode(setup | {"context": storm_context(self)}))
        while True:
            message = self._await("the handshake")
            if message.pid is not None:
                return
            if not self._handle_report(message):
                raise Fault(f"answered the handshake with {message.command!r}, not with its pid")

    def _given_config(self) -> dict[str, Any]:
        return storm_config(self)

    def _await(self, question: str) -> Message:
        channel = self._channel
        if not channel.inbox:
            self._heard = time.monotonic()  # the task's own time does not count as silence
            channel.exchange()
            while not channel.inbox:
                self._check_silence(question)
                self._output_collector.wait_for(channel.descriptor, POLL)
                channel.exchange()
        return channel.inbox.popleft()

    def _check_silence(self, question: str) -> None:
        if time.monotonic() - self._heard > self._silence_limit:
            rest = self._channel.unfinished()
            cure = f"It wrote {rest!r} with no `end` line" if rest else "If it is slow, raise that"
            raise Fault(
                f"did not answer {question} in its timeout of {self._silence_limit:g} s. {cure}"
            )

    def _kill_and_describe(self, fault: Fault) -> str:
        """Kills the child, and returns the fault with the child's last error and its stderr."""
        cause = f"its child `{shlex.join(self._command)}` {fault}"
        if self._error:
            cause += f".\nThe last error that it reported:\n{self._error}"
        if stderr := self._channel.stderr():
            cause += f".\nThe end of its stderr:\n{stderr}"
        self._channel.close()
        return cause

    def _replace(self, fault: Fault) -> None:
        """Starts a new child. The engine treats this as a task's death, for `max_restarts` too."""
        cause = self._kill_and_describe(fault)
        self.log.warning("%s", cause)
        self._output_collector.report_crash(cause)
        self._start(again=True)

    def _values(self, message: Message) -> list[Any]:
        if message.tuple is None:
            raise EmitError("the child sent an emit with no `tuple`. Put the values in that list.")
        return message.tuple

    def _send_task_ids(self, message: Message) -> None:
        if message.need_task_ids is not False:
            self._channel.send(encode(last_targets(self, message.stream or None)))

    def _handle_report(self, message: Message) -> bool:
        """Handles a log, error or metrics message. Returns whether the message was one of those."""
        if message.command == "log":
            reports.log(self, message.level, message.msg)
        elif message.command == "error":
            self._error = reports.printable(message.msg).strip()[-MAX_ERROR:]
            reports.error(self, message.msg)
        elif message.command == "metrics":
            reports.metric(self, message.name or "", message.params)
        else:
            return False
        return True
