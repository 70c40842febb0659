"""RedisStreamSpout and RedisStreamSink, against a real Redis."""

from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest
from databases import (
    Redis,
    Throttle,
    counting,
    failing,
    fed,
    kill_one,
    problems,
    send_without_waiting,
    step_until,
    writing,
)
from formats import connectors_1 as kept
from keeping import read_on, watched, write_on
from parts import until
from ports import free_ports

from rainband.actors import Simulation, simulate, start
from rainband.topology import Topology, TopologyError, TopologyFailed, Tumbling, agg
from rainband.topology.connectors.redis import RedisStreamSink, RedisStreamSpout


@pytest.fixture
def server(tmp_path, require):
    require("redis-server")
    with Redis(tmp_path) as started:
        yield started


def add(server, stream, numbers):
    with server.client.pipeline() as pipeline:
        for n in numbers:
            pipeline.xadd(stream, {"n": n})
        return pipeline.execute()


def numbers_in(server, stream="out"):
    return [int(entry[b"n"]) for _, entry in server.client.xrange(stream)]


def reading(server, streams="in", *, tasks=1, saved=None, guarantee="exactly_once", **options):
    topology = Topology("test", guarantee=guarantee, checkpoints=saved, max_restarts=20)
    spout = RedisStreamSpout(server.url, streams, **{"fields": {"n": int}} | options)
    return topology, topology.spout("source", spout, tasks=tasks)


def following(server, **options):
    topology, source = reading(server, **options)
    simulation = Simulation(topology, collect=[source])

    def take():
        simulation.advance(1)
        return [tup.n for tup in simulation.take(source)]

    return simulation, take


# The spout.


@pytest.mark.parametrize("guarantee", ["at_least_once", "exactly_once"])
def test_the_latest_is_fixed_at_the_start(server, guarantee):
    add(server, "in", [1, 2])
    simulation, take = following(server, start="latest", guarantee=guarantee)
    with simulation:
        add(server, "in", [3])
        simulation.crash("source")
        assert take() == [3]
        add(server, "in", [4])
        assert take() == [4]


def test_a_bounded_read_keeps_its_end_when_it_is_resumed(server, tmp_path):
    ids = add(server, "in", range(2000))
    server.client.xdel("in", ids[700], ids[-1])

    def copy(sink):
        topology, source = reading(server, ["in", "absent"], follow=False, saved=tmp_path / "saved")
        source.into(sink(server.url, "out"), name="sink")
        return simulate(topology)

    with pytest.raises(TopologyFailed, match="plug"):
        copy(failing(RedisStreamSink, "before"))
    add(server, "in", [5000])
    copy(RedisStreamSink)
    assert numbers_in(server) == [n for n in range(1999) if n != 700]


def test_the_spout_tells_the_types_that_it_knows():
    fields = {"n": int, "text": None, "parsed": str.upper}
    spout = RedisStreamSpout("redis://127.0.0.1", "s", fields=fields, include=["id"])
    assert spout.output_types() == {"n": int, "text": str, "id": str}


def test_fields_are_typed_and_unreadable_entries_go_to_errors(server):
    entries = [{"n": 1, "raw": b"\xff", "s": "é", "more": 0}, {"n": "x"}, {"s": b"\xff"}, {"z": 1}]
    for n, entry in enumerate([*entries, {"n": 2}], 1):
        server.client.xadd("in", entry, id=f"{n}-0")
    fields = {"n": int, "raw": bytes, "s": str}
    options = {"fields": fields, "include": {"entry": "id", "from": "stream"}, "follow": False}
    with pytest.raises(
        TopologyFailed, match="The entry 2-0 of 'in': field 'n': 'x' is not a number"
    ):
        simulate(reading(server, **options)[0])
    topology, source = reading(server, **options)
    result = simulate(topology, collect=[source, source.errors])
    expected = [(1, b"\xff", "é", "1-0", "in"), (2, None, None, "5-0", "in")]
    assert list(map(tuple, result[source])) == expected
    assert [error.record["id"] for error in result[source.errors]] == ["2-0", "3-0", "4-0"]
    assert result[source.errors][0].record == {"stream": "in", "id": "2-0", "fields": {b"n": b"x"}}


