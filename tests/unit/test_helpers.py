"""The helpers that other tests rely on to fail, and to say why."""

import pytest
from faulted import simulate_faults
from parts import forward, numbers, until

from rainband.actors import Faults, Simulation


def test_a_wait_that_times_out_shows_the_last_status():
    topology, source = numbers(0)
    topology.bolt("relay", forward(), inputs=source)
    with Simulation(topology, feed=[source]) as sim:
        sim.crash("relay")
        shown = r"(?s)still \[\].*sim: 'test' is running.*of 'relay'.*restarts=1 last_death="
        with pytest.raises(AssertionError, match=shown):
            until(list, 0)


@pytest.mark.parametrize(
    ("faults", "missed"),
    [
        (Faults(crashes=1, spacing=10**9), "crashes"),
        (Faults(store_failures=1, spacing=1), "store_failures"),  # the run has no store
    ],
)
def test_a_fault_that_never_takes_effect_fails_the_test(faults, missed):
    topology, source = numbers(10)
    topology.bolt("relay", forward(), inputs=source)
    with pytest.raises(AssertionError, match=f"the run met no {missed}"):
        simulate_faults(topology, faults=faults)
