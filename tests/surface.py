"""Lists all that a release promises to keep. scripts/surface writes it to surface.txt."""

import re
from pathlib import Path

import click
import griffe

import rainband.topology
from rainband.actors import Simulation
from rainband.actors.console import cli
from rainband.actors.console.render import prometheus
from rainband.actors.console.web import server
from rainband.actors.status.bottleneck import Bottleneck
from rainband.topology import Spout, Topology, Tumbling

LISTED = Path(__file__).with_name("surface.txt")
MODULES = ["topology", "topology.agg", "topology.connectors", "topology.storm"]
MODULES += ["actors", "actors.conformance"]
# Users get these from Rainband, and never build one.
HANDED_OUT = {"Batch", "Handle", "Result", "Status", "Stream", "Table", "Tuple", "Window"}
UNTYPED = "???"
OPERATORS = {"__getitem__", "__getattr__", "__iter__", "__next__", "__len__", "__enter__"}


class Names:
    """The exported names, then every type of Rainband's that their annotations lead to."""

    def __init__(self):
        place = Path(rainband.topology.__file__).parents[2]
        self.package = griffe.load("rainband", search_paths=[place], allow_inspection=False)
        self.met = []

    def lines(self):
        exported = set()
        for name in MODULES:
            module = self.package[name]
            yield f"\n# rainband.{name}"
            for member in map(final, (module[str(name)] for name in sorted(module.exports))):
                exported.add(member.path)
                if not member.is_module:
                    yield from self.describe(member, built=member.name not in HANDED_OUT)
        yield "\n# Types that are not exported, but can be met"
        found = {}
        while self.met:
            member = final(self.package[self.met.pop().removeprefix("rainband.")])
            if member.path not in exported:
                exported.add(member.path)
                found[member.name, member.path] = list(self.describe(member, built=False))
        for _, lines in sorted(found.items()):
            yield from lines

    def describe(self, member, *, built):
        if member.is_function:
            yield self.function(member)
        elif member.is_attribute:
            yield f"{member.name} = {self.type(member.value)}"
        elif member.is_class:
            yield from self.cls(member, built)

    def cls(self, cls, built):
        """What it inherits from an unexported class counts as its own."""
        bases = [base for base in cls.mro() if base.name in rainband.topology.__all__]
        outside = [str(b) for b in cls.bases if not b.canonical_path.startswith("rainband.")]
        names = ", ".join([base.name for base in bases[:1]] + outside)
        yield f"class {cls.name}" + (f"({names})" if names else "")
        inherited = bases[0].all_members if bases else {}
        for name, member in sorted(cls.all_members.items()):
            wanted = name in OPERATORS or (built and name == "__init__") or name[0] != "_"
            if cls.name == "Tuple":
                wanted |= f"`{name}" in rainband.topology.Tuple.__doc__
            if wanted and (name not in inherited or name == "__init__"):
                member = final(member)
                yield "    " + (self.function if member.is_function else self.attribute)(member)

    def attribute(self, attribute):
        on_class = "class-attribute" in attribute.labels
        on_class &= "dataclass" not in attribute.parent.labels
        default = f" = {attribute.value}" if on_class and attribute.value else ""
        typed = self.type(attribute.annotation)
        return f"{attribute.name}: {typed}{default.replace(' = NOT_RUNNING', '')}"

    def function(self, function):
        parts, kinds = [], [p.kind.name for p in function.parameters]
        for at, parameter in enumerate(function.parameters):
            kind, before = kinds[at], kinds[:at]
            if kind == "keyword_only" and not {"keyword_only", "var_positional"} & {*before}:
                parts.append("*")
            if parameter.name != "self":
                stars = {"var_positional": "*", "var_keyword": "**"}.get(kind, "")
                default = "" if stars or parameter.default is None else f" = {parameter.default}"
                typed = self.type(parameter.annotation)
                parts.append(f"{stars}{parameter.name}: {typed}{default}")
            if kind == "positional_only" and kind not in kinds[at + 1 :] and parts:
                parts.append("/")
        prefix = "async def" if "async" in function.labels else "def"
        returns = self.type(function.returns)
        return f"{prefix} {function.name}({', '.join(parts)}) -> {returns}"

    def type(self, annotation):
        if annotation is None:
            return UNTYPED
        for part in annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ():
            path = getattr(part, "canonical_path", "")
            self.met += [path] if path.startswith("rainband.") else []
        return str(annotation)


def final(member):
    return member.final_target if member.is_alias else member


def commands():
    for name, command in [("", cli.rainband), *sorted(cli.rainband.commands.items())]:
        yield f"rainband {name}".strip()
        for parameter in command.params:
            info = parameter.to_info_dict()
            words = parameter.opts + parameter.secondary_opts
            if isinstance(parameter, click.Argument):
                words = [parameter.name.upper() + "..." * (parameter.nargs < 0)]
            elif not info["is_flag"]:
                words.append("|".join(info["type"].get("choices", ())) or info["type"]["name"])
            words += ["(required)"] * parameter.required
            words += [f"(${parameter.envvar})"] * bool(parameter.envvar)
            words += [f"= {info['default']}"] * isinstance(info["default"], (str, int))
            yield "    " + " ".join(words)


def routes():
    for route in server.Api(None).application(None).router.routes():
        if route.method != "HEAD":
            yield f"{route.method} {re.sub(r'{slash}', '/', route.resource.canonical)}"
    yield from (f"    {{action}}: {action}" for action in server.ACTIONS)


def metrics():
    """Those of a run that has every feature in use."""
    topology = Topology("all")
    rows = topology.spout("rows", Ticking(), event_time="at")
    rows.by("at").window(Tumbling(1)).apply(len, outputs="n")
    with Simulation(topology) as simulation:
        simulation.advance(5)
        status = simulation.status()
    vars(status)["bottleneck"] = Bottleneck("rows", "source", "", "")
    return sorted(re.findall(r"^# TYPE (.*)", prometheus.render([status]).decode(), re.MULTILINE))


class Ticking(Spout):
    outputs = ["at"]

    def next_tuple(self):
        self.emit([self.now()])
        self.sleep(0.01)

    def backlog(self):
        return 1


def listing():
    sections = [*Names().lines(), "\n# The command", *commands(), "\n# Routes", *routes()]
    sections += ["\n# Metrics", *metrics()]
    return "\n".join(sections).lstrip() + "\n"


if __name__ == "__main__":
    LISTED.write_text(listing())
