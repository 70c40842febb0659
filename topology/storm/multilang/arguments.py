"""Checks the arguments of `ShellSpout` and `ShellBolt`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import seconds

from .messages import plain

Command = Sequence[str | os.PathLike[str]]

TIMEOUT_KEY = "topology.subprocess.timeout.secs"


def checked_command(command: object) -> list[str]:
    if isinstance(command, list | tuple) and command:
        words = [os.fspath(word) if isinstance(word, os.PathLike) else word for word in command]
        if all(isinstance(word, str) and "\0" not in word for word in words):
            return words
    raise TopologyError(
        f"command must be a list of words, like ['node', 'split.js'], not {command!r}. It is "
        "not run through a shell."
    )


def checked_config(config: object) -> dict[str, Any]:
    if not isinstance(config, Mapping):
        raise TopologyError(f"config must be a dict, not {config!r}.")
    if config.get(TIMEOUT_KEY) is not None:
        seconds(TIMEOUT_KEY, config[TIMEOUT_KEY])
    found: dict[str, Any] = {}
    for key, value in config.items():
        try:
            found |= plain({key: value})
        except ValueError as error:
            raise TopologyError(f"config[{key!r}] cannot go to a child: {error}.") from None
    return found


def checked_env(env: object) -> dict[str, str]:
    if not isinstance(env, Mapping):
        raise TopologyError("env must be a dict, such as {'NAME': 'value'}.")
    for name, value in env.items():
        if not isinstance(name, str) or not isinstance(value, str):
            raise TopologyError(f"env must map text to text, and its entry {name!r} does not.")
    return dict(env)
