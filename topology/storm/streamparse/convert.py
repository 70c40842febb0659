"""Converts a streamparse `Topology` class to a Rainband `Topology`."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rainband.topology.builder import Topology
from rainband.topology.components.base import Bolt, Spout
from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.extras import require
from rainband.topology.plan import ordering
from rainband.topology.streams import Subscription

from .. import config as storm_config
from .. import java, wiring
from ..multilang import ShellBolt, ShellSpout
from . import project as projects
from .bolts import host_bolt
from .host import can_host
from .renaming import to_rainband
from .spouts import host_spout

_PENDING = "topology.max.spout.pending"
# Storm always sets these, so components read them without a default.
_DEFAULTS = {"topology.debug": False, "topology.workers": 1}


def from_streamparse(
    cls: type,
    *,
    name: str | None = None,
    project: str | os.PathLike[str] | None = None,
    environment: str | None = None,
    config: Mapping[str, Any] | None = None,
    replace: Mapping[str, Spout | Bolt] | None = None,
    hosted: bool = True,
    **settings: Any,
) -> Topology:
    """Builds a topology from a subclass of `streamparse.Topology`.

    Args:
        cls: the subclass.
        name: the topology's name, by default that of the class.
        project: the folder that holds config.json and src/.
        environment: one of the `envs` in config.json. It is also the key into a `par` that is a
            dict.
        config: Storm settings, which override those of the environment and of the class.
        replace: Rainband components to use instead of some of the topology's, by name.
        hosted: whether Python components run inside their tasks. If False, they run as child
            processes, through multilang.
        **settings: arguments of `Topology`, which override all Storm settings.
    """
    require("streamparse", "streamparse", "from_streamparse")
    specs = _specs(cls)
    replace = replace or {}
    if unknown := replace.keys() - specs.keys():
        wrong = min(unknown)
        raise TopologyError(
            f"{cls.__name__} has no {wrong!r} to replace. {checks.choices(wrong, specs)}"
        )
    home = projects.read(None if project is None else Path(project).absolute(), environment)
    name = cls.__name__ if name is None else name
    shared = {**_DEFAULTS, **home.options, **vars(cls)["config"], **(config or {})}
    shared["topology.name"] = name
    confs = {key: shared | json.loads(spec.config) for key, spec in specs.items()}
    chosen = storm_config.settings(shared)
    # Storm has a pending limit for each spout, but Rainband has one for all: take the lowest.
    limits = [{_PENDING: confs[key].get(_PENDING)} for key in specs if not specs[key].inputs]
    if pending := [found["max_pending"] for found in map(storm_config.settings, limits) if found]:
        chosen["max_pending"] = min(pending)
    topology = Topology(name, **chosen | settings)

    sources = {key: [source.componentId for source in spec.inputs] for key, spec in specs.items()}
    for key in ordering.in_order(sources):
        spec, conf = specs[key], confs[key]
        component: Any
        if key in replace:
            component, tick = replace[key], storm_config.tick(conf)
        else:
            component, tick = _component(spec, conf, home, hosted)
        tasks = _tasks(spec, home.environment)
        if spec.inputs:
            inputs = [_subscription(topology, key, *pair) for pair in spec.inputs.items()]
            topology.bolt(key, component, inputs=inputs, tasks=tasks, tick=tick)
        else:
            topology.spout(key, component, tasks=tasks)
    return topology


def _specs(cls: Any) -> dict[str, Any]:
    import streamparse

    if not isinstance(cls, type(streamparse.Topology)) or not cls.specs:
        raise TopologyError(f"Expected a subclass of streamparse.Topology, not {cls!r}.")
    return {spec.name: spec for spec in cls.specs}


def _component(
    spec: Any, conf: dict[str, Any], home: projects.Project, hosted: bool
) -> tuple[Spout | Bolt, float | None]:
    """Returns the Rainband component for a spec, and the period of its ticks."""
    import pystorm

    cls, shell = spec.component_cls, spec.component_object.shell
    if shell is None:
        raise _needs_java(spec)
    outputs = {stream: list(info.output_fields) for stream, info in spec.outputs.items()}
    if hosted and issubclass(cls, pystorm.Bolt | pystorm.Spout) and can_host(cls):
        outputs = {to_rainband(stream): fields for stream, fields in outputs.items()}
        if spec.inputs:
            return host_bolt(cls, outputs, conf)
        return host_spout(cls, outputs, conf), None
    command = [shell.execution_command, *([shell.script] if shell.script else [])]
    if command[0] == "streamparse_run":
        command[:1] = [sys.executable, "-m", "streamparse.run"]
    kind = ShellBolt if spec.inputs else ShellSpout
    return kind(command, outputs=outputs, cwd=home.sources, config=conf), storm_config.tick(conf)


def _needs_java(spec: Any) -> TopologyError:
    found = spec.component_object.java_object
    name = found.full_class_name if found else ""
    what = f"the Java class {name}" if found else "a serialized Java object"
    cure = java.cure(f"{name} {spec.component_cls.__name__}", is_spout=not spec.inputs)
    return TopologyError(
        f"{spec.name!r} is {what}, and Rainband runs no JVM. {cure}, and pass it as "
        f"from_streamparse(..., replace={{{spec.name!r}: ...}})."
    )


def _tasks(spec: Any, environment: str | None) -> int:
    if isinstance(spec.par, dict) and environment is None:
        raise TopologyError(
            f"The par of {spec.name!r} depends on the environment. Choose one of "
            f"{', '.join(spec.par)}: end the command with `-- -e NAME`, or pass environment=."
        )
    count: int = spec.par.get(environment, 1) if isinstance(spec.par, dict) else spec.par
    return count


def _subscription(topology: Topology, bolt: str, source: Any, grouping: Any) -> Subscription:
    stream = wiring.stream_of(topology, source.componentId, source.streamId)
    if grouping.fields is not None:
        return stream.by(*grouping.fields) if grouping.fields else stream.global_()
    for kind, subscribe in wiring.GROUPINGS.items():
        if getattr(grouping, kind.lower(), None) is not None:
            return subscribe(stream)
    raise TopologyError(
        f"{bolt!r} reads {source.componentId!r} with a Java grouping, and Rainband runs no JVM. "
        "Use one of streamparse's own, or Grouping.DIRECT and choose the task in emit()."
    )
