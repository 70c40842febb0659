"""What only real Ray and real sockets can show, on the shared cluster."""

import contextlib
import importlib
import logging
import os
import pickle
import resource
import socket
import sys
import time

import psutil
import pytest
import zmq
from parts import Do, Endless, numbers, until, values
from ports import task_ports

from rainband.actors import run, start
from rainband.actors.cluster.base import directory
from rainband.actors.wire.frames import Kind, RunKey
from rainband.actors.wire.signing import Frame, Signer
from rainband.topology import Topology, TopologyError, TopologyFailed

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("cluster")]


def endless(pause=0.002, tasks=1, **settings):
    topology = Topology("endless", ports=task_ports(), **settings)
    slow = Do(lambda bolt, tup: (time.sleep(pause), bolt.emit(tup)))
    source = topology.spout("source", Endless())
    return topology, topology.bolt("slow", slow, inputs=source, tasks=tasks)


def executed(handle):
    return handle.status().counts["slow"].executed


def flows(handle):
    before = executed(handle)
    return until(lambda: handle.status().state == "running" and executed(handle) > before + 50)


def listeners(ports):
    found = psutil.net_connections("tcp")
    return [c for c in found if c.status == psutil.CONN_LISTEN and c.laddr.port in ports]


def test_a_handle_pauses_resumes_and_drains_and_leaves_nothing(cluster):
    topology, out = endless(tasks=2)
    with start(topology, collect=[out]) as handle:
        slots = handle.assignment()
        assert {slots[1].node, slots[2].node} == set(cluster.nodes)
        ports = [slot.port for slot in slots.values()]
        processes = [psutil.Process(c.pid) for c in listeners(ports)]
        assert [c.laddr.ip for c in listeners(ports)] == ["127.0.0.1"] * 3
        flows(handle)
        handle.deactivate()
        until(lambda: (s := handle.status()).state == "paused" and not s.tasks[0].pending)
        with pytest.raises(TimeoutError):
            handle.wait(timeout=0.1)
        handle.activate()
        flows(handle)
        result = handle.kill()
    assert result.state == handle.status().state == "drained"
    assert values(result, out) == list(range(result.counts["source"].emitted))
    assert not listeners(ports)
    until(lambda: not any(process.is_running() for process in processes))


@pytest.mark.long
def test_resources_labels_and_other_topologies_decide_the_place(cluster):
    ports = task_ports()
    topology, source = numbers(4, ports=ports)
    where = Do(lambda b, t: b.emit([os.environ.get("CUDA_VISIBLE_DEVICES")]))
    out = topology.bolt("gpu", where, inputs=source, gpus=0.5, memory=2**20, resources={"ink": 2})
    topology.spout("labelled", Endless(), labels={"zone": "b"}, cpus=1)
    with start(topology, collect=[out]) as first:
        assert [first.assignment()[task].node for task in (1, 2)] == [cluster.nodes[1]] * 2
        greedy = Topology("greedy")
        greedy.spout("source", Endless(), resources={"ink": 1})
        with pytest.raises(TopologyError, match=r"it needs 1 ink \(the most left on one node is 0"):
            run(greedy)
        other, _ = numbers(1, ports=ports)
        with socket.create_server(("127.0.0.1", ports[4])), start(other) as second:
            assert second.assignment()[0].port == ports[5]
        until(lambda: first.status().counts["gpu"].executed == 4)
        assert values(first.kill(), out) == ["0"] * 4


@pytest.mark.long
def test_twenty_tasks_run_and_a_local_shuffle_stays_on_its_node():
    topology, source = numbers(2000, tasks=2)
    stamp = Do(lambda b, t: b.emit([t._task, b.task.id]), ["sender", "receiver"])
    out = topology.bolt("near", stamp, inputs=source.local_or_shuffle(), tasks=18)
    with start(topology, collect=[out]) as handle:
        slots, rows = handle.assignment(), handle.wait()[out]
    assert len(slots) == 20 and len(rows) == 2000 and len({row.receiver for row in rows}) == 18
    assert all(slots[sender].node == slots[receiver].node for sender, receiver in rows)


