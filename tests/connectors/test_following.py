"""`follow=True`: files that grow, appear and are rotated."""

import gzip
import os
import random
import shutil

import fsspec
import pytest
from parts import until
from seeds import SEED_COUNT

from rainband.actors import Simulation, start
from rainband.topology import Topology, TopologyFailed, Tumbling, agg
from rainband.topology.connectors import CsvSpout, JsonLinesSpout, TextSink, TextSpout
from rainband.topology.connectors.files.following import register

SEEDS = SEED_COUNT


class Log:
    """Written and rotated as logrotate and the logging libraries do it."""

    def __init__(self, path):
        self.path, self.written, self.rotations = path, [], 0

    def append(self, text):
        with self.path.open("a") as file:
            file.write(text)

    def write(self, count):
        lines = [f"{self.path.name} line {len(self.written) + n}" for n in range(count)]
        self.append("".join(line + "\n" for line in lines))
        self.written += lines

    def rotate(self, how):
        self.rotations += 1
        if how == "dated":
            self.path.rename(self.path.with_stem(f"{self.path.stem}-2025-01-{self.rotations:02}"))
        else:
            for number in range(self.rotations, 0, -1):
                for packed in ("", ".gz"):
                    if os.path.exists(old := f"{self.path}.{number}{packed}"):
                        os.rename(old, f"{self.path}.{number + 1}{packed}")
            (shutil.copyfile if "truncate" in how else os.rename)(self.path, f"{self.path}.1")
        self.path.write_text("")
        if "gzip" in how and os.path.exists(old := f"{self.path}.{2 if 'later' in how else 1}"):
            with open(old, "rb") as plain, gzip.open(f"{old}.gz", "wb") as gz:
                shutil.copyfileobj(plain, gz)
            os.remove(old)


class Followed(Simulation):
    def __init__(self, spout, tasks=1, **settings):
        topology = Topology("follow", guarantee="exactly_once", max_restarts=1000, **settings)
        self.rows = topology.spout("rows", spout, tasks=tasks)
        super().__init__(topology, collect=[self.rows])

    def new(self, seconds=0.5):
        self.advance(seconds)
        return [tup[0] if len(tup) == 1 else tuple(tup) for tup in self.take(self.rows)]


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_logs_rotated_20_times_with_crashes_give_each_line_once_and_in_order(
    tmp_path, monkeypatch, seed
):
    """Each ten seeds cover every way of rotating, with both kinds of pattern."""
    monkeypatch.setattr(register, "SETTLE", 1.2)  # most of the cost is in looks that find nothing
    rng = random.Random(seed)
    how = ["rename", "truncate", "rename gzip", "truncate gzip", "dated"][seed % 5]
    logs = [Log(tmp_path / name) for name in ("app.log", "web.log")]
    for log in logs:
        log.write(3)
    patterns = [["*"], ["app.log", "web.log"]][seed % 2]
    spout = TextSpout([tmp_path / pattern for pattern in patterns], follow=True)
    with Followed(spout, tasks=2, checkpoint_interval=0.25) as run:
        while min(log.rotations for log in logs) < 20:
            log, luck = rng.choice(logs), rng.random()
            if luck < 0.4:
                log.write(rng.choice([1, 5, 4000 if luck < 0.02 else 20]))
            elif luck < 0.7:
                log.write(1)
                log.rotate(how)
            elif luck < 0.8:
                run.crash("rows", rng.randrange(2))
            else:
                run.advance(rng.choice([0.01, 0.12, 0.3]))
        lines = run.new(1.5)
        assert run.status().restarts["rows"]
    assert sorted(lines, key=lambda line: line[:3]) == logs[0].written + logs[1].written


class Slow(TextSpout):
    def emit(self, values, **options):
        super().emit(values, **options)
        self.sleep(0.01)


@pytest.mark.parametrize("how", ["rename gzip later", "truncate gzip later", "rename gzip"])
def test_catching_up_keeps_the_order_of_files_that_are_packed_meanwhile(tmp_path, how):
    def rotate():
        for path in tmp_path.iterdir():  # or two files might have one time
            os.utime(path, (earlier := path.stat().st_mtime - 1, earlier))
        log.rotate(how)
        log.write(100)

    log = Log(tmp_path / "app.log")
    log.write(1)
    with Followed(Slow(log.path, follow=True)) as run:
        assert run.new() == log.written
        for _ in range(4):
            rotate()
        for _ in range(2):
            run.advance(0.5)
            rotate()
        assert run.new(15) == log.written[1:]


