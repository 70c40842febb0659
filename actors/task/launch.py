"""Picks the executor for a task."""

from typing import Any

from .bolt import BoltExecutor
from .executor import Executor, Shell
from .protocol import TaskSpec
from .spout import SpoutExecutor


def new_executor(spec: TaskSpec, shell: Shell) -> Executor[Any]:
    return SpoutExecutor(spec, shell) if spec.step.is_spout else BoltExecutor(spec, shell)