@pytest.mark.long
def test_ray_calls_do_not_grow_with_the_tuples(tmp_path):
    def spy(bolt):
        from ray.actor import ActorHandle

        submit = ActorHandle._actor_method_call

        def counted(handle, method, args=None, **options):
            bolt.seen.append(len(pickle.dumps(args)))
            return submit(handle, method, args=args, **options)

        ActorHandle._actor_method_call = counted

    def tell(bolt):
        (tmp_path / "calls").write_bytes(pickle.dumps(bolt.seen))

    for count in (10, 300_000):
        topology, source = numbers(count)
        out = topology.bolt(
            "spied", Do(lambda b, t: b.emit(t), open=spy, close=tell), inputs=source
        )
        began = time.monotonic()
        assert len(run(topology, collect=[out])[out]) == count
        sizes = pickle.loads((tmp_path / "calls").read_bytes())
        assert 3 <= len(sizes) <= 12 + 4 * (time.monotonic() - began)  # the clock alone adds calls
        assert max(sizes) < 2000


def test_killed_spouts_and_bolts_come_back_and_nothing_is_lost(cluster):
    topology, out = endless(tasks=2)
    with start(topology, collect=[out]) as handle:
        for turn, task in enumerate([1, 0, 2], 1):
            flows(handle)
            assert cluster.kill_task(handle, task)
            until(lambda turn=turn: sum(handle.status().restarts.values()) == turn)
        flows(handle)
        assert "its process died" in handle.status().tasks[0].last_death
        result = handle.kill()
    seen = set(values(result, out))
    assert result.restarts == {"source": 1, "slow": 2} and seen == set(range(max(seen) + 1))


@pytest.mark.long
def test_a_tuple_that_always_kills_its_process_ends_the_run():
    topology, source = numbers(10, max_restarts=2)
    topology.bolt("victim", Do(lambda b, t: t.n == 7 and os._exit(1)), inputs=source)
    with pytest.raises(TopologyFailed, match=r"'victim' \(task 1\): lost 3 time.*process died"):
        run(topology)


@pytest.mark.long
def test_a_bolt_that_holds_the_interpreter_is_left_alone_until_its_timeout(tmp_path):
    def hold_the_gil(seconds):
        import ctypes

        def process(bolt, tup):
            marker = tmp_path / bolt.task.component
            if not marker.exists():
                marker.touch()
                ctypes.PyDLL(None).sleep(seconds)
            bolt.emit(tup)

        return Do(process)

    topology, source = numbers(3, link_timeout=2)
    busy = topology.bolt("busy", hold_the_gil(5), inputs=source)
    hung = topology.bolt("hung", hold_the_gil(600), inputs=source, timeout=1)
    result = run(topology, collect=[busy, hung])
    assert set(values(result, busy)) == set(values(result, hung)) == {0, 1, 2}
    assert result.restarts == {"numbers": 0, "busy": 0, "hung": 1}
    assert (tmp_path / "busy").exists()


@pytest.mark.slow
def test_logs_reach_the_driver_and_stdout_is_a_whole_stream(capsys, caplog):
    def talk(bolt, tup):
        sys.stdout.reconfigure(line_buffering=True)
        bolt.log.info("from the component")
        logging.getLogger("library").info("from a library")
        logging.getLogger("library").debug("too fine")

    caplog.set_level(logging.INFO)
    topology, source = numbers(1)
    topology.bolt("talker", Do(talk), inputs=source)
    run(topology)
    logged = capsys.readouterr().err
    assert "INFO rainband.talker.0: from the component\n" in logged
    assert "INFO library: from a library\n" in logged and "too fine" not in logged


@pytest.mark.slow
def test_a_timeout_kills_the_run():
    with pytest.raises(TimeoutError, match="did not end in 3 s"):
        run(endless()[0], timeout=3)
    until(lambda: not directory.actor_names() and not listeners(task_ports()))


