import os
from pathlib import Path

import pytest

from rainband.topology import Topology, TopologyError
from rainband.topology.connectors import TextSink, TextSpout
from rainband.topology.core.checks import location


@pytest.mark.parametrize("setting", ["checkpoints", "restore_from"])
@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("s3:/bucket/sp", "s3://"),
        (Path("s3://bucket/sp"), "s3://"),
        (" S3:bucket", "s3://"),
        ("gs//bucket", "gs://"),
        ("s3:\\\\bucket", "s3://"),
        ("webdav:/user:sesame@host/sp", "webdav://"),
        ("file:/data/sp", "file:///"),
    ],
)
def test_a_mistyped_url_is_not_taken_for_a_folder(setting, given, meant):
    with pytest.raises(TopologyError, match=f"{setting} .*Start it with '{meant}'") as refusal:
        Topology("test", **{setting: given})
    assert "sesame" not in str(refusal.value)


@pytest.mark.parametrize("path", ["s3", "s3/sp", "run:1/sp", "out//sp", "./s3:/sp", "/s3:/sp"])
def test_a_folder_may_have_an_odd_name(path):
    assert location("checkpoints", path) == os.path.abspath(path)


@pytest.mark.parametrize("connector", [TextSink, TextSpout])
def test_a_file_s_mistyped_url_is_refused_too(connector):
    with pytest.raises(TopologyError, match="Start it with 's3://'"):
        connector("s3:/bucket/{part}.txt")
