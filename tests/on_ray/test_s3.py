"""Checkpoints in a real S3-compatible server: SeaweedFS, on loopback."""

import time

import pytest
import s3fs
from parts import Count, until

from rainband.actors import run, start
from rainband.actors.store.folders import Remote
from rainband.topology import ListSpout, Topology, TopologyError, TopologyFailed

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("cluster")]


class Paced(ListSpout):
    def __init__(self, pause):
        super().__init__([[n % 50] for n in range(50_000)], fields=["n"])
        self.pause = pause

    def next_tuple(self):
        super().next_tuple()
        if self.pause:
            time.sleep(self.pause)


def counting(options, *, tasks=1, pause=0.002, **settings):
    settings.setdefault("checkpoints", "s3://bucket/counts")
    topology = Topology("s3", checkpoint_interval=0.2, storage_options=options, **settings)
    source = topology.spout("source", Paced(pause))
    return topology, topology.bolt("count", Count(), inputs=source.by("n"), tasks=tasks)


@pytest.mark.slow
def test_a_manifest_whose_name_is_taken_is_refused_as_on_a_disk(s3):
    folder = Remote("s3://bucket/race", s3)
    folder.create("manifest", b"first")
    with pytest.raises(FileExistsError):
        folder.create("manifest", b"second")
    assert folder.read("manifest") == b"first"


@pytest.mark.long
def test_a_run_takes_over_from_the_last_and_a_savepoint_restores(s3):
    expected = dict.fromkeys(range(50), 1000)
    with start(counting(s3)[0]) as older:
        until(lambda: older.query("count", 7, 0) >= 3)
        older.savepoint("s3://bucket/saved")
        topology, counts = counting(s3, tasks=2, pause=0)
        result = run(topology, collect=[counts])
        with pytest.raises(TopologyFailed, match="A newer run has taken over s3://bucket/counts"):
            older.wait(timeout=60)
    assert dict(result[counts]) == expected and result.counts["source"].emitted < 49_900
    assert len(s3fs.S3FileSystem(**s3).ls("bucket/counts", refresh=True)) < 15
    with pytest.raises(TopologyError, match="has already finished"):
        run(topology)

    topology, counts = counting(s3, pause=0, checkpoints=None, restore_from="s3://bucket/saved")
    result = run(topology, collect=[counts])
    assert dict(result[counts]) == expected and result.checkpoints.resumed

    with pytest.raises(TopologyError, match="s3://bucket/counts: PermissionError") as refused:
        run(counting(s3 | {"secret": "mistyped"})[0])
    assert "mistyped" not in str(refused.value)
