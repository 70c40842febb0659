from collections import Counter

import pytest
from parts import Do, numbers

from rainband.actors import simulate
from rainband.topology.storm.context import last_targets


@pytest.mark.parametrize("retries", [0, 1], ids=["sent", "kept back"])
def test_the_targets_are_right_when_a_shuffle_passes_over_a_slow_task(retries):
    def send(bolt, tup):
        bolt.emit([tup.n, "x" * 20_000])
        bolt.emit([tup.n, *last_targets(bolt)], stream="told")

    def take(bolt, tup):
        bolt.sleep(0.05 * bolt.task.index)
        bolt.emit([tup.n, bolt.task.id])

    topology, source = numbers(500)
    outputs = {"default": ["n", "ballast"], "told": ["n", "task"]}
    sent = topology.bolt("send", Do(send, outputs), inputs=source, retries=retries)
    taken = topology.bolt("take", Do(take, ["n", "task"]), inputs=sent, tasks=2)
    result = simulate(topology, collect=[sent["told"], taken])
    assert sorted(map(tuple, result[sent["told"]])) == sorted(map(tuple, result[taken]))
    tasks = Counter(tup.task for tup in result[taken])
    assert retries or tasks[2] > tasks[3]
