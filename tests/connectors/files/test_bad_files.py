"""A file that cannot be read is one dead letter, and a store's passing trouble is none."""

import bz2
import errno
import gzip
import os

import pytest
from databases import step_until
from reading import read, read_with_errors
from stores import ftp_server

from rainband.actors import Simulation
from rainband.topology import Topology, TopologyError, TopologyFailed
from rainband.topology.connectors import CsvSpout, TextSpout
from rainband.topology.connectors.files import locations
from rainband.topology.connectors.files.opened import zstd

ROWS = b"n\n" + b"7\n" * 50


def flipped(data):
    return data[:20] + bytes(byte ^ 0xFF for byte in data[20:])


BAD = {
    "page": b"<html>The export could not be made</html>\n",
    "columns": b"other\n1\n",
    "workbook": b"PK\x03\x04rest",
    "gzip": b"\x1f\x8b" + b"damaged" * 9,
    "bzip2": flipped(bz2.compress(ROWS)),
    "zstd": b"\x28\xb5\x2f\xfd" + b"damaged" * 9,
    "locked": ROWS,
}


@pytest.fixture
def locked(monkeypatch):
    """The paths in this set may not be read, even by root."""
    paths = set()

    def guarded(call):
        def guard(path, *arguments, **options):
            if isinstance(path, str) and path.rstrip("/") in paths:
                raise PermissionError(errno.EACCES, "Permission denied", path)
            return call(path, *arguments, **options)

        return guard

    monkeypatch.setattr(locations, "open", guarded(open), raising=False)
    for name in ("listdir", "scandir"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    return paths


def following(spout):
    topology = Topology("follow", guarantee="exactly_once")
    rows = topology.spout("rows", spout, tasks=2)
    return Simulation(topology, collect=[rows, rows.errors]), rows


@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_among_others_is_named_in_a_dead_letter(tmp_path, locked, kind):
    bad = tmp_path / "a.csv"
    bad.write_bytes(BAD[kind])
    locked.update([str(bad)] * (kind == "locked"))
    (tmp_path / "b.csv").write_text("n\n1\n")
    spout = CsvSpout(tmp_path / "*.csv", fields={"n": int})
    rows, (error,) = read_with_errors(spout)
    assert rows == [(1,)] and error.record == str(bad) and str(bad) in error.message
    with pytest.raises(TopologyFailed, match=r"a\.csv"):
        read(spout)
    with pytest.raises(TopologyError, match=r"a\.csv"):
        CsvSpout(bad, fields={"n": int})

    run, rows = following(CsvSpout(tmp_path / "*.csv", fields={"n": int}, follow=True))
    with run:
        run.advance(7)
        (tmp_path / "c.csv").write_text("n\n2\n")
        for index in range(2):
            run.crash("rows", index)
        run.advance(7)
        assert sorted(row.n for row in run.take(rows)) == [1, 2]
        assert [error.record for error in run.take(rows.errors)] == [str(bad)]
        locked.clear()
        bad.write_text("n\n3\n")
        run.advance(1)
        assert [row.n for row in run.take(rows)] == [3] and not run.take(rows.errors)


def test_the_lines_before_a_cut_are_read_and_so_is_the_next_file(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"line\n" * 100_000)[:-12])
    (tmp_path / "b").write_text("next\n")
    (tmp_path / "c").write_text("removed\n")
    spout = TextSpout(tmp_path / "*")
    (tmp_path / "c").unlink()
    rows, (cut, removed) = read_with_errors(spout)
    assert len(rows) > 50_000 and rows[-1] == ("next",)
    assert "a.gz is compressed, and cut off" in cut.message and f"{tmp_path}/c" in removed.message


@pytest.mark.parametrize("pattern", ["*/*.log", "**/*.log"])
def test_a_folder_that_may_not_be_read_is_reported(tmp_path, locked, pattern):
    for folder in ("open", "shut", "lost+found"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "app.log").write_text(f"{folder}\n")
    locked.update([f"{tmp_path}/shut", f"{tmp_path}/lost+found"])
    rows, (error,) = read_with_errors(TextSpout(tmp_path / pattern))
    assert rows == [("open",)] and f"The folder {tmp_path}/shut/ may not" in error.message

    run, rows = following(TextSpout(tmp_path / pattern, follow=True))
    with run:
        run.advance(7)
        assert [error.record for error in run.take(rows.errors)] == [f"{tmp_path}/shut/"]
        locked.remove(f"{tmp_path}/shut")
        run.advance(7)
        assert sorted(row.line for row in run.take(rows)) == ["open", "shut"]
        assert not run.take(rows.errors)


