"""When the lake sinks write, and that each row is written once whatever happens."""

import os
import random
import re
import resource
import shutil
from urllib.parse import unquote

import pyarrow as pa
import pytest
from databases import Paced, Throttle, counting, fed, kill_one, writing
from faulted import simulate_faults
from lake_readers import LAKES, Delta, Iceberg, Parquet
from lake_relay import relay_process
from parts import until

from rainband.actors import Faults, Simulation, simulate, start
from rainband.topology import ListSpout, Topology, TopologyFailed, agg
from rainband.topology.connectors import ParquetSink
from rainband.topology.connectors.lakes.writing import folders, spool
from rainband.topology.connectors.lakes.writing.destination import Destination

SLOW, LONG = pytest.mark.slow, pytest.mark.long
MOSTLY_LONG = [Parquet, *(pytest.param(kind, marks=LONG) for kind in LAKES[1:])]


@pytest.fixture(autouse=True)
def no_syncing(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


@pytest.fixture(params=LAKES)
def lake(request, tmp_path):
    return request.param(tmp_path)


def keyed(sink, count, tasks=2, **settings):
    topology = Topology("test", **{"guarantee": "exactly_once"} | settings)
    rows = topology.spout("rows", Paced([[n % 2, n] for n in range(count)], fields=["k", "n"]))
    topology.bolt("sink", sink, inputs=rows, tasks=tasks)
    return topology


class Plug(BaseException):
    pass


class Effects:
    """Counts what a sink does to its store, and ends the run just after one of those effects."""

    def __init__(self, monkeypatch):
        self.left = -1
        classes = folders.DiskFolder, folders.FsspecFolder, folders.ArrowFolder
        methods = [(cls, n) for cls in classes for n in ("write", "create", "publish", "remove")]
        methods += [(Destination, "write"), (Destination, "settle")]
        for cls, name in methods:
            if hasattr(cls, name):
                monkeypatch.setattr(cls, name, self._counted(getattr(cls, name), name))

    def _counted(self, method, name):
        def call(*args):
            method(*args)
            self.left -= 1
            if self.left == 0:
                self.last = name
                raise Plug("the plug is pulled")

        return call


@LONG
@pytest.mark.timeout(900)
@pytest.mark.parametrize("store", [None, "s3"])
@pytest.mark.parametrize("kind", LAKES)
def test_a_kill_after_any_effect_loses_and_repeats_nothing(
    tmp_path, monkeypatch, request, kind, store
):
    effects, killed_after = Effects(monkeypatch), set()
    for number in range(1, 200):
        (folder := tmp_path / f"{kind.__name__}-{number}").mkdir()
        lake = kind(folder, store and request.getfixturevalue(store))

        def run(tasks, lake=lake):
            sink = lake.sink(partition_by="k", roll_after=0.03)
            saved = {"checkpoints": lake.folder / "saved", "checkpoint_interval": 0.03}
            simulate(keyed(sink, 40, tasks, **saved))

        try:
            effects.left = number
            run(1)
            break
        except TopologyFailed as error:
            assert "plug" in str(error)
        killed_after.add(effects.last)
        early = lake.column("n")
        assert len(set(early)) == len(early)
        try:
            effects.left = 1 + number % 5  # most often in the recovery
            run(2)
        except TopologyFailed as error:
            assert "plug" in str(error)
            effects.left = -1
            run(1)
        assert lake.column("n") == [*range(40)], number
        assert not lake.staged(), number
    assert 10 < number < 199 and killed_after >= {"write", "remove", "settle"}


@pytest.mark.parametrize(
    ("guarantee", "seed"),
    [
        pytest.param(guarantee, seed, marks=LONG if seed or "least" in guarantee else SLOW)
        for guarantee in ("exactly_once", "at_least_once")
        for seed in range(4)
    ],
)
def test_rows_are_written_once_through_random_faults(lake, guarantee, seed):
    sink = lake.sink(partition_by="k", roll_after=0.25)
    topology = keyed(sink, 200, guarantee=guarantee, checkpoint_interval=0.1, max_restarts=50)
    faults = Faults(crashes=3, stalls=1, spacing=25)
    simulate_faults(topology, seed=seed, faults=faults)
    found = lake.column("n")
    assert (found if guarantee == "exactly_once" else sorted(set(found))) == [*range(200)]


@SLOW
@pytest.mark.parametrize("kind", MOSTLY_LONG)
@pytest.mark.long
def test_a_run_in_a_store_resumes_without_listing_the_table(s3, tmp_path, kind):
    lake = kind(tmp_path, s3)

    def topology(lake, tasks):
        sink = lake.sink(partition_by="k", roll_after=0.15)
        return keyed(sink, 260, tasks, checkpoints=tmp_path / "saved", checkpoint_interval=0.1)

    with pytest.raises(TimeoutError):
        simulate(topology(lake, 2), timeout=0.46)
    assert 0 < len(lake.rows()) < 260 and lake.staged()
    with relay_process(s3, tmp_path) as relay:
        simulate(topology(kind(tmp_path, relay.s3), 1))
    listed = set(map(unquote, re.findall(r"prefix=([^& ]*)", relay.log())))
    assert listed and all(re.search(r"/_|\.(parquet|avro|json)/$", each) for each in listed), listed
    assert lake.column("n") == [*range(260)]


@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_a_checkpoint_each_second_makes_a_file_each_minute(lake, guarantee):
    with fed(lake.sink(), ["n", "text"], guarantee=guarantee) as run:
        for n in range(20):
            run.send("source", [[n, "x" * 10_000]])
            run.advance(1)
        assert not lake.rows() and run.status().checkpoints.bytes < 2000
        run.advance(45)
        assert len(lake.files()) == 1 and lake.column("n") == [*range(20)]
        assert not lake.staged()


@SLOW
def test_files_have_about_the_size_that_was_asked_for(tmp_path):
    lake, noise = Parquet(tmp_path), random.Random(0)
    rows = [[n % 2, noise.randbytes(1000)] for n in range(3000)]

    class Slow(Paced):
        pause = 0.02

    topology = Topology("test", guarantee="exactly_once")
    sink = lake.sink(partition_by="k", roll_bytes=400_000)
    topology.spout("rows", Slow(rows, fields=["k", "data"])).into(sink)
    assert simulate(topology).checkpoints.completed > 50
    sizes = sorted(map(os.path.getsize, lake.files()))
    assert len(sizes) == 8 and all(380_000 < size < 450_000 for size in sizes[2:])


@pytest.mark.parametrize("kind", MOSTLY_LONG)
def test_many_partitions_need_few_open_files_and_little_memory(tmp_path, monkeypatch, kind):
    lake, sorted_at_once = kind(tmp_path), []
    sort = spool.Spool._sort
    monkeypatch.setattr(spool, "MEMORY", 200_000)
    monkeypatch.setattr("rainband.topology.connectors.lakes.writing.writer._CHUNK_BYTES", 100_000)
    monkeypatch.setattr("rainband.topology.connectors.lakes.writing.base._MAX_ROWS", 100)
    monkeypatch.setattr(
        spool.Spool, "_sort", lambda s, t: (sorted_at_once.append(sum(map(len, t))), sort(s, t))
    )
    rows = [[n % 150, n, "x" * 1000] for n in range(900)]
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/proc/self/fd")))
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 60, limits[1]))
    try:
        simulate(writing(lake.sink(partition_by="k"), rows, ["k", "n", "text"])[0])
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(lake.files()) == 150 and max(sorted_at_once) <= 300
    assert sorted((row["n"], row["k"]) for row in lake.rows()) == [(n, k) for k, n, _ in rows]


