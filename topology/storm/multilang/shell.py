"""What shell spouts and bolts share: their settings, the handshake, and a child's faults."""

import logging
import math
import os
import re
import shlex
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ...core import checks
from ...core.components import Component, Outputs
from ...core.errors import EmitError, TopologyError
from ...core.graph import Graph
from ...core.times import Duration, seconds
from ..context import last_targets, storm_context
from .channel import Channel
from .messages import Fault, Message, encode, plain
from .process import Process

Command = Sequence[str | os.PathLike[str]]

MAX_MESSAGE = 16 << 20
TIMEOUT = 30.0
TIMEOUT_KEY = "topology.subprocess.timeout.secs"
POLL = 0.25
GRACE = 0.25  # for a child to exit by itself
RESTART_ATTEMPTS = 3
MAX_ERROR = 2000

_LEVELS = {0: logging.DEBUG, 1: logging.DEBUG, 3: logging.WARNING, 4: logging.ERROR}


class ShellError(RuntimeError):
    """A shell component cannot go on."""


class Shell(Component):
    def __init__(
        self,
        command: Command,
        *,
        outputs: Outputs,
        cwd: str | os.PathLike[str] | None = None,
        conf: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        timeout: Duration | None = None,
        max_message: int = MAX_MESSAGE,
    ) -> None:
        self.command = _command(command)
        self.outputs = outputs
        self.cwd = None if cwd is None else os.fspath(cwd)
        self.conf = checked_conf({} if conf is None else conf)
        self.env = checked_env({} if env is None else env)
        self.timeout = None if timeout is None else seconds("timeout", timeout)
        self.max_message = checks.count("max_message", max_message, least=1)

    def close(self) -> None:
        self._channel.close(GRACE)

    @property
    def _graph(self) -> Graph:
        assert self.task._graph
        return self.task._graph

    def _start(self, *, again: bool) -> None:
        """A child that has never worked gets one attempt, since its command is likely wrong."""
        timeout = self.timeout or self.conf.get(TIMEOUT_KEY) or TIMEOUT
        self._patience = max(timeout, TIMEOUT)  # a runtime is slower to start than to answer
        for left in reversed(range(RESTART_ATTEMPTS if again else 1)):
            self._channel = Channel(self._launch(), self.max_message, self.log)
            self._heard, self._error = time.monotonic(), ""
            try:
                self._shake_hands()
                self._patience = timeout
                return
            except Fault as fault:
                cause = self._bury(fault)
                if not left:
                    raise ShellError(f"before its handshake was done, {cause}") from None
            except BaseException:
                self._channel.close()
                raise

    def _launch(self) -> Process:
        try:
            return Process(self.command, self.cwd, self.env)
        except OSError as error:
            raise ShellError(
                f"cannot start `{shlex.join(self.command)}`: {error}. The program and cwd must be "
                "on every node, and the command sees no shell."
            ) from None

    def _shake_hands(self) -> None:
        channel = self._channel
        conf = {
            "topology.name": self.task.topology,
            "topology.message.timeout.secs": math.ceil(self._graph.settings.message_timeout),
        }
        if tick := self._graph.steps[self.task.component].tick:
            conf["topology.tick.tuple.freq.secs"] = tick if tick % 1 else int(tick)
        setup = {"conf": conf | self.conf, "pidDir": channel.process.folder}
        channel.send(encode(setup | {"context": storm_context(self)}))
        while True:
            message = self._await("the handshake")
            if message.pid is not None:
                return
            if not self._take_aside(message):
                raise Fault(f"answered the handshake with {message.command!r}, not with its pid")

    def _await(self, question: str) -> Message:
        channel = self._channel
        if not channel.inbox:
            self._heard = time.monotonic()  # the time that we took was not its silence
            channel.exchange()
            while not channel.inbox:
                self._check_silence(question)
                self._collector.wait_for(channel.descriptor, POLL)
                channel.exchange()
        return channel.inbox.popleft()

    def _check_silence(self, question: str) -> None:
        if time.monotonic() - self._heard > self._patience:
            rest = self._channel.unfinished()
            cure = f"It wrote {rest!r} with no `end` line" if rest else "If it is slow, raise that"
            raise Fault(f"did not answer {question} in its timeout of {self._patience:g} s. {cure}")

    def _bury(self, fault: Fault) -> str:
        """Ends the child, and returns the whole story."""
        cause = f"its child `{shlex.join(self.command)}` {fault}"
        if self._error:
            cause += f".\nThe last error that it reported:\n{self._error}"
        if stderr := self._channel.stderr():
            cause += f".\nThe end of its stderr:\n{stderr}"
        self._channel.close()
        return cause

    def _replace(self, fault: Fault) -> None:
        """The engine recovers as from the task's death, and counts it against `max_restarts`."""
        cause = self._bury(fault)
        self.log.warning("%s", cause)
        self._collector.report_crash(cause)
        self._start(again=True)

    def _values(self, message: Message) -> list[Any]:
        if message.tuple is None:
            raise EmitError("the child sent an emit with no `tuple`. Put the values in that list.")
        return message.tuple

    def _tell_targets(self, message: Message) -> None:
        if message.need_task_ids is not False:
            self._channel.send(encode(last_targets(self, message.stream or None)))

    def _take_aside(self, message: Message) -> bool:
        """Acts on a log, an error or a metric. Returns whether it was one."""
        if message.command == "log":
            level = 2 if message.level is None else message.level
            self.log.log(_LEVELS.get(level, logging.INFO), "%s", message.msg)
        elif message.command == "error":
            self._error = str(message.msg).strip()[-MAX_ERROR:]
            self.log.error("%s", message.msg)
            self.metrics.counter("shell_errors").inc()
        elif message.command == "metrics":
            self._measure(message.name or "", message.params)
        else:
            return False
        return True

    def _measure(self, name: str, params: Any) -> None:
        """The protocol does not say what kind a metric is; a histogram has its count and sum."""
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        try:
            if params is None:
                self.metrics.histogram(name).observe(1)
            elif isinstance(params, dict):
                for key, value in params.items():
                    self.metrics.histogram(name, key=key).observe(value)
            else:
                self.metrics.histogram(name).observe(params)
        except (TypeError, ValueError, OverflowError) as error:
            dropped = self.metrics.counter("shell_metrics_dropped")
            if not dropped.value:
                self.log.warning("The child's metric %r is dropped: %s", name, error)
            dropped.inc()


