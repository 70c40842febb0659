"""Ray restarts a submitted topology's coordinator, and that carries on from `checkpoints=`."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import ray
from operated import Sum, exact_count, summing
from parts import until

from rainband.actors import attach, submit
from rainband.actors.cluster.base import directory
from rainband.topology import TopologyFailed

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("cluster")]


def kill_coordinators(name, which=slice(None)):
    actors = [entry.actor() for entry in directory.entries() if entry.name == name][which]
    for pid in ray.get([actor.__ray_call__.remote(lambda _: os.getpid()) for actor in actors]):
        os.kill(pid, signal.SIGKILL)


def restarted(handle, times, state):
    until(lambda: (now := handle.status()).coordinator_restarts == times and now.state == state)


class Secretive(Sum):
    def __init__(self):
        self.password = "hunter2"


@pytest.mark.slow
def test_it_goes_on_exactly_and_stays_paused_and_resized(tmp_path):
    with submit(summing("lasting", Secretive(), tasks=1, checkpoints=tmp_path)) as handle:
        try:
            until(lambda: handle.status().checkpoints.completed > 1)
            (program,) = tmp_path.glob("submission-" + "?" * 16)
            assert b"hunter2" not in program.read_bytes()
            handle.rebalance({"sum": 2})
            handle.deactivate()
            kill_coordinators("lasting")
            restarted(handle, 1, "paused")
            before = exact_count(handle)
            assert before and len(handle.assignment()) == 3
            with attach("lasting") as other:
                other.activate()
            until(lambda: exact_count(handle) > before)
            assert any("coordinator had died" in line.text for line in handle._lines(0))
        finally:
            assert handle.kill().state == "drained"
    assert not list(tmp_path.glob("submission-*"))


class Gated(Sum):
    """Notes that it is in a callback, and stays there until the test says so."""

    def __init__(self, folder, callback, fails=False):
        self.folder, self.callback, self.fails = folder, callback, fails

    def wait(self, callback):
        if callback == self.callback:
            (self.folder / "reached").touch()
            while not (self.folder / "go").exists():
                time.sleep(0.01)

    def open(self):
        self.wait("open")
        if self.fails:
            raise OSError("no model")

    def close(self):
        self.wait("close")


def interrupt(folder, call, name, which=slice(None)):
    with ThreadPoolExecutor() as threads:
        called = threads.submit(call)
        until((folder / "reached").exists)
        kill_coordinators(name, which)
        (folder / "go").touch()
        return called.result(120)


@pytest.mark.long
def test_a_drain_ends_as_one(tmp_path):
    topology = summing("drains", Gated(tmp_path, "close"), checkpoints=tmp_path / "saved")
    with submit(topology) as handle:
        assert interrupt(tmp_path, handle.kill, "drains").state == "drained"


@pytest.mark.long
def test_a_failed_topology_stays_failed_and_can_be_replaced(tmp_path):
    class Fails(Sum):
        def process(self, tup):
            assert tup.n < 1000, "a bug"
            super().process(tup)

    with submit(summing("fails", Fails(), checkpoints=tmp_path)) as handle:
        with pytest.raises(TopologyFailed, match="a bug"):
            handle.wait(60)
        kill_coordinators("fails")
    with attach("fails") as handle, pytest.raises(TopologyFailed, match="a bug"):
        handle.wait(60)
    with submit(summing("fails", checkpoints=tmp_path), replace=True) as handle:
        assert handle.status().checkpoints.resumed and exact_count(handle)
        handle.kill(drain=False)


OLD, NEW, BOTH = slice(1), slice(1, 2), slice(2)


@pytest.mark.long
@pytest.mark.parametrize(
    ("moment", "which", "fails"),
    [
        *[("close", which, False) for which in (OLD, NEW, BOTH)],
        *[("open", which, fails) for which in (OLD, NEW, BOTH) for fails in (False, True)],
    ],
)
def test_a_replacement_ends_one_way_or_the_other(tmp_path, moment, which, fails):
    def version(callback, fails=False):
        bolt = Gated(tmp_path, callback if callback == moment else None, fails)
        return summing("swap", bolt, tasks=1, checkpoints=tmp_path / "saved")

    def replace():
        with submit(version("open", fails), replace=True):
            pass

    with submit(version("close")) as handle:
        before = until(lambda: handle.status().checkpoints.completed > 1 and exact_count(handle))
    try:
        if fails:
            with pytest.raises(TopologyFailed, match="no model"):
                interrupt(tmp_path, replace, "swap", which)
        else:
            interrupt(tmp_path, replace, "swap", which)
        (entry,) = [entry for entry in directory.entries() if entry.name == "swap"]
        assert entry.number == (not fails)
        with attach("swap") as handle:
            assert handle.status().checkpoints.resumed
            until(lambda: exact_count(handle) > before)
    finally:
        with attach("swap") as handle:
            handle.kill(drain=False)
