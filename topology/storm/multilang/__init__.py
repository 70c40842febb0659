"""Storm's multilang protocol: components in any language, each task with a child process."""

from .bolt import ShellBolt
from .spout import ShellSpout

__all__ = ["ShellBolt", "ShellSpout"]
