"""Describes a planned topology in text, for `Topology.describe`."""

from ..core.graph import DEFAULT, PARTIALS, Graph, Input, Rule, Step, tail_stream


def describe(graph: Graph) -> str:
    mechanism = graph.mechanism if graph.mechanism != "none" else "no replay"
    lines = [f"{graph.name}: {len(graph.tasks)} task(s), {mechanism}"]
    for step in graph.steps.values():
        lines.append(f"{' > '.join(step.names)} [{', '.join(_traits(graph, step))}]")
        lines += dict.fromkeys(f"    from {_source(source)}" for source in step.inputs)
        lines += [f"    {name}: {step.notes[name]}" for name in step.names if name in step.notes]
        lines += [f"    keeps without bound: {step.unbounded}"] if step.unbounded else []
    return "\n".join(lines)


def _traits(graph: Graph, step: Step) -> list[str]:
    auto = step.auto and f"{step.auto.least} to {step.auto.most}"
    traits = [f"{auto or len(step.tasks)} task(s)"]
    bound = step.state_memory or graph.settings.state_memory
    state = f"state with {bound:,} bytes in memory" if bound else "state"
    traits += [state] * step.stateful + ["sink"] * step.commits
    table = step.tables.get(tail_stream(step.tails[-1]) if step.tails else DEFAULT)
    traits += [f"a table by {', '.join(table.key) or 'no key'}"] if table else []
    combines = step.combines or any(tail_stream(t, PARTIALS) in step.streams for t in step.tails)
    traits += ["a partial aggregate"] * combines
    return traits + ([f"event time from {step.timing.field}"] if step.timing else [])


def _source(source: Input) -> str:
    step, name = source.origin
    stream = "" if name in (DEFAULT, PARTIALS) else f"[{name.removeprefix('__')!r}]"
    keys = "" if source.rule is Rule.FORWARD else ", ".join(source.fields)
    return f"{step}{stream}.{source.rule.value}({keys})"
