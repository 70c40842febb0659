"""`submit(replace=True)` hands the state over, or leaves the old topology as it was."""

import pytest
from operated import Sum, exact_count, summing
from parts import until

from rainband.actors import submit
from rainband.topology import TopologyFailed

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("cluster")]


class CannotOpen(Sum):
    def open(self):
        raise OSError("no model")


class Fails(Sum):
    def process(self, tup):
        raise ValueError("a bug")


@pytest.mark.slow
def test_the_same_location_may_be_another_folder():
    # Each coordinator has a memory:// of its own, as each node has a disk of its own.
    with submit(summing("moved", tasks=1, checkpoints="memory://moved")) as old:
        before = until(lambda: exact_count(old))
    with submit(summing("moved", tasks=1, checkpoints="memory://moved"), replace=True) as new:
        try:
            assert new.status().checkpoints.resumed and exact_count(new) >= before
        finally:
            new.kill(drain=False)


@pytest.mark.long
def test_a_failed_replacement_keeps_the_task_counts_of_a_rebalance():
    with submit(summing("grown", tasks=1)) as handle:
        try:
            handle.rebalance(tasks={"sum": 2})
            with pytest.raises(TopologyFailed, match="no model"):
                submit(summing("grown", CannotOpen(), tasks=1), replace=True)
            assert len(handle.status().steps["sum"].tasks) == 2
            before = exact_count(handle)
            until(lambda: exact_count(handle) > before)
        finally:
            handle.kill(drain=False)


@pytest.mark.long
def test_a_failed_topology_outlasts_a_failed_replacement(tmp_path):
    def version(bolt, **settings):
        return summing("twice", bolt, tasks=1, checkpoints=tmp_path, **settings)

    with submit(version(Sum())) as handle:
        before = until(lambda: exact_count(handle))
    with submit(version(Fails(), max_restarts=0), replace=True) as handle:
        with pytest.raises(TopologyFailed, match="a bug"):
            handle.wait(60)
        with pytest.raises(TopologyFailed, match="no model"):
            submit(version(CannotOpen(), step="renamed", drop_state=["sum"]), replace=True)
    with submit(version(Sum()), replace=True) as handle:
        try:
            assert handle.status().checkpoints.resumed and exact_count(handle) >= before
        finally:
            handle.kill(drain=False)
