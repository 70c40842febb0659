"""The file connectors open what earlier releases stored. The others' tests are with their own."""

import gzip
import os

import fsspec
import pytest
from formats import connectors_1 as kept
from formats import file_positions_2 as kept_2
from keeping import SEEN, Holder, See, read_on, run, watched, write_on

from rainband.topology.connectors import CsvSink, TextSpout


def test_positions_of_format_1_open(tmp_path):
    for name in ("a-split", "b-split", "c-done"):
        (tmp_path / name).write_bytes(kept.LINES)
    (tmp_path / "d-packed.gz").write_bytes(gzip.compress(kept.LINES))
    spout = watched(TextSpout)(tmp_path / "?-*")
    read = read_on(tmp_path / "saved", spout, kept.file_positions(tmp_path), current=False)
    assert list(map(int, read)) == [*range(7, 12), *range(15, 20), *range(12, 20), *range(16, 20)]


def test_a_log_s_positions_of_format_1_open_after_two_rotations(tmp_path):
    files = {
        "app.log.4": (b"older\n", kept.OLD_LOG_TIME - 10**9),
        "app.log.3.gz": (gzip.compress(kept.OLD_LOG), kept.LOG_TIME + 10**9),
        "app.log.2": (kept.LOG, kept.LOG_TIME),
        "app.log.1": (b"4\n", kept.LOG_TIME + 10**9),
        "app.log": (b"5\n", kept.LOG_TIME + 2 * 10**9),
    }
    for name, (data, time) in files.items():
        (tmp_path / name).write_bytes(data)
        os.utime(tmp_path / name, ns=(time, time))
    log = str(tmp_path / "app.log")
    positions = kept.log_positions(log, os.stat(f"{log}.2").st_ino)
    spout = watched(TextSpout)(log, follow=True)
    assert read_on(tmp_path / "saved", spout, positions, timeout=1, current=False) == [*"12345"]


def test_a_followed_url_s_positions_of_format_1_open(tmp_path):
    fsspec.filesystem("memory").pipe(kept.URL, kept.LOG + b"4\n")
    spout = watched(TextSpout)(kept.URL, follow=True)
    assert read_on(tmp_path, spout, kept.URL_POSITIONS, timeout=1, current=False) == [*"1234"]


def test_logs_of_format_1_that_begin_alike_stay_with_their_tasks(tmp_path):
    positions = {"past": {}}
    for name in "abcdef":
        (log := tmp_path / f"{name}.log").write_bytes(kept.LOG + name.encode() + b"\n")
        key = (str(log), 1)
        positions[key] = kept.log_positions(str(log), log.stat().st_ino)[key]
    run(tmp_path / "saved", Holder(positions), See(), 1.5)
    os.rename(tmp_path / "a.log", tmp_path / "z.log")
    read = []
    for tasks in 3, 2:
        run(tmp_path / "saved", TextSpout(tmp_path / "*.log", follow=True), See(), 3, tasks)
        read += SEEN
    assert sorted(read) == sorted([*"123" * 6, *"abcdef"])


def test_positions_of_format_2_open(tmp_path):
    for name in ("done", "new-name"):
        (tmp_path / name).write_bytes(kept.LINES)
        os.utime(tmp_path / name, ns=(kept.LOG_TIME, kept.LOG_TIME))
    positions = kept_2.file_positions(tmp_path, (tmp_path / "new-name").stat().st_ino)
    read = read_on(tmp_path / ".saved", watched(TextSpout)(tmp_path / "*"), positions)
    assert list(map(int, read)) == [*range(7, 20)]


def test_followed_positions_of_format_2_open(tmp_path):
    (tmp_path / "moved.log").write_bytes(kept.LOG + b"4\n")
    (tmp_path / "moved.log.1").write_bytes(kept.OLD_LOG)
    inodes = [(tmp_path / name).stat().st_ino for name in ("moved.log", "moved.log.1")]
    os.utime(tmp_path / "moved.log.1", ns=(kept.OLD_LOG_TIME, kept.OLD_LOG_TIME))
    positions = kept_2.log_positions(str(tmp_path / "app.log"), *inodes)
    spout = watched(TextSpout)(tmp_path / "*.log", follow=True)
    assert read_on(tmp_path / "saved", spout, positions, timeout=1) == [*"1234"]

    fsspec.filesystem("memory").pipe(kept.URL, kept.LOG + b"4\n")
    spout = watched(TextSpout)(kept.URL, follow=True)
    assert read_on(tmp_path / "url", spout, kept_2.URL_POSITIONS, timeout=1) == [*"1234"]


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        ("out.csv", kept.STAGED, [b"n\n0\n11\n2\n"]),
        ("out.csv", kept.HALF_APPENDED, [b"n\n0\n11\n2\n"]),
        ("{part}.csv", kept.STAGED_PART, [b"n\n0\n", b"n\n11\n", b"n\n2\n"]),
    ],
)
def test_tokens_and_staged_files_of_format_1_open(tmp_path, name, files, expected):
    for file, data in files.items():
        (tmp_path / file).write_bytes(data)
    path = str(tmp_path / name)
    write_on(tmp_path / "saved", watched(CsvSink)(path), kept.file_token(path), {"n": 2})
    assert [file.read_bytes() for file in sorted(tmp_path.glob("[!.]*.csv"))] == expected