def trim(client):
    client.xtrim("in", maxlen=1, approximate=False)


def replace(client):
    client.delete("in")
    client.xadd("in", {"n": 8})


@pytest.mark.parametrize(
    ("damage", "message", "left"),
    [
        (trim, "has lost 3 entries that were not yet read", [8]),
        (lambda client: client.xtrim("in", maxlen=0, approximate=False), "has lost 4 entries", []),
        (lambda client: client.delete("in"), "has since been deleted", []),
        (replace, "has since been deleted, replaced", [8]),
    ],
)
@pytest.mark.parametrize("skip_lost", [False, True])
def test_entries_that_are_gone_unread_are_an_error(
    server, caplog, damage, message, left, skip_lost
):
    add(server, "in", range(5))
    simulation, take = following(server, skip_lost=skip_lost)
    with simulation:
        assert take() == list(range(5))
        add(server, "in", range(5, 9))
        damage(server.client)
        if skip_lost:
            assert take() == left and message in caplog.text
            add(server, "in", [9])
            assert take() == [9] and len(caplog.messages) == 1
        else:
            with pytest.raises(TopologyFailed, match=f"{message}.*skip_lost=True"):
                take()


def test_trimming_and_deleting_what_was_read_is_no_error(server):
    ids = add(server, "in", range(6))
    server.client.xtrim("in", maxlen=5, approximate=False)
    server.client.xdel("in", ids[3])
    simulation, take = following(server)
    with simulation:
        assert take() == [1, 2, 4, 5]
        add(server, "in", [6])
        trim(server.client)
        simulation.crash("source")
        assert take() == [6]
        server.client.xdel("in", add(server, "in", [7, 8])[0])
        assert take() == [8]
        server.client.xtrim("in", maxlen=0, approximate=False)
        add(server, "in", [9])
        assert take() == [9]


def add_spaced(server, numbers):
    """Leaves room between the ids, so that they do not show whether an entry is missing."""
    with server.client.pipeline() as pipeline:
        for n in numbers:
            pipeline.xadd("in", {"n": n}, id=f"{n}-0")
        pipeline.execute()


def remove(server, deleted, oldest):
    for n in deleted:
        assert server.client.xdel("in", f"{n}-0")
    assert server.client.xtrim("in", minid=oldest, approximate=False)


@pytest.mark.parametrize(
    ("deleted", "oldest", "message"),
    [
        ([6], 4, None),
        ([4], 4, None),
        ([], 5, "lost 1 entries.*trimmed while"),
        ([6], 5, "lost up to 1 entries"),
        ([2], 5, "lost up to 1 entries"),
        ([6, 7], 4, "lost up to 1 entries.*does not record which"),
        ([8], 9, "lost up to 5 entries"),
    ],
)
def test_a_deletion_ahead_and_a_trim_behind_are_told_from_a_loss(server, deleted, oldest, message):
    add_spaced(server, range(1, 4))
    simulation, take = following(server)
    with simulation:
        assert take() == [1, 2, 3]
        add_spaced(server, range(4, 9))
        remove(server, deleted, oldest)
        if message:
            with pytest.raises(TopologyFailed, match=message):
                take()
        else:
            assert take() == [n for n in range(4, 9) if n not in deleted]


