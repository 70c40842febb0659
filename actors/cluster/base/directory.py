"""Finding coordinators by their topologies' names.

A submitted one is called `submitted/<generation>/<name>`. Its replacement takes the next generation
while it still runs, so Ray itself refuses a second at the same time. One that ends with its driver
is called `started/<random>/<name>`, and takes no name from anyone.
"""

from dataclasses import dataclass
from typing import Any

import ray

# A task's name in this namespace says where it is, so topologies can count each other's.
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
    """Of those with one name, the first is the one in force."""
    found = []
    for name in actor_names():
        match name.split("/", 2):
            case ["submitted" | "started" as kind, number, topology] if number.isdecimal():
                found.append(Entry(topology, kind == "started", int(number)))
    return sorted(found)