def test_a_path_that_matches_nothing_is_mentioned(tmp_path, caplog):
    with Followed(TextSpout(tmp_path / "acess.log", follow=True), tasks=2) as run:
        assert run.new() == []
    assert caplog.text.count("acess.log yet") == 1


def test_a_half_written_line_waits_for_its_end(tmp_path):
    log = Log(tmp_path / "app.log")
    with Followed(TextSpout(log.path, follow=True)) as run:
        assert run.new() == []
        log.append("one\ntw")
        assert run.new(10) == ["one"]
        assert "waiting for its ending" in run.status().problems["rows"]
        run.crash("rows")
        log.append("o\r")
        assert run.new() == []
        log.append("\nnever ended")
        assert run.new() == ["two"]
        log.rotate("rename")
        log.append("three\n")
        assert run.new(10) == ["three", "never ended"] and not run.status().problems


def test_truncation_is_seen_even_if_the_file_has_grown_again(tmp_path):
    log = Log(tmp_path / "app.log")
    log.append("the same start " * 10 + "\nold\n")
    with Followed(TextSpout(log.path, follow=True)) as run:
        assert len(run.new()) == 2
        log.path.write_text("the same start " * 10 + "\nnew and longer\n")
        assert run.new()[1:] == ["new and longer"]


def test_a_copy_that_waits_for_its_truncation_is_not_read_again(tmp_path):
    log = Log(tmp_path / "app.log")
    log.write(3)
    with Followed(TextSpout(tmp_path / "*", follow=True)) as run:
        shutil.copyfile(log.path, tmp_path / "app.log.1")
        log.write(1)  # which the copy lacks
        assert run.new() == log.written
        log.path.write_text("next\n")
        assert run.new() == ["next"]
        run.crash("rows")
        assert run.new(10) == []


def test_old_rotations_are_left_alone_and_a_moved_log_is_read_to_its_end(tmp_path):
    log = Log(tmp_path / "app.log")
    (tmp_path / "app.log.1").write_text("history\n")
    log.append("one\n")
    with Followed(TextSpout(log.path, follow=True)) as run:
        (tmp_path / "app-2.log").write_text("another program's\n")
        assert run.new() == ["one"]
        (tmp_path / "app.log.1").unlink()
        (tmp_path / "app.log.1.gz").write_bytes(gzip.compress(b"history\n"))
        log.append("two\n")
        log.path.rename(tmp_path / "elsewhere")
        assert run.new(12) == ["two"]


@pytest.mark.parametrize(
    "name", ["app-2025-03-14-1.log.gz", "app-20250314.log", "app.log.prev", "app.log.1.xz"]
)
def test_a_rotation_under_another_name_is_not_read_again(tmp_path, name):
    log = Log(tmp_path / "app.log")
    log.write(2)
    with Followed(TextSpout(tmp_path / "app*", follow=True), tasks=3) as run:
        assert run.new() == log.written
        log.write(1)
        with fsspec.open(tmp_path / name, "wb", compression="infer") as copy:
            copy.write(log.path.read_bytes())
        log.path.write_text("new\n")
        assert run.new(8) == [log.written[2], "new"]


def test_a_numbered_log_is_live_and_an_emptied_one_holds_the_watermark(tmp_path):
    one, two = Log(tmp_path / "app.log"), Log(tmp_path / "app-2.log")
    one.append('{"at": 1}\n')
    two.append('{"at": 25}\n{"at"')
    topology = Topology("timed")
    rows = topology.spout("rows", JsonLinesSpout(tmp_path / "*", follow=True), event_time="at")
    with Simulation(topology, collect=[rows]) as run:
        one.path.write_text("")
        run.advance(10)
        one.append('{"at": 3}\n')
        two.append(": 26}\n")
        run.advance(1)
        assert sorted((t.at, t._late) for t in run.take(rows)) == [
            (n, False) for n in (1, 3, 25, 26)
        ]