@pytest.mark.parametrize("lost", [0, 1])
@pytest.mark.parametrize("resumed", [False, True])
def test_a_spout_that_is_behind_tells_deletions_from_a_loss(server, monkeypatch, resumed, lost):
    """Entries are deleted on both sides of the spout, and all that it has read is trimmed."""
    add_spaced(server, range(1, 2000))
    server.client.xdel("in", "1500-0")
    deleted, seen, trimmed = [700, 701, 1300, 1301], [], {}

    def next_tuple(self, next_tuple=RedisStreamSpout.next_tuple):
        if len(seen) == 10:
            server.client.xdel("in", *(f"{n}-0" for n in deleted))
        if len(seen) > 800 and not trimmed and (resumed or not self._entries):
            trimmed.update(self.positions())
            remove(server, [], seen[-1] + 1 + lost)
            if resumed:
                raise SystemError("the plug is pulled")
        next_tuple(self)

    def read():
        simulate(reading(server, follow=False)[0])

    monkeypatch.setattr(RedisStreamSpout, "next_tuple", next_tuple)
    monkeypatch.setattr(RedisStreamSpout, "emit", lambda _, row, **__: seen.extend(row))
    if resumed:
        with pytest.raises(TopologyFailed, match="plug"):
            read()
        monkeypatch.setattr(RedisStreamSpout, "activate", lambda self: self.seek(trimmed))
    if lost:
        with pytest.raises(TopologyFailed, match="has lost"):
            read()
    else:
        read()
        assert trimmed and seen == [n for n in range(1, 2000) if n not in [*deleted, 1500]]


def test_a_capped_stream_begins_where_it_does_at_the_first_read(server):
    class Late(RedisStreamSpout):
        def activate(self):
            self._client.call("XTRIM", "in", "MAXLEN", 2)

    add(server, "in", range(5))
    topology = Topology("test")
    source = topology.spout("source", Late(server.url, "in", fields=["n"], follow=False))
    assert [tup.n for tup in simulate(topology, collect=[source])[source]] == ["3", "4"]


@pytest.mark.parametrize("trouble", ["full", "orphaned"])
def test_the_spout_outlasts_a_server_that_refuses_commands(server, trouble):
    simulation, take = following(server)
    with simulation:
        add(server, "in", [1])
        if trouble == "full":
            server.client.config_set("maxmemory", 1)
        else:
            server.client.config_set("replica-serve-stale-data", "no")
            server.client.replicaof("127.0.0.1", free_ports(1)[0])
        seen = take()
        assert seen or problems(simulation)
        server.client.config_set("maxmemory", 0)
        server.client.replicaof("NO", "ONE")
        simulation.advance(5)
        assert seen + take() == [1] and not problems(simulation)


def windowed(server, *, tasks=1, **timing):
    topology = Topology("test")
    spout = RedisStreamSpout(server.url, ["a", "b"], fields={"n": int})
    source = topology.spout("source", spout, tasks=tasks, event_time="n", **timing)
    counts = source.window(Tumbling(1000)).aggregate(count=agg.count())
    simulation = Simulation(topology, collect=[counts])

    def closed(seconds=1):
        simulation.advance(seconds)
        return [tup.count for tup in simulation.take(counts)]

    return simulation, closed


@pytest.mark.parametrize("tasks", [1, 3])
def test_each_stream_has_a_watermark_and_a_spare_task_has_none(server, tasks):
    add(server, "a", range(2500))
    simulation, closed = windowed(server, tasks=tasks)
    with simulation:
        assert closed() == []
        add(server, "b", [5, 1500])
        assert closed() == [1001]
        simulation.crash("source")
        add(server, "b", [1600, 2000])
        assert closed() == [1002]


def test_a_quiet_stream_becomes_idle_but_a_disconnected_one_does_not(server, caplog):
    add(server, "a", [998])
    simulation, closed = windowed(server, idle_after=20, advance_when_idle=True)
    with simulation:
        assert closed() == []
        server.kill()
        assert closed(60) == []
        simulation.crash("source")  # a recovery does not wait for Redis
        assert closed(60) == []
        (problem,) = problems(simulation)
        assert f"Redis at redis://127.0.0.1:{server.port}/0 has been down for" in problem
        server.start()
        add(server, "b", [999])
        assert closed(10) == [] and not problems(simulation)
        assert closed(30) == [2]
    assert "sesame" not in problem + caplog.text


# The sink.


