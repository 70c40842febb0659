"""NatsSpout and NatsSink against a real server, beyond what the conformance suites check."""

import itertools
import json
import random
import ssl
from types import SimpleNamespace

import pytest
from databases import ESCAPED, PASSWORD, counting, failing, problems, writing
from message_brokers import Nats, certify
from ports import free_ports
from stepping import Stepped

from rainband.actors import Simulation, simulate
from rainband.topology import ListSpout, Topology, TopologyError, TopologyFailed, Tumbling, agg
from rainband.topology.connectors import NatsSink, NatsSpout
from rainband.topology.connectors.nats import names, pulling, sink
from rainband.topology.connectors.nats.cursors import SequenceCursor
from rainband.topology.connectors.nats.marks import NatsMarks

NUMBERS = itertools.count()


@pytest.fixture
def server(nats_server):
    return nats_server


@pytest.fixture
def stream(server):
    server.stream(name := f"S{next(NUMBERS)}")
    return name


def reading(url, streams, *, saved=None, **options):
    topology = Topology("test", guarantee="exactly_once", checkpoints=saved)
    spout = NatsSpout(url, streams, **{"fields": {"n": int}} | options)
    return topology, topology.spout("source", spout)


def read_all(url, streams, **options):
    topology, source = reading(url, streams, follow=False, **options)
    return [tuple(tup) for tup in simulate(topology, collect=[source], timeout=600)[source]]


def following(server, stream, **options):
    topology, source = reading(server.url, stream, **options)
    simulation = Simulation(topology, collect=[source])

    def take():
        simulation.advance(1.2)
        return [tup.n for tup in simulation.take(source)]

    return simulation, take


def numbers_in(server, stream):
    return [json.loads(message.data)["n"] for message in server.read(stream)]


# The spout.


def test_subjects_are_filtered_and_extras_included(server, stream):
    server.send(stream, [1], "eu.no")
    server.send(stream, [2], "us")
    server.publish([(f"{stream}.asia", {"n": 3})], headers={"Trace": "t"})
    include = {"on": "subject", "of": "stream", "at": "sequence", "headers": "headers"}
    options = {"subjects": [f"{stream}.eu.*", "*.asia"], "include": include}
    assert read_all(server.url, stream, **options) == [
        (1, f"{stream}.eu.no", stream, 1, {}),
        (3, f"{stream}.asia", stream, 3, {"Trace": "t"}),
    ]
    types = NatsSpout(server.url, stream, fields={"n": int, "x": None}, **options).output_types()
    assert types == {"n": int, "on": str, "of": str, "at": int, "headers": dict[str, str]}


def test_batches_are_bounded_by_count_and_by_bytes(server, stream, monkeypatch):
    monkeypatch.setattr(pulling, "BATCH", 7)
    bodies = [b"%d" % n for n in range(21)] + [bytes([n]) * 1_000_000 for n in range(9)] + [b""]
    server.publish((f"{stream}.a", body) for body in bodies)
    sizes, pull = [], pulling.Puller.pull

    async def measured(*args, **options):
        found = await pull(*args, **options)
        sizes.append([len(message.data) for message in found])
        return found

    monkeypatch.setattr(pulling.Puller, "pull", measured)
    assert read_all(server.url, stream, format="bytes", fields=None) == list(zip(bodies))
    assert max(map(len, sizes)) == 7 and max(map(sum, sizes)) <= pulling.BATCH_BYTES
    assert server.use(lambda js: js.consumers_info(stream)) == []


def test_the_latest_is_fixed_at_the_start(server, stream):
    server.send(stream, [1, 2])
    simulation, take = following(server, stream, start="latest")
    with simulation:
        server.send(stream, [3])
        simulation.crash("source")
        assert take() == [3]


@pytest.mark.long
def test_a_lost_consumer_is_made_again(server, stream):
    simulation, take = following(server, stream)
    with simulation:
        server.send(stream, [3])
        assert take() == [3]
        consumers = server.use(lambda js: js.consumers_info(stream))
        assert consumers
        for consumer in consumers:
            server.use(lambda js, name=consumer.name: js.delete_consumer(stream, name))
        server.send(stream, [4])
        assert take() == [4] and not problems(simulation)


