"""With event time, a file spout goes on with whichever file is earliest."""

import contextlib
import gzip
import math
import random

import pytest
from parts import Do

from rainband.actors import Simulation, simulate
from rainband.topology import Topology, TopologyFailed
from rainband.topology.connectors import CsvSpout, TextSink, TextSpout
from rainband.topology.connectors.files import pieces
from rainband.topology.connectors.files.earliest import FIRST_LINES
from rainband.topology.connectors.files.following import follower
from rainband.topology.connectors.files.locations import Locations

BATCH = 256


class Numbers(TextSpout):
    """Notes what it emits and marks. It is slow, to make room for watermarks and barriers."""

    emitted, states = [], {}

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.emitted.clear()
        self.states.clear()

    def next_tuple(self):
        super().next_tuple()
        self.sleep(0.01)

    def emit(self, values, **options):
        self.emitted.append(int(values[0]))
        super().emit([int(values[0])], **options)

    def mark_partition(self, partition, state):
        self.states[partition] = state
        super().mark_partition(partition, state)


def write(path, numbers, header=""):
    data = (header + "".join(f"{n}\n" for n in numbers)).encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)


def spread(folder, files, lines, *, overlap, suffix=".log", header=""):
    """Writes the numbers below `files * lines`, to files whose names are in no useful order."""
    names = [f"{chr(97 + n // 26)}{chr(97 + n % 26)}{suffix}" for n in range(files)]
    random.Random(0).shuffle(names)
    for n, name in enumerate(names):
        numbers = range(n, files * lines, files) if overlap else range(n * lines, (n + 1) * lines)
        write(folder / name, numbers, header)
    return list(range(files * lines))


def most_ahead(numbers):
    """The most numbers that had come at any one time while a smaller one was still to come."""
    waiting, due, most = set(), 0, 0
    for number in numbers:
        waiting.add(number)
        while due in waiting:
            waiting.remove(due)
            due += 1
        most = max(most, len(waiting))
    return most


def timed(spout, tasks=1, **settings):
    topology = Topology("test", guarantee="exactly_once", **settings)
    return topology, topology.spout("rows", spout, tasks=tasks, event_time=spout.outputs[0])


@pytest.fixture
def opened(monkeypatch):
    """Each file as it is opened, with how many were then open."""
    files, notes, real = [], [], Locations.open

    def noting(self, path):
        files[:] = [file for file in files if not file._raw.closed] + [real(self, path)]
        notes.append(len(files))
        return files[-1]

    monkeypatch.setattr(Locations, "open", noting)
    return notes


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("overlap", [False, True])
def test_little_is_read_ahead_of_the_earliest_file(tmp_path, overlap, follow):
    numbers = spread(tmp_path, 5, 2000, overlap=overlap)
    topology, rows = timed(Numbers(tmp_path / "*", follow=follow))
    with Simulation(topology, collect=[rows]) as run:
        run.advance(2)
        found = run.take(rows)
    assert sorted(tup.line for tup in found) == numbers and not any(tup._late for tup in found)
    assert most_ahead(Numbers.emitted) <= 5 * (BATCH if overlap else FIRST_LINES)


@pytest.mark.parametrize("follow", [False, True])
def test_the_watermark_follows_the_reading_of_rotated_logs(tmp_path, follow):
    for n, name in enumerate(["access.log.2.gz", "access.log.1", "access.log"]):
        write(tmp_path / name, range(n * 3000, (n + 1) * 3000))
    topology, rows = timed(Numbers(tmp_path / "access.log*", follow=follow))
    note = Do(lambda bolt, tup: bolt.emit([tup.line, bolt.current_watermark()]), ["at", "mark"])
    noted = topology.bolt("note", note, inputs=rows)
    with Simulation(topology, collect=[noted]) as run:
        run.advance(2)
        gaps = [tup.at - tup.mark for tup in run.take(noted)]
    assert len(gaps) == 9000 and sum(gap > 1000 for gap in gaps) < 300


def test_a_log_that_was_just_rotated_still_holds_the_watermark_for_its_writer(tmp_path):
    write(tmp_path / "app.log", [0])
    topology, rows = timed(Numbers(tmp_path / "app.log", follow=True))
    with Simulation(topology, collect=[rows]) as run:
        run.advance(0.3)
        (tmp_path / "app.log").rename(tmp_path / "app.log.1")
        write(tmp_path / "app.log", [2])
        run.advance(0.3)
        with (tmp_path / "app.log.1").open("a") as file:
            file.write("1\n")
        run.advance(0.3)
        assert [(tup.line, tup._late) for tup in run.take(rows)] == [(n, False) for n in (0, 2, 1)]


