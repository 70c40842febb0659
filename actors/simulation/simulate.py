"""`run`, without Ray or sockets."""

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
    """Runs a topology to its end in this thread, on a virtual clock.

    Components and values are pickled as they are on Ray. `self.now()` and `time.sleep` in a
    component are virtual, and so is `timeout`. The same seed gives the same run. A `checkpoints=`
    location is read and written as `run` would.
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