def checked_conf(conf: object) -> dict[str, Any]:
    if not isinstance(conf, Mapping):
        raise TopologyError(f"conf must be a dict, not {conf!r}.")
    if conf.get(TIMEOUT_KEY) is not None:
        seconds(TIMEOUT_KEY, conf[TIMEOUT_KEY])
    found: dict[str, Any] = {}
    for key, value in conf.items():
        try:
            found |= plain({key: value})
        except ValueError as error:
            raise TopologyError(f"conf[{key!r}] cannot go to a child: {error}.") from None
    return found


def _command(command: object) -> list[str]:
    if isinstance(command, list | tuple) and command:
        words = [os.fspath(word) if isinstance(word, os.PathLike) else word for word in command]
        if all(isinstance(word, str) and "\0" not in word for word in words):
            return words
    raise TopologyError(
        f"command must be a list of words, like ['node', 'split.js'], not {command!r}. It sees "
        "no shell."
    )


def checked_env(env: object) -> dict[str, str]:
    if not isinstance(env, Mapping):
        raise TopologyError("env must be a dict, such as {'NAME': 'value'}.")
    for name, value in env.items():
        if not isinstance(name, str) or not isinstance(value, str):
            raise TopologyError(f"env must map text to text, and its entry {name!r} does not.")
    return dict(env)
