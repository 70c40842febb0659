"""What was read stays read, whatever happens to a file's name; and what is new is read."""

import contextlib
import gzip
import os
import shutil
from pathlib import Path

import pytest
from stepping import Stepped

from rainband.actors import Simulation, simulate
from rainband.topology import Topology
from rainband.topology.connectors import CsvSpout, TextSink, TextSpout
from rainband.topology.connectors.files.following import register
from rainband.topology.connectors.files.opened import Opened


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(register, "SETTLE", 1.0)


def write(path, text, mode="w"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, mode) as file:
        file.write(text)


MANY = 20  # files, which is enough for each of three tasks to get some


class Followed(Simulation):
    def __init__(self, spout, tasks=3):
        topology = Topology("follow", guarantee="exactly_once")
        self.rows = topology.spout("rows", spout, tasks=tasks)
        super().__init__(topology, collect=[self.rows])

    def new(self, seconds=3):
        self.advance(seconds)
        return sorted(tup[0] for tup in self.take(self.rows))


def run_a_while(pattern, tasks=2, follow=True):
    """Resumes from the last run, and returns all that the runs have read."""
    topology = Topology("resumed", guarantee="exactly_once", checkpoints="saved")
    topology.spout("rows", TextSpout(pattern, follow=follow), tasks=tasks).into(TextSink("out"))
    with contextlib.suppress(TimeoutError):
        simulate(topology, timeout=4)
    return sorted(Path("out").read_text().split())


def test_files_that_are_renamed_moved_and_linked_are_read_once():
    write("in/app.log", "a\nb\n")
    write("in/upload.tmp", "c\n")
    os.symlink("app.log", "in/current.log")
    os.mkdir("in/archive")
    os.symlink("..", "in/archive/loop")
    with Followed(TextSpout("in/**/*", follow=True)) as run:
        assert run.new() == [*"abc"]
        os.rename("in/app.log", "in/archive/app.log")
        os.rename("in/upload.tmp", "in/upload.txt")
        os.link("in/upload.txt", "in/also.txt")
        write("in/archive/app.log", "d\n", "a")
        assert run.new() == ["d"]


def test_tasks_that_first_see_a_file_under_different_names_agree_on_who_reads_it():
    class Uneven(TextSpout):
        def next_tuple(self):
            self.sleep(0.37 * self.task.index)
            super().next_tuple()

    os.mkdir("in")
    with Followed(Uneven("in/*", follow=True)) as run:
        for number in range(MANY):
            write(f"in/x{'x' * number}.tmp", f"{number:02}\n")
            run.advance(0.15)
            os.rename(f"in/x{'x' * number}.tmp", f"in/y{'y' * number}.txt")
        slowest = 0.74 * MANY  # if the last task had to read every file
        assert run.new(slowest) == [f"{number:02}" for number in range(MANY)]
        assert all(task.counts.emitted for task in run.status().tasks.values())


def test_tables_with_one_header_are_divided_between_tasks_and_may_begin_as_only_that():
    with Followed(CsvSpout("*.csv", fields={"n": int}, follow=True)) as run:
        for number in range(MANY):
            write(f"{'t' * (number + 1)}.csv", "n\n")
        assert run.new() == []
        for number in range(MANY):
            write(f"{'t' * (number + 1)}.csv", f"{number}\n", "a")
        assert run.new() == [*range(MANY)]
        assert all(task.counts.emitted for task in run.status().tasks.values())


def test_a_folder_that_is_away_keeps_its_place_and_its_unread_lines():
    write("logs/app.log", "a\nhalf")
    with Followed(TextSpout("logs/*.log", follow=True)) as run:
        assert run.new() == ["a"]
        os.rename("logs", "away")
        assert run.new(10) == []
        assert "its folder is missing" in run.status().problems["rows"]
        run.crash("rows")
        write("away/app.log", "way\n", "a")
        os.rename("away", "logs")
        assert run.new() == ["halfway"] and not run.status().problems


@pytest.mark.parametrize("knows_generation", [True, False])
def test_equal_files_are_two_even_in_one_inode(monkeypatch, knows_generation):
    if not knows_generation:
        monkeypatch.setattr(Opened, "generation", lambda file: 0)
    write("a.txt", "same\n")
    with Followed(TextSpout("*.txt", follow=True)) as run:
        assert run.new() == ["same"]
        os.remove("a.txt")
        write("b.txt", "same\n")
        assert run.new() == ["same"]
        shutil.copyfile("b.txt", "c.txt")
        assert run.new() == ["same"]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_replacement_that_differs_only_in_its_middle_is_read(in_place):
    def export(stock):
        return "same\n" * 400 + f"{stock}\n" + "same\n" * 400

    write("stock.txt", export(3))
    with Followed(TextSpout("*.txt", follow=True)) as run:
        assert run.new()[0] == "3"
        write("stock.txt" if in_place else ".new", export(7))
        if not in_place:
            os.rename(".new", "stock.txt")
        assert run.new() == ["7", *["same"] * 800]


