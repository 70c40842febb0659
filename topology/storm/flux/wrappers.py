"""Python versions of Flux's wrapper classes. Their methods keep their Java names."""

from collections.abc import Mapping, Sequence
from typing import Any

from rainband.topology.components.base import Bolt
from rainband.topology.core.graph import DEFAULT
from rainband.topology.core.tuples import Tuple

from ..multilang import ShellBolt, ShellSpout
from ..multilang.arguments import Command, checked_config, checked_env
from ..multilang.shell import ShellComponent


class _Wrapper(ShellComponent):
    outputs: dict[str, Sequence[str]]

    def __init__(
        self, command: Command, fields: Sequence[str] | None = None, **options: Any
    ) -> None:
        super().__init__(command, outputs={DEFAULT: fields} if fields else {}, **options)

    def setDefaultStream(self, fields: Sequence[str]) -> None:
        self.setNamedStream(DEFAULT, fields)

    def setNamedStream(self, name: str, fields: Sequence[str]) -> None:
        self.outputs[name] = fields

    def addComponentConfig(self, key: str, value: Any) -> None:
        self._config |= checked_config({key: value})

    def setEnv(self, env: Mapping[str, str]) -> None:
        self._env = checked_env(env)


class FluxShellBolt(_Wrapper, ShellBolt):
    pass


class FluxShellSpout(_Wrapper, ShellSpout):
    pass


class LogInfoBolt(Bolt):
    def process(self, tup: Tuple) -> None:
        self.log.info("%r", tup)


WRAPPERS: dict[str, type] = {
    f"{package}.flux.wrappers.{name}": cls
    for package in ("org.apache.storm", "backtype.storm")
    for name, cls in (
        ("bolts.FluxShellBolt", FluxShellBolt),
        ("spouts.FluxShellSpout", FluxShellSpout),
        ("bolts.LogInfoBolt", LogInfoBolt),
    )
}
