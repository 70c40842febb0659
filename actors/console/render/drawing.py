"""Writes a topology's graph as DOT or Mermaid, for tools that draw it."""

import re

from rainband.actors.status.steps import Edge, edges
from rainband.topology.core.graph import DEFAULT, Graph, Step


def shape(graph: Graph) -> tuple[list[Step], list[Edge]]:
    steps = [step for step in graph.steps.values() if not step.in_driver]
    return steps, edges({}, graph)


def dot(graph: Graph) -> str:
    def quoted(text: str) -> str:
        return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("&", "&amp;") + '"'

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
        return '"' + re.sub(r"[^\w (),./-]", lambda sign: f"#{ord(sign[0])};", text) + '"'

    steps, edges = shape(graph)
    ids = {step.name: f"n{number}" for number, step in enumerate(steps)}
    lines = ["flowchart LR"]
    for step in steps:
        form = "([{}])" if step.is_spout else "[({})]" if step.commits else "[{}]"
        lines.append(f"  {ids[step.name]}{form.format(quoted(_title(step)))}")
    lines += [f"  {ids[e.source]} -->|{quoted(_label(e))}| {ids[e.target]}" for e in edges]
    return "\n".join(lines)


def _title(step: Step) -> str:
    title = f"{' > '.join(step.names)} ({len(step.tasks)})"
    return f"{title}, unbounded state" if step.unbounded else title


def _label(edge: Edge) -> str:
    return edge.grouping if edge.stream == DEFAULT else f"{edge.stream}, {edge.grouping}"