def test_a_wrong_header_or_a_stray_quote_does_not_stall_a_table(tmp_path):
    for text, said in ("other\n1\n", "no column is called"), ('n\n"1\n' + "2\n" * 30, "a quote"):
        (tmp_path / "a.csv").write_text(text)
        with pytest.raises(TopologyFailed, match=said):
            Followed(CsvSpout(tmp_path / "a.csv", fields=["n"], follow=True)).new(10)


def test_new_files_are_read_even_with_the_same_contents_or_inode(tmp_path):
    with Followed(CsvSpout(tmp_path / "**/*.csv", fields={"n": int}, follow=True), 2) as run:
        for name in ("part-1.csv", "part-2.csv"):
            (tmp_path / name).write_text("n\n1\n")
        assert run.new() == [1, 1]
        (tmp_path / "part-1.csv").unlink()
        (tmp_path / "deep").mkdir()
        (tmp_path / "part-3.csv").write_text("n\n2\n3\n")  # it may well get the freed inode
        (tmp_path / "deep/x.csv").write_text('A title\nnote,N\n"open\n')
        assert run.new() == [2, 3]
        Log(tmp_path / "deep/x.csv").append('and closed",4\n')
        assert run.new(10) == [4]


def test_a_file_that_is_gone_with_lines_unread_is_an_error(tmp_path):
    (tmp_path / "a.log").write_text("read\nunread")
    with Followed(TextSpout(tmp_path / "*.log", follow=True)) as run:
        assert run.new() == ["read"]
        (tmp_path / "a.log").unlink()
        run.crash("rows")
        with pytest.raises(TopologyFailed, match=r"a\.log was removed before all of it was read"):
            run.advance(10)


def test_a_url_is_followed():
    memory = fsspec.filesystem("memory")
    with Followed(JsonLinesSpout("memory://drop/*", fields=["n"], follow=True)) as run:
        memory.pipe({"/drop/a": b'{"n": 1}', "/drop/b": gzip.compress(b'{"n": 2}\n')})
        assert sorted(run.new(3)) == [1, 2]
        run.crash("rows")
        memory.pipe({"/drop/c": b'{"n": 3}', "/drop/a": b'{"n": 4}'})
        assert sorted(run.new(3)) == [3, 4]


def test_windows_close_though_a_task_has_no_log_and_files_are_rotated_away(tmp_path):
    log = Log(tmp_path / "app.log")
    log.append('{"at": 1}\n')
    topology = Topology("timed")
    spout = JsonLinesSpout(log.path, follow=True)
    counts = topology.spout("rows", spout, tasks=2, event_time="at")
    counts = counts.window(Tumbling(10)).aggregate(n=agg.count())
    with Simulation(topology, collect=[counts]) as run:
        log.rotate("rename")
        log.append('{"at": 2}\n{"at": 11}\n')
        run.advance(10)
        assert [tup.n for tup in run.take(counts)] == [2]


@pytest.mark.ray
@pytest.mark.long
@pytest.mark.parametrize("how", ["rename", pytest.param("truncate", marks=pytest.mark.long)])
def test_a_log_rotated_20_times_while_real_tasks_are_killed(cluster, tmp_path, how):
    log, out = Log(tmp_path / "app.log"), tmp_path / "out.txt"
    topology = Topology("rotation", guarantee="exactly_once", checkpoint_interval=0.1)
    topology.spout("lines", TextSpout(log.path, follow=True)).into(TextSink(out), tasks=2)

    def arrived(count):
        return out.read_text().count("\n") >= count

    with start(topology) as handle:
        slots = handle.assignment()
        assert {slot.node for slot in slots.values()} == {cluster.nodes[0]}
        for rotation in range(20):
            log.write(500)
            if rotation % 4 == 1:
                until(lambda: arrived(len(log.written) - 400))
                log.write(500)
                assert cluster.kill_task(handle, sorted(slots)[rotation % 3])
            log.rotate(how)
        until(lambda: arrived(len(log.written)))
        assert sum(handle.kill().restarts.values()) == 5
    assert sorted(out.read_text().splitlines()) == sorted(log.written)