def test_a_bounded_read_keeps_its_end_and_its_holes_when_it_is_resumed(server, stream, tmp_path):
    server.stream(out := f"{stream}-out")
    server.send(stream, range(1, 10))
    for sequence in (1, 4, 5, 9):
        server.use(lambda js, sequence=sequence: js.delete_msg(stream, sequence))

    def copy(kind):
        topology, source = reading(server.url, stream, follow=False, saved=tmp_path / "saved")
        source.into(kind(server.url, out, f"{out}.a"), name="sink")
        return simulate(topology, timeout=600)

    with pytest.raises(TopologyFailed, match="plug"):
        copy(failing(NatsSink, "before"))
    server.send(stream, [10])
    copy(NatsSink)
    assert numbers_in(server, out) == [2, 3, 6, 7, 8]


def replace(server, stream, numbers):
    server.use(lambda js: js.delete_stream(stream))
    server.stream(stream)
    server.send(stream, numbers)


def overflow_a_subject(server, stream):
    server.change(stream, max_msgs_per_subject=3)
    server.send(stream, [7, 8, 8, 8], "c")


# After a purge or a delete, an old server answers no pull, and the spout waits for its timeout.
SLOW = ("purge", "shorter", "longer")
DAMAGE = {
    "limit": (lambda at, s: at.change(s, max_msgs=1), "has lost 2 messages", [6]),
    "per subject": (overflow_a_subject, "has lost 1 mes", [4, 5, 6, 8, 8, 8]),
    "purge": (lambda at, s: at.use(lambda js: js.purge_stream(s)), "has lost 3 messages", []),
    "last": (lambda at, s: at.use(lambda js: js.delete_msg(s, 6)), "has lost 1 mes", [4, 5]),
    "shorter": (lambda at, s: replace(at, s, [7]), "has since been replaced", [7]),
    "longer": (lambda at, s: replace(at, s, [7, 7, 7, 7]), "has since been replaced", [7] * 4),
}


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[pytest.mark.long] * (kind in SLOW)) for kind in DAMAGE]
)
@pytest.mark.parametrize("skip_lost", [False, True])
def test_messages_that_are_gone_unread_are_an_error(server, stream, caplog, kind, skip_lost):
    damage, message, left = DAMAGE[kind]
    server.send(stream, [1, 2, 3])
    simulation, take = following(server, stream, skip_lost=skip_lost)
    with simulation:
        assert take() == [1, 2, 3]
        server.send(stream, [4], "b")
        server.send(stream, [5, 6])
        damage(server, stream)
        if skip_lost:
            assert take() == left and message in caplog.text
            server.send(stream, [9])
            assert take() == [9] and len(caplog.messages) == 1
        else:
            with pytest.raises(TopologyFailed, match=f"{message}.*skip_lost=True"):
                take()


def test_dropping_what_was_read_is_no_error(server, stream):
    server.change(stream, max_msgs=2)
    server.send(stream, range(5))
    simulation, take = following(server, stream)
    with simulation:
        assert take() == [3, 4]
        server.send(stream, [5, 6])
        simulation.crash("source")
        assert take() == [5, 6]


@pytest.mark.parametrize("seed", range(5))
def test_a_cursor_reports_a_loss_just_when_there_is_one(seed):
    rng = random.Random(seed)
    for _ in range(300):
        left = {n for n in range(1, 13) if rng.random() < 0.7}
        state = SimpleNamespace(first_seq=min(left, default=13), last_seq=12, messages=len(left))
        cursor = SequenceCursor.at_start(state, latest=False, follow=True)
        left |= {13, 14, 15, 16}
        removed = reported = 0
        while cursor.after < 16:
            unread = sorted(n for n in left if n > cursor.after)
            if unread[:-1] and rng.random() < 0.05:
                left.remove(rng.choice(unread[:-1]))
                removed += 1
                continue
            reported += cursor.skip_to(unread[0])
            cursor = SequenceCursor(**cursor.save() | {"after": unread[0]})
        assert reported == removed


