from dataclasses import dataclass

from parts import numbers

from rainband.topology import StatefulBolt


def test_state_holds_the_drivers_own_classes_and_timers_run_at_the_end(execute):
    @dataclass
    class Total:
        value: int = 0

    class Sum(StatefulBolt):
        outputs = ["key", "total"]

        def process(self, tup):
            self.state.setdefault(tup.n % 3, Total()).value += tup.n
            self.set_timer(tup.n % 3, self.now() + 3600, clock="wall")

        def on_timer(self, key, at, name):
            self.emit([key, self.state[key]])

    topology, source = numbers(3000, tasks=2)
    totals = topology.bolt("sum", Sum(), inputs=source)
    result = execute(topology, totals)
    assert dict(result[totals]) == {key: Total(sum(range(key, 3000, 3))) for key in range(3)}
    assert result.checkpoints.completed >= 2 and result.checkpoints.bytes > 0