@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_a_run_without_saved_checkpoints_leaves_its_rows_for_the_next(tmp_path, guarantee):
    lake = Parquet(tmp_path)
    with fed(lake.sink(), ["n"], guarantee=guarantee) as run:
        run.send("source", [[1]])
        run.advance(2)
    assert not lake.rows()
    with pytest.raises(TopologyFailed, match="this run did not write it"):
        fed(lake.sink(), ["n"]).finish()

    class Later(ParquetSink):  # the simulator's clock starts anew, which no real one does
        def open(self):
            object.__setattr__(self.task, "incarnation", self.task.incarnation + 10_000)
            super().open()

    with fed(lake.sink(Later, if_exists="append"), ["n"]) as run:
        run.send("source", [[2]])
        run.finish()
    assert lake.column("n") == [1, 2]


def test_existing_files_are_refused_or_replaced(tmp_path):
    lake = Parquet(tmp_path)
    simulate(writing(ParquetSink(f"{lake.url}/k={{k}}"), [[1, 1]], ["k", "n"])[0])
    assert lake.files("k=1/*.parquet")
    with pytest.raises(TopologyFailed, match="out/k=1 exists, and this run did not write it"):
        simulate(writing(lake.sink(), [["a"]], ["n"])[0])
    (tmp_path / "out/notes.txt").write_text("mine")
    simulate(writing(lake.sink(if_exists="replace"), [["a"]], ["n"])[0])
    assert lake.rows() == [{"n": "a"}] and (tmp_path / "out/notes.txt").exists()
    with pytest.raises(TopologyFailed, match=r"\{n\} must be at the end"):
        simulate(writing(ParquetSink(tmp_path / "{n}/more"), [["a"]], ["n"])[0])


