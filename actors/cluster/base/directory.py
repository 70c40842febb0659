"""Finds a topology's coordinator actor from the topology's name.

The coordinator of a submitted topology is named `submitted/<generation>/<name>`. Its replacement
takes the next generation while the old one still runs. Actor names are unique, so Ray itself
refuses a second replacement at the same time.

The coordinator of a topology that ends with its driver is named `started/<random>/<name>`, so it
never clashes with another.
"""

from dataclasses import dataclass
from typing import Any

import ray

# Ray's namespace for all of Rainband's actors. The name of a task's actor includes its node and
# port, so a topology can see where the tasks of other topologies are.
NAMESPACE = "rainband"


@dataclass(frozen=True, order=True)
class Entry:
    name: str
    started: bool  # by `run` or `start`
    number: int

    @property
    def actor_name(self) -> str:
        return f"{'started' if self.started else 'submitted'}/{self.number}/{self.name}"

    def actor(self) -> Any | None:
        try:
            return ray.get_actor(self.actor_name, NAMESPACE)
        except ValueError:
            return None


def actor_names() -> list[str]:
    actors = ray.util.list_named_actors(all_namespaces=True)
    return [actor["name"] for actor in actors if actor["namespace"] == NAMESPACE]


def entries() -> list[Entry]:
    """Lists the coordinators. If several share a name, the first is the current one."""
    found = []
    for name in actor_names():
        match name.split("/", 2):
            case ["submitted" | "started" as kind, number, topology] if number.isdecimal():
                found.append(Entry(topology, kind == "started", int(number)))
    return sorted(found)
