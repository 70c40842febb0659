"""Receives the errors and logs that a task's Kafka clients report through callbacks."""

import time
from typing import Any

from rainband.topology.components.base import Component

from .settings import ClientSettings

_RECENT = 60.0  # the client repeats an error every 30 s
# librdkafka has one code for every failure of a login, so only the text tells them apart.
_CUT_SHORT = ("disconnect", "transport", "timed out", "local: ")
_NO_TOKEN = "Failed to acquire SASL OAUTHBEARER token"


class ClientEvents:
    """The clients' callbacks. They refer to no client, so that dropping one ends it at once."""

    def __init__(self, component: Component, settings: ClientSettings) -> None:
        self._log = component.log
        self._scrub = settings.scrub
        self._uses_tokens = settings.uses_tokens
        self._last_failure = (-_RECENT, "")
        self.has_worked = component.task.reopened  # whether this run has logged in and seen topics
        self.refusal: Any = None
        self.cut_off = False

    def error(self, error: Any) -> None:
        text = self._scrub(error.str())
        if _NO_TOKEN in text:
            # The client keeps the token that it has, and asks for another in 10 s.
            self._log.warning("%s. The Kafka client will try again.", text.rstrip("."))
            self._last_failure = (time.monotonic(), text)
        elif error.name() == "_AUTHENTICATION" and self._is_final(text):
            self.refusal = error
        elif error.name() != "_ALL_BROKERS_DOWN":
            self.cut_off, self._last_failure = True, (time.monotonic(), text)

    def log(self, _level: int, template: str, *args: Any) -> None:
        self._log.debug("%s", self._scrub(template % args))

    def recent_failure(self) -> str | None:
        at, text = self._last_failure
        return text if time.monotonic() - at < _RECENT else None

    def _is_final(self, text: str) -> bool:
        """Whether a failed login would fail again."""
        if self._uses_tokens and self.has_worked:
            return False  # the token expired while its issuer was down, and the next may be good
        return not any(sign in text.lower() for sign in _CUT_SHORT)