def stopped_with_staged_rows(lake):
    def topology(sink):
        return counting(sink, 200, checkpoints=lake.folder / "saved", checkpoint_interval=0.1)

    with pytest.raises(TimeoutError):
        simulate(topology(lake.sink()), timeout=0.3)
    assert lake.staged() and not lake.rows()
    return topology


def test_staged_rows_that_are_gone_fail_the_run(lake):
    topology = stopped_with_staged_rows(lake)
    os.remove(min(path for path in lake.staged() if path.endswith(".1.arrows")))
    with pytest.raises(TopologyFailed, match=r"Rows that were staged in .* are gone"):
        simulate(topology(lake.sink()))


@pytest.mark.parametrize("moved", [False, True])
def test_a_resumed_run_may_write_elsewhere(tmp_path, moved):
    old, new = Parquet(tmp_path), Parquet(tmp_path / "new")
    topology = stopped_with_staged_rows(old)
    if moved:
        shutil.move(old.url, new.url)
    simulate(topology(new.sink()))
    assert bool(old.rows()) != moved
    assert old.column("n") + new.column("n") == [*range(200)]


@pytest.mark.parametrize("kind", [Delta, Iceberg])
@pytest.mark.parametrize("rival", ["another writer", "the same roll"])
def test_a_commit_that_loses_a_race_is_made_once(tmp_path, monkeypatch, kind, rival):
    """The rival commits after the sink has read the table, and before it commits."""
    lake, raced = kind(tmp_path), []
    write = Destination.write

    def racing(self, *args):
        own = self._write

        def behind(*args):
            if not raced:
                raced.append(rival)
                if rival == "another writer":
                    lake.append(pa.table({"n": [-1]}))
                else:
                    write(self._sink._opened(None), *args)
            own(*args)

        monkeypatch.setattr(self, "_write", behind)
        write(self, *args)

    monkeypatch.setattr(Destination, "write", racing)
    simulate(counting(lake.sink(), 5, tasks=1))
    assert raced and lake.column("n") == [-1] * (rival == "another writer") + [*range(5)]


@pytest.mark.parametrize("exists", [False, True])
def test_a_task_that_loses_the_race_for_a_column_takes_the_winners_type(lake, monkeypatch, exists):
    settle, raced = Destination.settle, []

    def racing(self, wanted):
        own = self._extend

        def behind(columns):
            if not raced and "n" in columns.names:
                raced.append(True)
                settle(self._sink._opened(None), pa.struct({"n": pa.float64()}))
            own(columns)

        if exists:
            settle(self, pa.struct({"k": pa.int64()}))
        monkeypatch.setattr(self, "_extend", behind)
        settle(self, wanted)

    monkeypatch.setattr(Destination, "settle", racing)
    simulate(keyed(lake.sink(), 2, tasks=1))
    assert raced and repr(lake.column("n")) == "[0.0, 1.0]"


