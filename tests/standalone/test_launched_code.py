"""`rainband run` runs the file that it was given, whatever else the working directory holds."""

import subprocess
import sys
from pathlib import Path

import pytest

from rainband.actors.collect import CollectSink
from rainband.actors.console.commands import loading

JOB = """
from dataclasses import dataclass
from rainband.topology import Bolt, ListSpout, Topology

@dataclass
class Card:
    version: str

class Which(Bolt):
    def process(self, tup):
        print(Card({!r}))

topology = Topology("job")
topology.bolt("which", Which(), inputs=topology.spout("one", ListSpout([[1]], fields=["n"])))
"""


@pytest.mark.ray
@pytest.mark.long
def test_the_working_directory_hides_neither_the_file_nor_a_library(tmp_path, environment):
    (tmp_path / "v2").mkdir()
    (tmp_path / "v2/job.py").write_text(JOB.format("new"))
    (tmp_path / "job.py").write_text(JOB.format("old"))
    (tmp_path / "xxhash.py").write_text("raise ImportError('not the library')")
    command = [Path(sys.executable).with_name("rainband"), "run", "v2/job.py"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, timeout=120)
    assert b"Card(version='new')" in printed


def test_a_file_that_cannot_be_imported_has_its_classes_saved_by_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "argv", [])
    (tmp_path / "my-job.py").write_text(JOB.format("new"))
    program = CollectSink(()).compile(loading.load(str(tmp_path / "my-job.py")))
    assert [name for _, name in program.classes] == ["Card"]