def test_a_log_that_is_replaced_by_a_longer_copy_goes_on():
    write("app.log", "a\n")
    with Followed(TextSpout("app.log", follow=True)) as run:
        assert run.new() == ["a"]
        write(".rsync", "a\nb\n")
        os.rename(".rsync", "app.log")
        assert run.new() == ["b"]


def test_a_backup_is_never_read_and_a_named_copy_is():
    write("app.log", "a\n")
    with Followed(TextSpout(["app.log", "copy.log"], follow=True)) as run:
        shutil.copyfile("app.log", "app.log.bak")
        write("app.log", "b\n", "a")
        assert run.new() == ["a", "b"]
        os.remove("app.log")
        write("app.log", "c\n")
        assert run.new() == ["c"]
        run.crash("rows")
        shutil.copyfile("app.log", "copy.log")
        assert run.new() == ["c"]


@pytest.mark.parametrize("copy", ["app.log.1", "app-2025-03-14.log"])
def test_a_rotation_may_take_long_between_its_copy_and_its_truncation(copy):
    write("app.log", "a\nb\n")
    with Followed(TextSpout("app*", follow=True), tasks=1) as run:
        assert run.new() == ["a", "b"]
        shutil.copyfile("app.log", copy)
        assert run.new(10) == []
        write("app.log", "c\n")
        assert run.new() == ["c"]


def test_rotations_that_keep_the_extension_are_read_once_the_log_has_shown_that_habit():
    write("app.log", "a\n")
    write("app-2.log", "another\n")
    assert run_a_while("app.log") == ["a"]
    os.rename("app.log", "app.2.log")
    write("app.1.log", "b\n")
    write("app.log", "c\n")
    assert run_a_while("app.log") == [*"abc"]


def test_a_truncation_whose_copy_is_not_followed_is_never_silent(caplog):
    write("app.log", "a\n")
    with Followed(TextSpout("app.log", follow=True)) as run:
        assert run.new() == ["a"]
        write("app.log", "c\n")
        assert run.new() == ["c"]
    assert "app.log was truncated, and no followed file is a copy" in caplog.text


def test_the_hole_that_a_writer_leaves_after_a_truncation_is_skipped():
    with (
        open("app.log", "w", buffering=1) as log,
        Followed(TextSpout(log.name, follow=True)) as run,
    ):
        log.write("a\nb\n")
        assert run.new() == ["a", "b"]
        for number, line in enumerate("cd", 1):
            shutil.copyfile("app.log", f"app.log.{number}")
            os.truncate("app.log", 0)
            log.seek(number * 40 * 2**20)
            log.write(f"{line}\n")
            assert run.new() == [line]
    assert run_a_while("app.log", follow=False) == ["d"]


def test_a_resume_knows_its_files_through_another_glob_another_disk_and_compression():
    write("in/part-1.csv", "1\n")
    write("in/part-2.csv", "2\n")
    write("in/part-3.csv", "3\n")
    assert run_a_while("in/*.csv") == [*"123"]
    assert run_a_while("in/part-1.*", tasks=3) == [*"123"]
    assert run_a_while("in/part-*.csv", tasks=1) == [*"123"]
    write("in/part-2.csv", "4\n", "a")
    shutil.copytree("in", "other")
    shutil.rmtree("in")
    Path("other/part-3.csv.gz").write_bytes(gzip.compress(b"3\n5\n"))
    os.remove("other/part-3.csv")
    assert run_a_while("other/*", tasks=3) == [*"12345"]


def test_only_so_many_missing_files_are_remembered(monkeypatch):
    monkeypatch.setattr(register, "MORE_GONE", 3)
    monkeypatch.setattr(register, "SETTLE", 0.1)
    sizes, held = [], register.Register.positions

    def positions(self):
        sizes.append(len(saved := held(self)))
        return saved

    monkeypatch.setattr(register.Register, "positions", positions)
    with Followed(TextSpout("*.txt", follow=True), tasks=1) as run:
        for number in range(20):
            write(f"{number}.txt", f"{number}\n")
            assert run.new(0.6) == [str(number)]
            os.remove(f"{number}.txt")
    assert 4 < max(sizes) < 10


def test_files_that_do_not_grow_are_read_once_through_links_and_a_move():
    class Slow(TextSpout):
        def next_tuple(self):
            self.sleep(0.5)
            super().next_tuple()

    def copying(folder):
        topology = Topology("moved", guarantee="exactly_once", checkpoints="saved")
        topology.spout("rows", Slow(f"{folder}/*")).into(TextSink("out"))
        return topology

    write("in/a", "first\n")
    write("in/b", "".join(f"{n}\n" for n in range(100)))
    os.symlink("b", "in/c")
    with Stepped(copying("in")) as world:
        world.advance(3.5)
    assert 1 < len(Path("out").read_text().split()) < 100
    os.rename("in", "moved")
    simulate(copying("moved"))
    assert Path("out").read_text().split() == ["first", *map(str, range(100))]