def test_without_event_time_files_are_read_one_after_another(tmp_path, opened):
    write(tmp_path / "a", range(500, 1000))
    write(tmp_path / "b", range(500))
    topology = Topology("test")
    topology.spout("rows", Numbers(tmp_path / "*"))
    simulate(topology)
    assert Numbers.emitted == [*range(500, 1000), *range(500)] and opened == [1, 1]
    assert list(Numbers.states.values()) == ["ended"] * 2


def test_a_time_that_comes_late_or_never_is_not_waited_for(tmp_path):
    class Lagging(Numbers):
        def partition_time(self, partition):
            unknown = len(self.emitted) < 100 or partition.endswith("aa.log")
            return -math.inf if unknown else super().partition_time(partition)

    numbers = spread(tmp_path, 5, 2000, overlap=False)
    simulate(timed(Lagging(tmp_path / "*"))[0])
    assert sorted(Numbers.emitted) == numbers
    assert len({n // 2000 for n in Numbers.emitted[: 5 * FIRST_LINES]}) == 5
    assert most_ahead(Numbers.emitted) <= 2000 + 5 * FIRST_LINES + BATCH


def test_few_files_are_open_and_each_consecutive_one_is_opened_twice(tmp_path, monkeypatch, opened):
    monkeypatch.setattr(pieces, "MAX_OPEN", 3)
    numbers = spread(tmp_path, 20, 300, overlap=False, suffix=".csv", header="at\n")
    topology, rows = timed(CsvSpout(tmp_path / "*", fields={"at": int}))
    opened.clear()
    found = [tup.at for tup in simulate(topology, collect=[rows])[rows]]
    assert sorted(found) == numbers and most_ahead(found) <= 20 * FIRST_LINES
    assert max(opened) == 3 and len(opened) <= 2 * 20


def test_a_compressed_file_is_reopened_ever_more_rarely(tmp_path, monkeypatch, opened):
    monkeypatch.setattr(pieces, "MAX_OPEN", 1)
    monkeypatch.setattr("rainband.topology.connectors.files.spout._MAX_BATCH", 8)
    numbers = spread(tmp_path, 3, 2000, overlap=True, suffix=".gz")
    simulate(timed(Numbers(tmp_path / "*"))[0])
    assert sorted(Numbers.emitted) == numbers and most_ahead(Numbers.emitted) < 1500
    assert len(opened) < 3 * 30  # a batch at each opening would make 250 for each file


@pytest.mark.parametrize("follow", [False, True])
@pytest.mark.parametrize("overlap", [False, True])
def test_each_line_comes_once_through_crashes_and_resumes_with_other_task_counts(
    tmp_path, monkeypatch, overlap, follow
):
    monkeypatch.setattr(pieces, "MAX_OPEN", 2)
    monkeypatch.setattr(pieces, "MIN_PIECE", 1000)
    monkeypatch.setattr(follower, "MAX_OPEN", 2)
    monkeypatch.setattr("rainband.topology.connectors.files.spout._MAX_BATCH", 16)
    (folder := tmp_path / "in").mkdir()
    numbers, found = spread(folder, 6, 700, overlap=overlap), []
    (folder / "aa.log").write_bytes(gzip.compress((folder / "aa.log").read_bytes()))
    topology, rows = timed(Numbers(folder / "*", follow=follow), 2, checkpoint_interval=0.03)
    with Simulation(topology, collect=[rows]) as run:
        for task in [0, 1, 0]:
            run.advance(0.15)
            run.crash("rows", task)
        run.advance(3)
        assert sorted((t.line, t._late) for t in run.take(rows)) == [(n, False) for n in numbers]

    for tasks, seconds in [(2, 0.3), (3, 0.3), (1, 4)]:
        settings = {"checkpoints": tmp_path / "saved", "checkpoint_interval": seconds / 2.5}
        assert len(found) < len(numbers)
        topology, rows = timed(Numbers(folder / "*", follow=follow), tasks, **settings)
        on_time = rows.filter(lambda tup: not tup._late)
        on_time.into(TextSink(tmp_path / "out"), name="out")
        with contextlib.suppress(TimeoutError):
            simulate(topology, timeout=seconds)
        found = list(map(int, (tmp_path / "out").read_text().split()))
        assert found
    assert sorted(found) == numbers


def test_a_file_that_an_earlier_run_finished_is_marked_as_ended(tmp_path):
    class Stopping(Numbers):
        def emit(self, values, **options):
            assert values[0] != "2000"
            super().emit(values, **options)

    write(tmp_path / "a.log", range(3))
    write(tmp_path / "b.log", range(3000))

    def run(kind):
        settings = {"checkpoints": tmp_path / "saved", "checkpoint_interval": 0.02}
        topology = Topology("test", guarantee="exactly_once", max_restarts=0, **settings)
        topology.spout("rows", kind(tmp_path / "*.log"))
        simulate(topology)

    with pytest.raises(TopologyFailed):
        run(Stopping)
    run(Numbers)
    assert 0 not in Numbers.emitted and list(Numbers.states.values()) == ["ended"] * 2
