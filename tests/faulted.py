"""Simulates with faults, and checks that they happened."""

from unittest import mock

from rainband.actors import simulate
from rainband.actors.simulation.world import World


def simulate_faults(topology, *, faults, **options):
    """Calls `simulate`, and fails unless each kind of fault that was asked for took effect.

    A run that is too short for the faults' spacing would otherwise pass with none.
    """
    with mock.patch.object(World, "close", autospec=True, side_effect=World.close) as close:
        result = simulate(topology, faults=faults, **options)
    (world,) = close.call_args.args
    happened = world.injected.copy()
    # These three kinds wait for the next frame, or for the next use of the store.
    happened["drops"] -= world.wires.drops_due
    happened["delays"] -= len(world.wires.delays_due)
    happened["store_failures"] -= world.store_failures_due
    asked = [kind for kind, count in vars(faults).items() if count and kind != "spacing"]
    missed = [kind for kind in asked if not happened[kind]]
    assert not missed, f"the run met no {' and no '.join(missed)}; lower the spacing of {faults}"
    assert any(result.restarts.values()) or not faults.crashes, "no crash led to a restart"
    return result