def test_each_stream_has_a_watermark(server, stream):
    server.stream(other := f"{stream}-b")
    server.send(stream, [1, 2, 2500])
    topology = Topology("test")
    spout = NatsSpout(server.url, [stream, other], fields={"n": int})
    source = topology.spout("source", spout, tasks=3, event_time="n")
    counts = source.window(Tumbling(1000)).aggregate(count=agg.count())
    with Simulation(topology, collect=[counts]) as simulation:
        simulation.advance(0.3)
        assert simulation.take(counts) == []
        server.send(other, [5, 1500])
        simulation.advance(0.3)
        assert [tup.count for tup in simulation.take(counts)] == [3]


def test_a_work_queue_is_refused(server):
    server.stream("queue", retention="workqueue")
    with pytest.raises(TopologyFailed, match="cannot be rewound"):
        read_all(server.url, "queue")


# The sink.


def test_subjects_and_headers_come_from_fields_and_stay_text(server, stream):
    server.change(stream, max_msg_size=1000, allow_rollup_hdrs=True)
    orders = {"Nats-Rollup": "all", "nats-msg-id": "same", "Trace": "t"}
    good = [["no", orders, 1], [7, orders, 2], ["se", None, 3]]
    bad = [[to, None, 0] for to in ("a.b", ">", "*", "a b", "a\r\nPUB", "", None, "x" * 2000)]
    bad += [["no", wrong, 0] for wrong in ({"A": "x\r\nB: y"}, {"A:": "x"}, {"A": 1}, "text")]
    bad += [["no", None, "x" * 1000]]
    out = NatsSink(server.url, stream, stream + ".to-{to}", headers="h")
    topology, written = writing(out, [*bad, *good], ["to", "h", "n"])
    errors = simulate(topology, collect=[written.errors])[written.errors]
    assert [list(error.record.values()) for error in errors] == bad
    found = server.read(stream)
    assert [message.subject for message in found] == [f"{stream}.to-{to}" for to, _, _ in good]
    assert [message.headers.get("Trace") for message in found] == ["t", "t", None]
    assert found[0].data == b'{"to":"no","n":1}'


def test_a_dead_letter_is_clipped_to_fit(server, stream):
    server.change(stream, max_msg_size=2000)
    topology = Topology("test")
    rows = topology.spout("rows", ListSpout([["x" * 9000]], fields=["n"]))
    rows.map(lambda row: [int(row.n)], outputs=["n"]).errors.into(
        NatsSink(server.url, stream, f"{stream}.a")
    )
    simulate(topology)
    (letter,) = server.read(stream)
    assert b"[clipped:" in letter.data and json.loads(letter.data)["error_type"] == "ValueError"


@pytest.mark.parametrize("remembers", [True, False])
def test_a_commit_that_is_cut_short_repeats_a_chunk_only_after_the_window(
    server, stream, tmp_path, monkeypatch, caplog, remembers
):
    monkeypatch.setattr(sink, "CHUNK", 10)
    rows, write = [[n] for n in range(35)], NatsMarks.write

    async def cut_short(marks, session, writer, done, revision):
        if done[1] == 20:
            raise SystemError("the plug is pulled")
        return await write(marks, session, writer, done, revision)

    def run(out):
        simulate(writing(out, rows, ["n"], checkpoints=tmp_path / "saved")[0])

    with monkeypatch.context() as patch, pytest.raises(TopologyFailed, match="plug"):
        patch.setattr(NatsMarks, "write", cut_short)
        run(NatsSink(server.url, stream, f"{stream}.a"))
    assert numbers_in(server, stream) == list(range(20))
    if not remembers:  # a new stream has no ids in its window
        replace(server, stream, range(20))
        monkeypatch.setattr(NatsSink, "now", lambda _: 2e9)
    run(NatsSink(server.url, stream, f"{stream}.a"))
    assert numbers_in(server, stream) == [*range(20), *range(20 if remembers else 10, 35)]
    assert ("up to 10 messages may be stored twice" in caplog.text) != remembers


