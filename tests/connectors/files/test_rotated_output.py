"""A sink's file is rotated while the run goes on, while it is stopped, and around a crash."""

import contextlib
import fcntl
import gzip
import lzma
import os
import random
import shutil

import pytest
from stepping import Stepped

from rainband.actors import simulate
from rainband.topology import Topology, TopologyFailed
from rainband.topology.connectors import CsvSink, TextSink, TextSpout
from rainband.topology.connectors.files.writing.appends import Append


@pytest.fixture(autouse=True)
def no_syncing(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


class Job:
    """Copies the lines of in.txt to a sink, in one run after another."""

    def __init__(self, folder, name="out.csv", tasks=1, **options):
        self.folder, self.out, self.tasks, self.options = folder, folder / name, tasks, options
        self.sent, self.rotations, self.is_csv = [], 0, ".csv" in name
        (folder / "in.txt").touch()

    def topology(self):
        topology = Topology("copy", guarantee="exactly_once", checkpoints=self.folder / "saved")
        lines = topology.spout("lines", TextSpout(self.folder / "in.txt", follow=True))
        sink = (CsvSink if self.is_csv else TextSink)(self.out, **self.options)
        lines.into(sink, name="write", tasks=self.tasks)
        return topology

    def send(self, *lines):
        lines = lines or [f"line {len(self.sent) + n}" for n in range(3)]
        self.sent += lines
        with (self.folder / "in.txt").open("a") as file:
            file.writelines(f"{line}\n" for line in lines)

    def run(self):
        with contextlib.suppress(TimeoutError):
            simulate(self.topology(), timeout=2.5)

    def crash(self, monkeypatch, share):
        """Runs until an append has written this share of its bytes."""

        def die(append, file, written):
            data = append.head(2**20)[written:]
            file.write(data[: int(share * len(data))])
            raise SystemError("the plug is pulled")

        with monkeypatch.context() as patch, pytest.raises(TopologyFailed, match="plug"):
            patch.setattr(Append, "write", die)
            simulate(self.topology(), timeout=5)

    def rotate(self, how):
        self.rotations += 1
        old = self.folder / f"{self.out.name}.{self.rotations}"
        if not self.out.exists() or how == "none":
            return
        if how.startswith("copy"):
            shutil.copyfile(self.out, old)
            os.truncate(self.out, 0)
        else:
            self.out.rename(old)
        if how == "create":
            self.out.touch()
        for ending, library in ("gz", gzip), ("xz", lzma):
            if how.endswith(ending):
                old.with_name(f"{old.name}.{ending}").write_bytes(
                    library.compress(old.read_bytes())
                )
                old.unlink()

    def check(self):
        found = []
        for path in self.folder.glob("out*"):
            data = path.read_bytes()
            data = lzma.decompress(data) if path.suffix == ".xz" else data
            while data.startswith(b"\x1f\x8b"):
                data = gzip.decompress(data)
            lines = data.decode().split("\n")
            assert lines.pop() == "", path
            assert not (self.is_csv and lines) or lines.pop(0) == "line", path
            found += lines
        assert sorted(found) == sorted(self.sent)


WAYS = ["rename", "create", "copy", "rename, gz", "copy, xz"]


@pytest.mark.parametrize("if_exists", ["refuse", "replace"])
@pytest.mark.parametrize(("how", "name"), [("rename", "out.txt"), ("copy", "out.csv")])
def test_a_file_begun_after_a_rotation_is_known_on_resume(tmp_path, how, name, if_exists):
    job = Job(tmp_path, name, if_exists=if_exists)
    with Stepped(job.topology()) as run:
        job.send()
        run.advance(2.5)
        job.rotate(how)
        job.send()
        run.advance(2.5)
    assert "line 3" in job.out.read_text()
    job.send()
    job.run()
    job.check()


@pytest.mark.slow
@pytest.mark.parametrize("share", [0, 0.5, 1])
@pytest.mark.parametrize("how", ["none", *WAYS])
@pytest.mark.parametrize(("name", "runs"), [("out.txt", 0), ("out.csv", 1), ("out.csv.gz", 0)])
def test_an_interrupted_append_is_finished_once(tmp_path, monkeypatch, name, runs, how, share):
    job = Job(tmp_path, name)
    for _ in range(runs):
        job.send()
        job.run()
    job.send()
    job.crash(monkeypatch, share)
    job.rotate(how)
    job.send()
    job.run()
    job.check()


def test_other_files_with_the_same_lines_are_not_taken_for_the_output(tmp_path, monkeypatch):
    job = Job(tmp_path, "out.txt")
    job.send("same")
    job.run()
    job.rotate("rename")
    os.utime(tmp_path / "out.txt.1", (0, 0))
    job.send("same")
    job.crash(monkeypatch, 0)
    (tmp_path / "out-2.txt").write_text("same\n")  # another sink's
    (tmp_path / ".out-2.txt.lock").touch()
    job.run()
    assert job.out.read_text() == "same\n"


def test_an_append_whose_file_is_gone_is_made_again_with_a_warning(tmp_path, monkeypatch, caplog):
    job = Job(tmp_path, if_exists="replace")
    job.send()
    job.crash(monkeypatch, 0.5)
    job.out.write_text("someone else's\n")
    job.run()
    job.check()
    assert "may repeat some lines" in caplog.text


def test_a_fresh_start_writes_nothing_of_a_run_that_crashed(tmp_path, monkeypatch):
    job = Job(tmp_path)
    job.send()
    job.crash(monkeypatch, 0.5)
    job.out.unlink()
    shutil.rmtree(tmp_path / "saved")
    job.run()
    job.check()


@pytest.mark.parametrize("commits", [1, 2])
def test_lines_between_a_copy_and_its_truncation_are_restored_or_reported(
    tmp_path, caplog, commits
):
    job = Job(tmp_path)
    with Stepped(job.topology()) as run:
        job.send()
        run.advance(2.5)
        shutil.copyfile(job.out, tmp_path / "out.csv.1")
        for _ in range(commits):
            job.send()
            run.advance(2.5)
        os.utime(tmp_path / "out.csv.1")  # the copy ends just before the truncation
        os.truncate(job.out, 0)
        job.send()
        run.advance(2.5)
    assert ("may be lost" in caplog.text) == (commits == 2)
    if commits == 1:
        job.check()


def test_a_file_that_is_truncated_as_an_append_begins_gets_its_header(tmp_path, monkeypatch):
    job, begin = Job(tmp_path), Append.begin

    def rotate_once(append, file):
        begin(append, file)
        if not job.rotations:
            job.rotate("copy")

    monkeypatch.setattr(Append, "begin", rotate_once)
    job.send()
    job.run()
    assert job.rotations == 1
    job.check()


def test_a_rotation_does_not_open_the_lock(tmp_path, monkeypatch):
    job, write = Job(tmp_path), Append.write

    def rotate_and_lock(*arguments):
        job.rotate("create")
        with (tmp_path / ".out.csv.lock").open() as lock, pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        write(*arguments)

    monkeypatch.setattr(Append, "write", rotate_and_lock)
    job.send()
    job.run()
    assert job.rotations == 1
    job.check()


@pytest.mark.parametrize("seed", range(6))
def test_each_line_stands_once_through_rotations_stops_and_crashes(tmp_path, monkeypatch, seed):
    chance = random.Random(seed)
    name = ["out.txt", "out.csv", "out.csv.gz"][seed % 3]
    job = Job(tmp_path, name, tasks=1 + seed % 2, if_exists=chance.choice(["refuse", "replace"]))
    for _ in range(6):
        job.send()
        if chance.random() < 0.5:
            job.crash(monkeypatch, chance.choice([0, chance.random(), 1]))
        else:
            with Stepped(job.topology()) as run:
                for _ in range(3):
                    run.advance(2 * chance.random())
                    job.rotate(chance.choice(["none", *WAYS]))
                    job.send()
        job.rotate(chance.choice(["none", *WAYS]))
    job.run()
    job.check()
