"""Tasks run the code that the run started with."""

import importlib
import sys

import pytest
from operated import summing
from parts import until

from rainband.actors import start

pytestmark = pytest.mark.ray

BOLT = """
from rainband.topology import StatefulBolt

class Versions(StatefulBolt):
    def open(self):
        import imported_in_open
        self.seen = {version!r}, imported_in_open.VERSION, self.task.incarnation

    def process(self, tup):
        self.state[tup.key] = self.seen
"""


@pytest.mark.long
def test_a_replaced_task_runs_the_code_of_its_own_run(cluster, tmp_path, monkeypatch):
    def write(version):
        (tmp_path / "edited_bolt.py").write_text(BOLT.format(version=version))
        (tmp_path / "imported_in_open.py").write_text(f"VERSION = {version!r}")

    def launch():
        module = importlib.import_module("edited_bolt")
        handle = start(summing("edited", module.Versions(), tasks=1))
        del sys.modules["edited_bolt"]
        return handle

    monkeypatch.syspath_prepend(tmp_path)
    write("one")
    with launch() as handle:
        *versions, first = until(lambda: handle.query("sum", 0))
        write("second")
        (tmp_path / "imported_in_open.py").unlink()
        assert cluster.kill_task(handle, *handle.status().steps["sum"].tasks)
        until(lambda: handle.status().restarts["sum"] and handle.status().state == "running")
        again = until(lambda: (seen := handle.query("sum", 0)) and seen[2] > first and seen)
        assert versions == list(again[:2]) == ["one", "one"]
    write("second")
    with launch() as handle:
        assert until(lambda: handle.query("sum", 0))[:2] == ("second", "second")
