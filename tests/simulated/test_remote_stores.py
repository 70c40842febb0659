"""Checkpoints on real stores whose connections fail or are slow."""

import ftplib
import threading

import pytest
from parts import Count, until
from stepping import Stepped
from stores import ftp_server

from rainband.actors import simulate
from rainband.topology import ListSpout, Topology

pytestmark = pytest.mark.slow

EXPECTED = dict.fromkeys(range(50), 20)


class Paced(ListSpout):
    def next_tuple(self):
        self.sleep(0.01 * self.task.count)
        super().next_tuple()


def counting(location, options=None):
    topology = Topology("test", checkpoints=location, storage_options=options)
    rows = Paced([[n % 50] for n in range(1000)], fields=["n"])
    source = topology.spout("source", rows, tasks=2)  # so the coordinator has two parts to read
    return topology, topology.bolt("count", Count(), inputs=source.by("n"), tasks=4)


def finish(location, options=None):
    topology, counts = counting(location, options)
    result = simulate(topology, collect=[counts])
    assert result.checkpoints.resumed and result.counts["source"].emitted < 1000
    assert dict(result[counts]) == EXPECTED


def test_a_connection_to_ftp_that_drops_in_a_manifest_costs_one_checkpoint(tmp_path, monkeypatch):
    transfer, armed, dropped = ftplib.FTP.transfercmd, [], []

    def drop_once(ftp, command, rest=None):
        data = transfer(ftp, command, rest)
        if armed and command.startswith("STOR") and "manifest" in command:
            dropped.append(armed.pop())
            data.close()  # so the server keeps an empty file
            ftp.sock.shutdown(2)
            raise ConnectionResetError("the line is dead")
        return data

    monkeypatch.setattr(ftplib.FTP, "transfercmd", drop_once)
    with ftp_server(tmp_path) as server:
        location = f"ftp://127.0.0.1:{server.port}/saved"
        with Stepped(counting(location)[0]) as world:
            before = world.advance(1.5).checkpoints.completed
            armed.append(True)
            assert world.advance(3).checkpoints.completed > before and len(dropped) == 1
            armed.append(True)
            world.run(until=lambda: len(dropped) == 2)
        finish(location)


@pytest.mark.parametrize("times", [1, 2, 3])
def test_a_busy_ftp_server_is_not_taken_for_an_empty_one(tmp_path, monkeypatch, times):
    transfer, refusals = ftplib.FTP.transfercmd, []

    def refuse(ftp, command, rest=None):
        if refusals and command.startswith("MLSD"):
            raise ftplib.error_temp(refusals.pop())
        return transfer(ftp, command, rest)

    monkeypatch.setattr(ftplib.FTP, "transfercmd", refuse)
    with ftp_server(tmp_path) as server:
        with Stepped(counting(f"ftp://127.0.0.1:{server.port}/saved")[0]) as world:
            before = world.advance(1.5).checkpoints.completed
            refusals += ["425 Cannot open a data connection"] * times
            status = world.advance(6)
        assert not refusals and status.state == "running" and status.checkpoints.completed > before


@pytest.mark.long
def test_a_lost_reply_to_a_manifest_on_s3_does_not_stop_checkpoints(relay):
    lost = []

    def lose_one(request):
        if request.command == "PUT" and "manifest" in request.path and not lost:
            lost.append(request.path)
            return "reply lost"

    with Stepped(counting("s3://bucket/lost", relay.options)[0]) as world:
        before = world.advance(1.5).checkpoints.completed
        relay.fault = lose_one
        assert world.advance(4).checkpoints.completed >= before + 2 and lost
    finish("s3://bucket/lost", relay.options)


@pytest.mark.long
def test_no_commit_waits_for_deletes_on_s3_and_parts_are_read_together(relay):
    allowed, held = threading.Event(), []

    def hold_deletes(request):
        if request.command == "DELETE":
            held.append(request.path)
            assert allowed.wait(20)

    relay.fault = hold_deletes
    with Stepped(counting("s3://bucket/slow", relay.options)[0]) as world:
        before = world.advance(3.5).checkpoints.completed
        until(lambda: held)
        manifests = relay.direct.glob("bucket/slow/manifest-*")
        assert world.advance(2).checkpoints.completed > before
        assert all(map(relay.direct.exists, manifests))
        allowed.set()
        until(lambda: len(relay.direct.glob("bucket/slow/manifest-*")) == 2)

    together = threading.Barrier(2, timeout=20)
    readers = []

    def pair_reads(request):
        if request.command == "GET" and "/part-" in request.path and len(readers) < 2:
            readers.append(request.path)
            together.wait()

    relay.fault = pair_reads
    finish("s3://bucket/slow", relay.options)
    assert len(set(readers)) == 2 and not together.broken