def test_values_are_written_as_text(server):
    at = datetime(2024, 5, 1, tzinfo=UTC)
    row = [
        "é",
        b"\xff",
        2**70,
        float("nan"),
        True,
        None,
        at,
        {"a": [1]},
        Decimal("1.10"),
        np.int8(3),
    ]
    bad = [[None] * len(row), [object, *row[1:]]]
    topology, sink = writing(RedisStreamSink(server.url, "out"), [*bad, row], list("abcdefghij"))
    errors = simulate(topology, collect=[sink.errors])[sink.errors]
    assert "Every field is None" in errors[0].message and "field 'a'" in errors[1].message
    ((_, entry),) = server.client.xrange("out")
    assert list(entry) == [name.encode() for name in "abcdeghij"]
    assert b" ".join(entry.values()) == (
        b'\xc3\xa9 \xff 1180591620717411303424 nan true 2024-05-01T00:00:00Z {"a":[1]} 1.10 3'
    )


def test_runs_with_the_same_names_both_write_and_maxlen_trims(server):
    for _ in range(2):
        simulate(writing(RedisStreamSink(server.url, "out", maxlen=3), [[1], [2]], ["n"])[0])
    assert numbers_in(server) == [2, 1, 2]


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_run_that_died_at_a_commit_resumes_and_old_marks_go(server, tmp_path, when):
    settings = {"checkpoints": tmp_path / "saved", "checkpoint_interval": 0.05}
    sink = failing(RedisStreamSink, when)(server.url, "out")
    with pytest.raises(TopologyFailed, match="plug"):
        simulate(counting(sink, 100, tasks=3, **settings))
    marks = {"gone test/sink": b"1 1 1", "stranger other/sink": b"1 1 1"}
    marks |= server.client.hgetall("out:rainband-marks")
    aged = {name: mark.rpartition(b" ")[0] + b" 0" for name, mark in marks.items()}
    server.client.hset("out:rainband-marks", mapping=aged)
    simulate(counting(RedisStreamSink(server.url, "out"), 100, **settings))
    assert sorted(numbers_in(server)) == list(range(100))
    left = server.client.hkeys("out:rainband-marks")
    assert len(left) == 6 and b"stranger other/sink" in left


def test_a_commit_that_was_cut_short_goes_on_where_it_stopped(server, tmp_path):
    class CutShort(RedisStreamSink):
        def _call(self, *command):
            reply = super()._call(*command)
            if command[0] == "EVAL":
                raise SystemError("the plug is pulled")
            return reply

    rows, saved = [[n] for n in range(2500)], tmp_path / "saved"
    with pytest.raises(TopologyFailed, match="plug"):
        simulate(writing(CutShort(server.url, "out"), rows, ["n"], checkpoints=saved)[0])
    assert 0 < server.client.xlen("out") < 2500
    simulate(writing(RedisStreamSink(server.url, "out"), rows, ["n"], checkpoints=saved)[0])
    assert numbers_in(server) == list(range(2500))


def test_a_zombie_that_repeats_old_commits_adds_nothing(server):
    class Haunted(RedisStreamSink):
        tokens = ()

        def commit(self, token):
            self.tokens += (token,)
            for old in (token, *self.tokens):
                super().commit(old)

    topology = counting(Haunted(server.url, "out"), 100, tasks=1, checkpoint_interval=0.03)
    assert simulate(topology).checkpoints.completed > 3  # so there were old commits to repeat
    assert numbers_in(server) == list(range(100))


@pytest.mark.parametrize("trouble", ["down", "full"])
def test_the_sink_shows_and_waits_for_a_server_that_cannot_write(server, trouble):
    with fed(RedisStreamSink(server.url, "out"), ["n"]) as simulation:
        simulation.send("source", [[1]])
        server.kill() if trouble == "down" else server.client.config_set("maxmemory", 1)
        send_without_waiting(simulation, [2])
        step_until(simulation, lambda: simulation.now() % 3600 > 60)
        assert ("refused" if trouble == "down" else "maxmemory") in problems(simulation)[0]
        server.start() if trouble == "down" else server.client.config_set("maxmemory", 0)
        simulation.finish()
        assert not problems(simulation)
    assert numbers_in(server) == [1, 2]


