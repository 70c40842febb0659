"""Names the streams that can be watched, and finds where each is in the running steps."""

from rainband.topology.core.graph import DEFAULT, ERRORS, Graph, tail_stream

Place = tuple[str, str]  # a step and one of its streams


def watchable(graph: Graph) -> dict[str, tuple[Place, tuple[Place, ...]]]:
    """Maps each "step" and "step.stream" to the stream that it names, and to the places to tap.

    The errors of a query include those of its other steps, which are called `query/...`.
    """
    taps: dict[Place, Place] = {}
    for step in (step for step in graph.steps.values() if not step.in_driver):
        own = [(step.name, name) for name in step.streams if not name.startswith("__")]
        taps |= {place: place for place in [*own, *((name, DEFAULT) for name in step.guests)]}
        taps |= {(name, ERRORS): (step.name, tail_stream(name, ERRORS)) for name in step.tails}
    queries = {name for step in graph.steps.values() for name in step.notes}
    found = {}
    for (name, stream), tap in taps.items():
        parts = [
            other
            for (part, its), other in (taps.items() if name in queries else ())
            if stream == its == ERRORS and part.startswith(f"{name}/")
        ]
        found[f"{name}.{stream}"] = entry = (name, stream), (tap, *parts)
        found |= {name: entry} if stream == DEFAULT else {}
    return found