@pytest.mark.slow
def test_when_the_coordinator_is_killed_its_tasks_end_and_the_run_fails():
    def coordinators():
        ours = {process.pid for process in psutil.Process().children(recursive=True)}
        return [
            process
            for process in psutil.process_iter(["cmdline"])  # which passes over one that has ended
            if process.pid in ours and "CoordinatorActor" in " ".join(process.info["cmdline"] or [])
        ]

    until(lambda: not coordinators())
    with start(endless()[0]) as handle:
        ports = [slot.port for slot in handle.assignment().values()]
        assert len(listeners(ports)) == 2
        (coordinator,) = coordinators()
        coordinator.kill()
        with pytest.raises(TopologyFailed, match="The coordinator died"):
            handle.wait()
    until(lambda: not listeners(ports))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.slow
def test_stray_bytes_at_a_port_are_counted_dropped_and_never_unpickled(tmp_path):
    trap = pickle.dumps(Trap(tmp_path / "sprung"))
    batch = bytes(25) + b"\x0b" + len(trap).to_bytes(4, "little") + trap
    other_run = Signer(RunKey(b"otherrun", b"key")).sign(Frame(Kind.TUPLES, 0, 1, 1, 1, 0, batch))
    strays = [os.urandom(size) for size in (1, 60, 5000)] + [other_run, other_run[:-9], trap, batch]
    topology, out = endless()
    with start(topology, collect=[out]) as handle, zmq.Context() as context:
        slot = handle.assignment()[1]
        with socket.create_connection((slot.host, slot.port)) as plain:
            plain.sendall(b"GET / HTTP/1.0\r\n\r\n" + b"\xff" * 1000)
        with context.socket(zmq.PUSH) as push:
            push.connect(f"tcp://{slot.host}:{slot.port}")
            for stray in strays:
                push.send(stray)
            until(lambda: handle.status().counts["slow"].dropped_frames >= len(strays))
        flows(handle)
        result = handle.kill()
    assert values(result, out) == list(range(result.counts["source"].emitted))
    assert not (tmp_path / "sprung").exists() and not any(result.restarts.values())


@pytest.mark.slow
def test_the_key_is_in_no_log_status_or_environment(tmp_path):
    import ray

    def leak(bolt):
        import gc

        (key,) = {found for found in gc.get_objects() if isinstance(found, RunKey)}
        (tmp_path / "key").write_bytes(key.secret)

    topology, source = numbers(100, encrypt=True)
    topology.bolt("leaks", Do(lambda b, t: time.sleep(0.02), open=leak), inputs=source, tasks=2)
    with start(topology) as handle:
        places = [repr((handle.status(), handle.assignment())).encode()]
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                places.append(repr(process.as_dict(["environ", "cmdline"])).encode())
        assert handle.wait().counts["leaks"].executed == 100
    logs = ray._private.worker.global_worker.node.get_logs_dir_path()
    for folder, _, names in os.walk(logs):
        for name in names:
            with open(os.path.join(folder, name), "rb") as file:
                places.append(file.read())
    secret = (tmp_path / "key").read_bytes()
    forms = [secret, secret.hex().encode(), repr(secret)[2:-1].encode()]
    assert len(places) > 10 and not any(form in place for form in forms for place in places)


def test_settings_that_the_coordinator_cannot_load_fail_the_run():
    class Unloadable:
        def __reduce__(self):
            return importlib.import_module, ("no_such_module",)

    topology, _ = numbers(1, storage_options={"odd": Unloadable()})
    with pytest.raises(TopologyFailed, match=r"could not load.*no_such_module"):
        run(topology)


def test_a_large_component_arrives_whole_in_a_task_that_may_open_many_files():
    topology, source = numbers(1)
    weights = os.urandom(1 << 20)
    look = Do(lambda b, t: b.emit([[weights[::999], resource.getrlimit(resource.RLIMIT_NOFILE)]]))
    out = topology.bolt("look", look, inputs=source)
    ((sample, (soft, hard)),) = values(run(topology, collect=[out]), out)
    assert sample == weights[::999] and soft >= min(hard, 65_536)


@pytest.mark.slow
def test_tasks_on_a_private_ray_have_the_driver_s_priority():
    topology, source = numbers(1)
    niceness = source.map(lambda tup: os.nice(0), outputs="n")
    (found,) = values(run(topology, collect=[niceness]), niceness)
    assert found <= os.nice(0)