# Both.


def test_positions_of_format_1_open(server, tmp_path):
    for stream in ("in", "endless"):
        for n in range(1, 7):
            server.client.xadd(stream, {"n": f"{stream}{n}"}, id=f"{n}-0")
        server.client.xtrim(stream, maxlen=4, approximate=False)

    class WithoutAdditions(RedisStreamSpout):
        def positions(self):
            old = ("after", "passed", "until")
            return {name: {k: at[k] for k in old} for name, at in super().positions().items()}

    spout = watched(WithoutAdditions)(server.url, ["in", "endless"], fields=["n"], follow=False)
    read = read_on(tmp_path / "saved", spout, kept.REDIS_POSITIONS)
    assert sorted(read) == ["endless6", "in3", "in4"]


@pytest.mark.parametrize(("written", "expected"), [(0, [1, 2, 3]), (1, [2, 3]), (2, [3])])
def test_tokens_and_marks_of_format_1_open(server, tmp_path, written, expected):
    if written:
        server.client.hset(*kept.redis_mark(written))
    sink = watched(RedisStreamSink)(server.url, "out")
    write_on(tmp_path / "saved", sink, kept.REDIS_TOKEN, {"n": 3})
    assert numbers_in(server) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": "127.0.0.1:6379"}, "takes a URL like"),
        ({"url": "redis://:sesame/x@127.0.0.1"}, "percent-encoded"),
        ({"url": "redis://:sesame@127.0.0.1/cache"}, "is a number"),
        ({"url": "redis://:sesame@127.0.0.1?socket_timeout=soon"}, "Correct the URL's options"),
        ({"url": "redis://:sesame@127.0.0.1?colour=red"}, "Correct the URL's options"),
        ({"streams": []}, "Name at least one"),
        ({"streams": [1]}, "A stream's name"),
        ({"fields": "n"}, "must be a list"),
        ({"fields": {"n": "int"}}, "The type of field 'n' must be"),
        ({"include": {"n": "id"}}, "both a field and included"),
        ({"include": ["offset"]}, "It has 'id', 'stream'"),
        ({"start": "$"}, "'earliest' or 'latest'"),
        ({"start": "latest", "follow": False}, "would read nothing"),
    ],
)
def test_bad_arguments_are_refused_at_once(options, message):
    with pytest.raises(TopologyError, match=message) as failure:
        RedisStreamSpout(**{"url": "redis://127.0.0.1", "streams": "s", "fields": ["n"]} | options)
    assert "sesame" not in str(failure.value)


@pytest.mark.ray
@pytest.mark.long
def test_redis_to_redis_through_kills_and_a_restart(cluster, server, tmp_path):
    count = 40_000
    for n in range(2):
        add(server, f"in{n}", range(n, count, 2))
    topology = Topology("copy", guarantee="exactly_once", checkpoint_interval=0.2)
    spout = RedisStreamSpout(server.url, ["in0", "in1"], fields={"n": int}, follow=False)
    source = topology.spout("source", spout, tasks=2)
    rows = topology.bolt("throttle", Throttle(tmp_path / "released", ["n"]), inputs=source)
    rows.into(RedisStreamSink(server.url, "out"), name="sink", tasks=2)

    def wait_for_more():
        before = server.client.xlen("out")
        until(lambda: server.client.xlen("out") > before)

    with start(topology) as handle:
        for victim in ("sink", "source"):
            wait_for_more()
            kill_one(cluster, handle, victim)
        wait_for_more()
        server.kill()
        until(lambda: problems(handle))
        server.start()
        wait_for_more()
        assert server.client.xlen("out") < count
        (tmp_path / "released").touch()
        result = handle.wait(timeout=120)
    assert result.restarts["sink"] and result.restarts["source"]
    assert Counter(numbers_in(server)) == Counter(range(count))