@pytest.mark.parametrize("seed", [pytest.param(n, marks=LONG if n else SLOW) for n in range(6)])
def test_a_delta_table_equals_the_table_that_it_merges(tmp_path, seed):
    lake, noise, expected = Delta(tmp_path), random.Random(seed), {}
    fields = ["the`key.1", "Key 2", "part", "value", "gone"]
    values = [None, {"a": [1]}, {"b": "x"}]
    choices = [["a", "b", None, "'"], [1, 2], ["x", "y"], values, [False, False, True]]
    changes = [[noise.choice(some) for some in choices] for _ in range(200)]
    for *row, gone in changes:
        expected[*row[:2]] = (
            None if gone else (*row[:3], row[3] and {"a": None, "b": None} | row[3])
        )
    topology = Topology("test", checkpoint_interval=0.05, max_restarts=50)
    table = topology.spout("rows", Paced(changes, fields=fields)).to_table(
        fields[:2], deleted="gone"
    )
    table.into(lake.sink(partition_by="part", roll_after=0.1), tasks=2)
    simulate_faults(topology, seed=seed, faults=Faults(crashes=2, spacing=40))
    found = [tuple(row[name] for name in fields[:4]) for row in lake.rows()]
    assert sorted(found, key=repr) == sorted(filter(None, expected.values()), key=repr)


def test_a_merge_that_changes_nothing_still_leaves_its_mark(tmp_path):
    lake, topology = Delta(tmp_path), Topology("test")
    rows = topology.spout("rows", ListSpout([], fields=["id", "gone"]))
    table = rows.to_table("id", deleted="gone")
    table.into(lake.sink(roll_after=0), name="sink")
    total = Delta(tmp_path / "total")
    table.aggregate(n=agg.count()).into(total.sink(roll_after=0), name="total")
    with Simulation(topology, feed=["rows"]) as run:
        for row in [1, False], [2, True], [3, False]:
            run.send("rows", [row])
            run.advance(1.5)
            run.crash("sink")
        run.finish()
    assert lake.column("id") == [1, 3] and total.rows() == [{"n": 2}]


def test_old_marks_of_the_same_step_leave_an_iceberg_table(tmp_path):
    lake = Iceberg(tmp_path)
    simulate(counting(lake.sink(), 1, tasks=1))
    old = {"rainband.mark.a": "1 0 test/sink", "rainband.mark.b": "1 0 other/sink"}
    lake.table().transaction().set_properties(old).commit_transaction()
    simulate(counting(lake.sink(), 1, tasks=1))
    marks = [name for name in lake.table().properties if name.startswith("rainband.mark.")]
    assert len(marks) == 3 and "rainband.mark.a" not in marks and lake.column("n") == [0, 0]


@LONG
@pytest.mark.parametrize("kind", LAKES)
def test_each_write_to_a_store_may_fail_or_lose_its_reply(s3, tmp_path, kind):
    with relay_process(s3, tmp_path, flaky=True) as relay:
        sink = kind(tmp_path, relay.s3).sink(partition_by="k", roll_after=0)
        simulate(keyed(sink, 10, tasks=1))
    assert kind(tmp_path, s3).column("n") == [*range(10)] and relay.log().count("lost a") > 4


@LONG
@pytest.mark.ray
@pytest.mark.parametrize(("kind", "merges"), [*((kind, False) for kind in LAKES), (Delta, True)])
def test_tasks_that_commit_at_once_are_killed_on_ray(cluster, tmp_path, kind, merges):
    lake, topology = kind(tmp_path), Topology("lakes", guarantee="exactly_once")
    rows = topology.spout("rows", ListSpout([[n % 7, n] for n in range(50_000)], fields=["k", "n"]))
    rows = rows.into(Throttle(tmp_path / "released", ["k", "n"]))
    (rows.to_table("k") if merges else rows).into(lake.sink(roll_after=1), name="sink", tasks=2)
    with start(topology) as handle:
        until(lambda: handle.status().checkpoints.completed > 4)
        until(lake.rows)
        kill_one(cluster, handle, "sink")
        (tmp_path / "released").touch()
        handle.wait()
    assert lake.column("n") == [*range(49_993 if merges else 0, 50_000)]


def test_two_tasks_may_create_an_iceberg_namespace_at_once(tmp_path, monkeypatch):
    lake = Iceberg(tmp_path)
    catalog, answers = lake.catalog(), [False, False]
    catalog.create_namespace("shop")
    exists = type(catalog).namespace_exists
    stale = lambda *args: answers.pop() if answers else exists(*args)  # noqa: E731
    monkeypatch.setattr(type(catalog), "namespace_exists", stale)
    simulate(counting(lake.sink(), 1, tasks=1))
    assert not answers and lake.column("n") == [0]
