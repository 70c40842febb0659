"""The transport on real loopback sockets."""

import socket
import threading
from contextlib import ExitStack

import pytest
import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from rainband.actors.wire.frames import RunKey
from rainband.actors.wire.zeromq import ZeroMqTransport

KEY = RunKey(b"this run", b"secret")
HOST = "127.0.0.1"
PORTS = range(16700, 16800)


@pytest.fixture
def context():
    with ExitStack() as stack:

        def make(encrypt=False, ports=PORTS):
            made = ZeroMqTransport(KEY, HOST, ports, encrypt=encrypt)
            stack.callback(made.term)
            return made

        yield make


@pytest.mark.parametrize("encrypt", [False, True])
@pytest.mark.parametrize("local", [False, True])
def test_frames_arrive_in_order_and_a_wake_ends_a_wait(context, local, encrypt):
    receiver = context(encrypt)
    inbox = receiver.bind(3)
    connection = context(encrypt).connect(HOST, inbox.port, local=local)
    for n in range(3000):
        connection.send(b"%d" % n, None)
    connection.send(
        b"with parts", [receiver.capture(memoryview(bytes([n]) * 99_999)) for n in (1, 2)]
    )
    assert [inbox.receive(30) for _ in range(3000)] == [b"%d" % n for n in range(3000)]
    assert inbox.next_part() is None and inbox.receive(30) == b"with parts"
    first, second, no_more = (inbox.next_part() for _ in range(3))
    assert (first, second, no_more) == (b"\1" * 99_999, b"\2" * 99_999, None) and not first.readonly
    connection.close()
    assert inbox.receive(0.01) is None
    threading.Thread(target=receiver.wake, args=[3]).start()
    assert inbox.receive(30) == b""


def test_a_taken_port_is_passed_over(context):
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        assert context(ports=[port, *PORTS]).bind(0).port in PORTS
        with pytest.raises(OSError, match="No port of the range is free"):
            context(ports=[port]).bind(0)


@pytest.mark.parametrize("curve", [False, True])
def test_an_encrypted_port_refuses_other_keys_even_if_they_know_its_own(context, curve):
    inbox = context(encrypt=True).bind(0)
    with zmq.Context() as other, other.socket(zmq.PUSH) as push:
        push.linger = 0
        if curve:
            push.curve_serverkey = zmq.curve_public(z85.encode(KEY.derive("curve server")))
            push.curve_publickey, push.curve_secretkey = zmq.curve_keypair()
        ends = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        with push.get_monitor_socket(ends) as monitor:
            push.connect(f"tcp://{HOST}:{inbox.port}")
            push.send(b"let me in")
            assert recv_monitor_message(monitor)["event"] == zmq.EVENT_DISCONNECTED
            push.disable_monitor()
    assert inbox.receive(0) is None
