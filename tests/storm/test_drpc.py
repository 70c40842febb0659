import asyncio
import contextlib
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from parts import Count, Do, until
from web import ask, server

from rainband.actors import Simulation, simulate, start
from rainband.actors.control import drpc
from rainband.actors.control.events import Ask
from rainband.topology import AsyncBolt, ListSpout, Topology, TopologyError, TopologyFailed
from rainband.topology.storm import DrpcReply, DrpcSpout, RequestBolt, RequestFailed

REACH = runpy.run_path(Path(__file__).parents[2] / "scripts/examples/reach.py")


def reach(url):
    return len({f for user in REACH["posters"](url) for f in REACH["followers"](user)})


@pytest.mark.ray
@pytest.mark.slow
def test_reach_from_python_and_over_http(cluster):
    urls = [f"example.com/{n}" for n in range(12)] + ["unknown"]
    with start(REACH["topology"]) as handle, ThreadPoolExecutor(6) as pool, server() as port:
        assert [*pool.map(lambda url: handle.call("reach", url), urls)] == [*map(reach, urls)]
        assert ask(port, "/drpc/reach/example.com/a%20b") == (200, reach("example.com/a b"))
        assert ask(port, "/drpc/reach") == (200, 0)
        assert ask(port, "/drpc/reach", b"example.org", {}) == (200, reach("example.org"))
        assert ask(port, "/drpc/other/x")[0] == 404
        assert ask(port, "/drpc/reach/x", None, {"Sec-Fetch-Site": "cross-site"})[0] == 403
        assert cluster.kill_task(handle, *handle.status().steps["add"].tasks)
        with contextlib.suppress(RequestFailed):  # it may meet the fault, but is never wrong
            assert handle.call("reach", urls[0]) == reach(urls[0])
        until(lambda: handle.status().restarts["add"] and handle.status().state == "running")
        assert handle.call("reach", urls[1]) == reach(urls[1])


class Slowly(AsyncBolt):
    outputs = ["request", "n"]

    async def process(self, tup):
        await asyncio.sleep(tup.n / 10)
        self.emit([tup.request, 12 // tup.n])


class Total(RequestBolt):
    outputs = ["request", "total"]

    def process(self, tup):
        if tup.n == 2:
            self.fail(tup)
        self.requests[tup.request] = self.requests.get(tup.request, 0) + tup.n

    def finish_request(self, request):
        if request in self.requests:
            self.emit([request, self.requests[request]])


def totals(many=False, **settings):
    topology = Topology("totals", **settings)
    numbers = topology.spout("calls", DrpcSpout("total"), tasks=2).flat_map(
        lambda tup: [(tup.request, n) for n in tup.args], outputs=["request", "n"]
    )
    shares = topology.bolt("slowly", Slowly(), inputs=numbers, tasks=2)
    total = topology.bolt("total", Total(), inputs=shares.by("request"), tasks=2)
    total.into(DrpcReply(many=many), tasks=2)
    return topology


@pytest.mark.parametrize("guarantee", ["at_least_once", "exactly_once"])
def test_a_failure_raises_at_the_caller_and_the_topology_goes_on(guarantee):
    with Simulation(totals(guarantee=guarantee)) as run:
        assert run.call("total", [1, 2, 3]) == 22
        with pytest.raises(RequestFailed, match=r"'slowly' raised ZeroDivisionError(.|\n)*12 //"):
            run.call("total", [1, 0])
        with pytest.raises(RequestFailed, match=r"failed one of its tuples|called fail\(\)"):
            run.call("total", [1, 6])
        with pytest.raises(RequestFailed, match="0 results"):
            run.call("total", [])
        with pytest.raises(TimeoutError, match="no result in 1 s"):
            run.call("total", [100], timeout=1)
        with pytest.raises(TopologyError, match="Did you mean 'total'"):
            run.call("totl", [])
        assert run.call("total", [4]) == 3
        run.advance(20)
        assert not any(
            run._world.process("total", n).runner.executor.component.requests for n in (0, 1)
        )


@pytest.mark.parametrize("guarantee", ["at_least_once", "exactly_once"])
@pytest.mark.parametrize("delay", [0, 0.05, 0.15, 0.3001, 0.302, 0.305])
def test_a_crash_never_gives_a_partial_result(guarantee, delay):
    with Simulation(totals(guarantee=guarantee)) as run:
        world = run._world
        world.handle(Ask(99, drpc.invocation("total", [1, 3], 30)))
        end = world.timeline.now + delay
        world.run(lambda: world.timeline.now >= end)
        world.crash(world.process("total", 0).life)
        world.crash(world.process("total", 1).life)
        world.run(lambda: 99 in world.replies)
        reply = world.replies[99]
        assert isinstance(reply.error, RequestFailed) or drpc.result(reply.value) == 16
        assert run.call("total", [1, 3]) == 16
        assert run.status().restarts["total"] == 2


def test_a_call_can_read_state_and_other_errors_still_fail_the_run():
    class Ledger(Count):
        outputs = ["request", "count"]

        def process(self, tup):
            if tup._input == "call":
                self.emit([tup.request, self.state.get(tup.args, 0)])
            else:
                self.state[tup.n] = self.state.get(tup.n, 0) + 1 // tup.n

    topology = Topology("state")
    rows, asked = (
        topology.spout("rows", ListSpout([], fields=["n"])),
        topology.spout("calls", DrpcSpout("count")),
    )
    inputs = {"row": rows.by("n"), "call": asked.by("args")}
    topology.bolt("ledger", Ledger(), inputs=inputs, tasks=2).into(DrpcReply(many=True))
    with Simulation(topology, feed=[rows]) as run:
        run.send(rows, [[1], [1]])
        assert run.call("count", 1) == [2]
        with pytest.raises(TopologyFailed, match="'ledger' raised ZeroDivisionError"):
            run.send(rows, [[0]])


def test_odd_args_a_rejected_record_and_a_retried_finish():
    class Shaky(Total):
        tried = False

        def process(self, tup):
            return self.reject(tup.n, ValueError("odd")) if tup.n < 0 else super().process(tup)

        def finish_request(self, request):
            self.tried = not self.tried
            assert not self.tried
            super().finish_request(request)

    topology = Topology("shaky")
    numbers = topology.spout("calls", DrpcSpout("f")).by("args")
    pairs = Do(lambda b, t: [b.emit([t.request, n]) for n in t.args], ["request", "n"])
    shaky = topology.bolt(
        "shaky", Shaky(), inputs=topology.bolt("n", pairs, inputs=numbers), retries=1
    )
    shaky.into(DrpcReply())
    with Simulation(topology, collect=[shaky.errors]) as run:
        for args, said in (
            ({"a": 1}, "a dict cannot be a grouping key"),
            ((1, -1), "ValueError: odd"),
        ):
            with pytest.raises(RequestFailed, match=said):
                run.call("f", args)
        assert run.call("f", (1, 3)) == 4


def test_mistakes_are_refused_before_the_start():
    with pytest.raises(TopologyError, match="Use at_least_once"):
        simulate(totals(guarantee="at_most_once"))
    topology = Topology("no reply")
    topology.spout("calls", DrpcSpout("f")).into(Do(lambda bolt, tup: None))
    with pytest.raises(TopologyError, match="must lead to one DrpcReply"):
        simulate(topology)
