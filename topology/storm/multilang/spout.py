"""Runs a spout in a child process, which answers each command with its emits and then `sync`."""

import os
import time
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from rainband.topology.components.base import Outputs, Spout
from rainband.topology.core import checks
from rainband.topology.core.times import Duration

from .arguments import Command
from .messages import Fault, Message, encode
from .shell import MAX_MESSAGE, ShellComponent

QUICK = 0.02  # seconds; if a burst of `next` commands takes less, the next burst is doubled


class Emitted(NamedTuple):
    """The message id that the engine is given.

    It includes the tuple, so that the task can replay it if the child has died by the time it
    fails.
    """

    child: int
    message: Message


class ShellSpout(ShellComponent, Spout):
    """A spout whose every task runs `command`, and speaks Storm's multilang protocol with it.

    Args:
        command: the program and its arguments, as a list. It is not run through a shell.
        outputs: the fields that the child emits, or `{"stream": [fields]}`.
        cwd: the child's working directory.
        config: Storm's settings, which the child receives as `conf` in the handshake.
        env: variables to add to the child's environment.
        timeout: how long the child may be silent while it owes an answer. The default is
            `topology.subprocess.timeout.secs` in `config`, or else 30 seconds.
        max_message: the most bytes in one message, in either direction.
        finite: whether the child's exit with status 0 is the end of input, rather than a fault.
        pipeline: how many commands may await their `sync` at once. Storm sends one at a time. More
            is much faster, if the child finishes each command before it begins the next.
    """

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
        finite: bool = False,
        pipeline: int = 1,
    ) -> None:
        super().__init__(
            command,
            outputs=outputs,
            cwd=cwd,
            config=config,
            env=env,
            timeout=timeout,
            max_message=max_message,
        )
        self._finite = finite
        self._pipeline = checks.count("pipeline", pipeline, least=1)

    def open(self) -> None:
        self._child = 0  # how many children came before the current one
        self._asked: deque[tuple[str, Emitted | None]] = deque()
        self._active = self._over = False
        self._burst = 1
        self._start(again=self.task.reopened)

    def next_tuple(self) -> None:
        if self._over:
            return self.end()
        began = time.monotonic()
        if len(self._asked) >= self._pipeline:  # a new child has yet to answer `activate`
            self._await_answers()
            return None
        for _ in range(self._burst):
            self._ask("next")
        quick = self._await_answers() >= self._burst and time.monotonic() - began < QUICK
        self._burst = min(2 * self._burst, self._pipeline) if quick else max(self._burst // 2, 1)
        return None

    def ack(self, id: Emitted) -> None:
        if id.child == self._child:
            self._ask("ack", id)
            if len(self._asked) >= self._pipeline or not self._active:
                self._await_answers()

    def fail(self, id: Emitted) -> None:
        if id.child == self._child:
            self._ask("fail", id)
            self._await_answers()
        else:
            self._send(id)

    def activate(self) -> None:
        self._switch(active=True)

    def deactivate(self) -> None:
        self._switch(active=False)

    def _switch(self, *, active: bool) -> None:
        self._active = active
        if not self._over:
            self._ask("activate" if active else "deactivate")
            self._await_answers()

    def _ask(self, command: str, about: Emitted | None = None) -> None:
        self._asked.append((command, about))
        self._channel.send(encode({"command": command, "id": about.message.id if about else None}))

    def _await_answers(self) -> int:
        """Waits until every command is answered. Returns how many tuples the child emitted."""
        emitted = 0
        while self._asked:
            try:
                emitted += self._take(self._await(repr(self._asked[0][0])))
            except Fault as fault:
                self._handle_fault(fault)
                break  # return to the engine so that it recovers, even if every child dies at once
        return emitted

    def _take(self, message: Message) -> bool:
        """Handles a message from the child. Returns whether it was an emit."""
        if message.command == "emit":
            self._send(Emitted(self._child, message))
            if not message.task:
                self._send_task_ids(message)
            return True
        if message.command == "sync":
            self._asked.popleft()
        elif not self._handle_report(message):
            raise Fault(f"sent the command {message.command!r}, which a spout does not have")
        return False

    def _send(self, emitted: Emitted) -> None:
        message = emitted.message
        values, id = self._values(message), None if message.id is None else emitted
        if message.task:  # Storm takes 0 to mean no task; here it is a spout's id
            self.emit_direct(message.task, values, id=id, stream=message.stream or None)
        else:
            self.emit(values, id=id, stream=message.stream or None)

    def _handle_fault(self, fault: Fault) -> None:
        undelivered_fails = [about for command, about in self._asked if command == "fail" and about]
        self._asked.clear()
        self._child += 1
        if self._finite and self._channel.process.child.returncode == 0:
            self._over = True
            self._channel.close()
            self.end()
        else:
            self._replace(fault)
            if self._active:
                self._ask("activate")
        for emitted in undelivered_fails:
            self._send(emitted)