def test_zstd_is_read_in_one_frame_or_several(tmp_path):
    (tmp_path / "a.zst").write_bytes(zstd.compress(b"a\n") + zstd.compress(b"b\n"))
    skipped = b"\x50\x2a\x4d\x18\x04\0\0\0size"
    (tmp_path / "b.zst").write_bytes(skipped + zstd.compress(b"c\n"))
    assert read(TextSpout(tmp_path / "*")) == [("a",), ("b",), ("c",)]


def test_an_unknown_kind_of_store_is_no_outage():
    with pytest.raises(TopologyFailed, match="s33://bucket/x cannot be reached"):
        following(TextSpout("s33://bucket/x", follow=True))[0].advance(1)


@pytest.mark.slow
@pytest.mark.parametrize("follow", [False, pytest.param(True, marks=pytest.mark.long)])
def test_reads_from_s3_that_fail_are_made_again(relay, follow):
    lines = [f"{n:0100}" for n in range(3000)]
    data = "".join(line + "\n" for line in lines).encode()
    relay.direct.pipe({f"bucket/{follow}/a": data, f"bucket/{follow}/b.gz": gzip.compress(data)})
    options = relay.options | {"default_block_size": 2**16}
    topology = Topology("reading", guarantee="exactly_once")
    spout = TextSpout(f"s3://bucket/{follow}/*", follow=follow, storage_options=options)
    rows, tries = topology.spout("rows", spout), {}

    def fault(request):
        key = request.command, request.path, request.headers.get("Range")
        tries[key] = tries.get(key, 0) + 1
        return {1: "refused", 2: "reply lost"}.get(tries[key]) if key[2] else None

    relay.fault = fault
    with Simulation(topology, collect=[rows]) as run:
        read = []
        step_until(run, lambda: read.extend(run.take(rows)) or len(read) >= 6000)
    assert [row.line for row in read if not follow] == ([] if follow else lines * 2)
    assert sorted(row.line for row in read) == sorted(lines * 2)
    assert sum(count > 2 for count in tries.values()) >= 3


@pytest.mark.slow
def test_a_refused_key_fails_the_run_and_a_replaced_object_is_read_anew(relay):
    relay.direct.pipe("bucket/replaced/a", b"old\n" * 100_000)
    options = relay.options | {"default_block_size": 2**16}
    spout = TextSpout("s3://bucket/replaced/*", follow=True, storage_options=options)
    reads = []

    def replace_at_the_third(request):
        reads.extend([request.path] * ("Range" in request.headers))
        if len(reads) == 3 and "Range" in request.headers:
            relay.direct.pipe("bucket/replaced/a", b"new\n")

    relay.fault = replace_at_the_third
    run, rows = following(spout)
    with run:
        run.advance(10)
        assert [row.line for row in run.take(rows)][-2:] == ["old", "new"]

    spout = TextSpout("s3://bucket/replaced/*", storage_options=relay.options)
    spout._locations._options = relay.options | {"secret": "expired"}
    with pytest.raises(TopologyFailed, match="replaced/a cannot be read: PermissionError"):
        read_with_errors(spout)


@pytest.mark.slow
def test_a_spout_waits_for_an_ftp_server_that_restarts(tmp_path):
    class Slow(TextSpout):
        def next_tuple(self):
            self.sleep(0.1)
            super().next_tuple()

    for name in "abc":
        (tmp_path / f"{name}.txt").write_text(f"{name}\n" * 20)
    with ftp_server(tmp_path) as server:
        topology = Topology("reading", guarantee="exactly_once")
        rows = topology.spout("rows", Slow(f"ftp://127.0.0.1:{server.port}/*.txt"))
        with Simulation(topology, collect=[rows]) as run:
            run.advance(0.2)
            server.kill()
            step_until(run, lambda: "has been down" in run.status().problems.get("rows", ""))
            server.start()
            step_until(run, lambda: run.status().state == "finished")
            assert "".join(row.line for row in run.take(rows)) == "a" * 20 + "b" * 20 + "c" * 20