def test_a_finished_commit_needs_no_window_and_old_marks_go(server, stream, tmp_path, monkeypatch):
    def run(kind):
        out = kind(server.url, stream, f"{stream}.a")
        topology = Topology(stream, guarantee="exactly_once", checkpoints=tmp_path / "saved")
        topology.spout("rows", ListSpout([[1], [2]], fields=["n"])).into(out, name="sink")
        simulate(topology)

    async def marks(js):
        return set(await (await js.key_value("rainband_marks")).keys())

    with pytest.raises(TopologyFailed, match="plug"):
        run(failing(NatsSink, "after"))
    stale = f"{NatsMarks(f'{stream}/sink', 1)._owner}.gone"
    server.publish([(f"$KV.rainband_marks.{key}", b"1 1 1") for key in (stale, "other.step")])
    before = server.use(marks)
    replace(server, stream, [])
    monkeypatch.setattr("rainband.topology.connectors.common.write_ahead.KEEP_MARKS", -1000)
    run(NatsSink)
    assert numbers_in(server, stream) == [] and before - server.use(marks) == {stale}


def test_a_full_stream_is_waited_for(server, stream):
    server.change(stream, max_msgs=10, discard="new")
    with Stepped(counting(NatsSink(server.url, stream, f"{stream}.a"), 30, tasks=1)) as world:
        assert "maximum messages exceeded" in world.advance(10).problems["sink"]
        server.change(stream, max_msgs=100)
        assert world.advance(20).state == "finished"
    assert numbers_in(server, stream) == list(range(30))


# Both.


def test_tls_a_list_of_servers_and_a_login_in_config(tmp_path, require):
    require("openssl")
    tls = certify(tmp_path)
    settings = "jetstream { store_dir: data }\ntls { cert_file: cert.pem, key_file: key.pem }"
    with Nats(tmp_path, settings) as server:
        server.tls = tls
        server.stream("S")
        url = server.url.replace("nats:", "tls:")
        simulate(writing(NatsSink(url, "S", "S.a", tls=tls), [[1]], ["n"])[0])
        urls = [f"tls://127.0.0.1:{port}" for port in (*free_ports(1), server.port)]
        assert read_all(urls, "S", tls=tls, config={"user": "ann", "password": PASSWORD}) == [(1,)]
        with pytest.raises(TopologyFailed, match=r"CERTIFICATE_VERIFY_FAILED.*give tls="):
            read_all(url, "S")


def test_a_server_without_jetstream_is_named(tmp_path, nats_server):
    with Nats(tmp_path, "") as server, pytest.raises(TopologyFailed, match="is it enabled"):
        read_all(server.url, "S")


@pytest.mark.parametrize(
    ("one", "other", "overlaps"),
    [("a.*", "*.b", True), ("a.>", "a", False), ("a.>", "*.b.c", True), ("a.b", "a.b.c", False)],
)
def test_filters_overlap(one, other, overlaps):
    assert names.overlap(one, other) == names.overlap(other, one) == overlaps


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (NatsSpout, {"url": "127.0.0.1:4222"}, "takes a URL like"),
        (NatsSpout, {"url": []}, "takes a URL like"),
        (NatsSpout, {"url": "nats://a:sesame/x@127.0.0.1"}, "percent-encoded"),
        (NatsSpout, {"url": [f"nats://a:{ESCAPED}@a", "nats://b:c@b"]}, "share one login"),
        (NatsSpout, {"streams": "orders.eu"}, "not one of its subjects"),
        (NatsSpout, {"subjects": "a.>.b"}, "A subject is like"),
        (NatsSpout, {"format": "xml"}, "format must be"),
        (NatsSpout, {"format": "text", "fields": ["a"]}, "leave fields out"),
        (NatsSpout, {"include": ["offset"]}, "include has no 'offset'"),
        (NatsSpout, {"tls": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}, "must be a function"),
        (NatsSpout, {"config": {"allow_reconnect": True}}, "sets 'allow_reconnect' itself"),
        (NatsSpout, {"config": {"pasword": "sesame"}}, "'password'"),
        (NatsSink, {"subject": "a.*"}, "A sink's subject is like"),
        (NatsSink, {"subject": "a.{b"}, "cannot be used"),
        (NatsSink, {"subject": "a.{b!r}"}, "just the name of a field"),
        (NatsSink, {"headers": 1}, "name of a field"),
    ],
)
def test_bad_arguments_are_refused_at_once(kind, options, message):
    given = {"streams": "S"} if kind is NatsSpout else {"stream": "S", "subject": "a"}
    with pytest.raises(TopologyError, match=message) as failure:
        kind(**{"url": "nats://127.0.0.1"} | given | options)
    assert "sesame" not in str(failure.value)
