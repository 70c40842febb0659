"""`simulate`, which does what `run` does without Ray or sockets."""

import math
from collections.abc import Iterable

from rainband.topology import Stream, Topology
from rainband.topology.core.times import Duration, seconds

from ..collect import STEP, CollectSink
from ..status.result import Result
from .faults import Faults
from .world import World


def simulate(
    topology: Topology,
    *,
    collect: Iterable[Stream] = (),
    seed: int = 0,
    faults: Faults | None = None,
    timeout: Duration | None = None,
) -> Result:
    """Runs a topology to its end in this thread, on a virtual clock, and returns the result.

    Components and values are pickled as they are on Ray. In a component, `self.now()` and
    `time.sleep` use the virtual clock. A `checkpoints=` location is read and written, as in `run`.

    Args:
        topology: the topology to run.
        collect: the streams whose tuples the result should hold.
        seed: decides all random delays and faults. The same seed gives the same run.
        faults: the faults to inject. By default there are none.
        timeout: how much virtual time the run may take before `TimeoutError` is raised.
    """
    limit = math.inf if timeout is None else seconds("timeout", timeout)
    if not isinstance(faults, Faults | None):
        raise TypeError(f"faults must be like Faults(crashes=2), not {faults!r}.")
    sink = CollectSink(collect)
    world = World(sink.compile(topology), {STEP: sink}, seed, faults or Faults())
    try:
        outcome = world.run(until=lambda: world.timeline.now > limit)
        if outcome is None:
            raise TimeoutError(f"{topology.name!r} did not end in {limit:g} simulated seconds.")
        return Result(outcome, sink.committed())
    except Exception as error:
        given = f"seed={seed}" + (f", faults={faults!r}" if faults else "")
        error.add_note(f"To repeat this run: simulate(..., {given})")
        raise
    finally:
        world.close()
