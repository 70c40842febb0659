"""Writes a topology's graph as DOT or Mermaid, for tools that draw it."""

import re
import textwrap

from rainband.actors.status.steps import Edge, edges
from rainband.topology.core.graph import DEFAULT, Graph, Step

from .tables import harmless

_LINE = 48  # characters of a query


def shape(graph: Graph) -> tuple[list[Step], list[Edge]]:
    steps = [step for step in graph.steps.values() if not step.in_driver]
    return steps, edges({}, graph)


def dot(graph: Graph) -> str:
    def quoted(text: str) -> str:
        text = re.sub(r'(["\\])', r"\\\1", text).replace("&", "&amp;")
        return '"' + text.replace("\n", "\\n") + '"'

    steps, edges = shape(graph)
    ids = {step.name: f"n{number}" for number, step in enumerate(steps)}
    lines = [f"digraph {quoted(graph.name)} {{", "  rankdir=LR;"]
    for step in steps:
        form = "ellipse" if step.is_spout else "cylinder" if step.commits else "box"
        lines.append(f"  {ids[step.name]} [label={quoted(_title(step))}, shape={form}];")
    lines += [f"  {ids[e.source]} -> {ids[e.target]} [label={quoted(_label(e))}];" for e in edges]
    return "\n".join([*lines, "}"])


def mermaid(graph: Graph) -> str:
    def quoted(text: str) -> str:
        text = re.sub(r"[^\w (),./\n-]", lambda sign: f"#{ord(sign[0])};", text)
        return '"' + text.replace("\n", "<br>") + '"'

    steps, edges = shape(graph)
    ids = {step.name: f"n{number}" for number, step in enumerate(steps)}
    lines = ["flowchart LR"]
    for step in steps:
        form = "([{}])" if step.is_spout else "[({})]" if step.commits else "[{}]"
        lines.append(f"  {ids[step.name]}{form.format(quoted(_title(step)))}")
    lines += [f"  {ids[e.source]} -->|{quoted(_label(e))}| {ids[e.target]}" for e in edges]
    return "\n".join(lines)


def _title(step: Step) -> str:
    """Returns a step's names, and below them each one's part of a query."""
    title = f"{' > '.join(step.names)} ({len(step.tasks)})"
    lines = [f"{title}, unbounded state" if step.unbounded else title]
    for name in (name for name in step.names if name in step.notes):
        lines += textwrap.wrap(harmless(step.notes[name]), _LINE, break_on_hyphens=False)
    return "\n".join(lines)


def _label(edge: Edge) -> str:
    return edge.grouping if edge.stream == DEFAULT else f"{edge.stream}, {edge.grouping}"
