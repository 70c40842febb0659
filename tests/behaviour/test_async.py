import asyncio
import time

import pytest
from parts import Do, numbers, values

from rainband.actors import Faults, simulate
from rainband.topology import AsyncBolt, Bolt, Retry, TopologyError, TopologyFailed, Tumbling, agg


class Await(AsyncBolt):
    outputs = ["n"]

    def __init__(self, function, **settings):
        self.function = function
        vars(self).update(settings)

    async def open(self):
        await asyncio.sleep(0.01)
        self.running, self.seen = 0, set()

    async def process(self, tup):
        self.running += 1
        assert self.running <= self.concurrency
        try:
            await self.function(self, tup)
        finally:
            self.running -= 1


def after(seconds):
    async def call(bolt, tup):
        await asyncio.sleep(seconds(tup.n) if callable(seconds) else seconds)
        bolt.emit(tup)

    return call


@pytest.mark.parametrize("guarantee", ["at_least_once", "exactly_once"])
def test_a_thousand_calls_of_100_ms_take_a_second(guarantee):
    topology, source = numbers(1000, guarantee=guarantee)
    out = topology.bolt("call", Await(after(0.1), concurrency=100), inputs=source)
    result = simulate(topology, collect=[out])
    assert values(result, out) == list(range(1000)) and 1 <= result.seconds < 1.2


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("guarantee", ["at_least_once", "exactly_once"])
def test_checkpoints_and_crashes_lose_no_call(guarantee, seed):
    topology, source = numbers(1000, guarantee=guarantee, checkpoint_interval=0.25)
    out = topology.bolt("call", Await(after(0.1), concurrency=100), inputs=source)
    result = simulate(topology, collect=[out], seed=seed, faults=Faults(crashes=3))
    found = values(result, out)
    assert (found if guarantee == "exactly_once" else sorted(set(found))) == list(range(1000))
    assert any(result.restarts.values())


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.seam
def test_order_is_kept_only_when_asked(execute, ordered):
    topology, source = numbers(40)
    bolt = Await(after(lambda n: 0.3 * (n == 10)), ordered=ordered)
    out = topology.bolt("call", bolt, inputs=source)
    found = [tup.n for tup in execute(topology, out)[out]]
    assert sorted(found) == list(range(40)) and (found == sorted(found)) == ordered


def test_the_rate_holds_over_all_tasks_and_retries():
    async def flaky(bolt, tup):
        if tup.n not in bolt.seen:
            bolt.seen.add(tup.n)
            raise OSError
        bolt.emit([bolt.now()])

    topology, source = numbers(100)
    bolt = Await(flaky, rate=20)
    out = topology.bolt("call", bolt, inputs=source, tasks=2, retries=Retry(1, backoff=0))
    times = values(simulate(topology, collect=[out]), out)
    assert len(times) == 100 and 9.7 < times[-1] - times[0] < 11


def test_a_call_past_its_timeout_is_retried_and_then_a_dead_letter():
    async def hang(bolt, tup):
        bolt.emit(tup)
        await asyncio.sleep(3600 * (tup.n == 2))

    topology, source = numbers(4)
    out = topology.bolt("call", Await(hang), inputs=source, timeout=5, retries=1)
    result = simulate(topology, collect=[out, out.errors])
    assert values(result, out) == [0, 1, 3] and not any(result.restarts.values())
    (error,) = result[out.errors]
    assert (error.error_type, error.attempts, error.record) == ("TimeoutError", 2, {"n": 2})
    assert "timeout of 5 s" in error.message
    with pytest.raises(TopologyFailed, match=r"(?s)timeout of 5 s.*n=2"):
        simulate(topology)


def test_the_watermark_waits_for_calls():
    topology, source = numbers(200)
    slow = topology.bolt("call", Await(after(lambda n: n % 7)), inputs=source.with_time("n"))
    out = slow.window(Tumbling(10)).aggregate(n=agg.count())
    assert [tup.n for tup in simulate(topology, collect=[out])[out]] == [10] * 20


def test_real_sockets_and_threads_work(execute):
    class Client(AsyncBolt):
        outputs = ["n"]

        async def open(self):
            self.server = await asyncio.start_server(self.serve, "127.0.0.1", 0)

        async def serve(self, reader, writer):
            writer.write(await reader.readline())
            writer.close()

        async def process(self, tup):
            reader, writer = await asyncio.open_connection(*self.server.sockets[0].getsockname())
            writer.write(b"%d\n" % tup.n)
            self.emit([await asyncio.to_thread(int, await reader.readline())])
            writer.close()

        async def close(self):
            self.server.close()
            await self.server.wait_closed()

    topology, source = numbers(50)
    out = topology.bolt("client", Client(), inputs=source, timeout=60)
    assert values(execute(topology, out), out) == list(range(50))


def test_it_runs_inside_a_notebooks_loop_even_if_it_blocks():
    async def block(bolt, tup):
        time.sleep(1)
        bolt.emit(tup)

    async def cell():
        result = simulate(topology, collect=[out])
        await asyncio.sleep(0)
        return result

    topology, source = numbers(6)
    out = topology.bolt("call", Await(block), inputs=source, tasks=2)
    assert values(asyncio.run(cell()), out) == list(range(6))


def test_mistakes_are_named():
    class Plain(Bolt):
        async def process(self, tup):
            pass

    class Blocking(AsyncBolt):
        def process(self, tup):
            pass

    async def detach(bolt, tup):
        bolt.seen.add(asyncio.create_task(after(0.1)(bolt, tup)))
        if tup.n:
            await asyncio.gather(*bolt.seen)

    topology, source = numbers(2)
    for bolt, cause in [
        (Plain(), "extend AsyncBolt"),
        (Blocking(), "async def process"),
        (Await(max, concurrency=0), "1 or more"),
        (Await(max, rate=0), "above 0"),
    ]:
        with pytest.raises(TopologyError, match=cause):
            topology.bolt("call", bolt, inputs=source)
    topology.bolt("call", Await(detach), inputs=source)
    with pytest.raises(TopologyFailed, match="only while the process"):
        simulate(topology)


def test_waiting_for_a_slow_next_step_times_no_call_out():
    topology, source = numbers(60)
    out = topology.bolt("call", Await(after(lambda n: 0.1 + n / 1000)), inputs=source, timeout=1)
    topology.bolt("slow", Do(lambda bolt, tup: time.sleep(3)), inputs=out)
    assert simulate(topology).counts["slow"].executed == 60
