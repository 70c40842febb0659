"""The commands that need no cluster. deployment.py has the others."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from servers import free_ports

RAINBAND = Path(sys.executable).with_name("rainband")

ODD = """
import sys
from rainband.topology import ListSpout, Topology

def build():
    topology = Topology('a "name"')
    spout = ListSpout([[int(n)] for n in sys.argv[1:]], fields=["n"])
    rows = topology.spout('"] --> <b>\\\\', spout)
    rows.map(lambda tup: 1 / tup.n, outputs="inverse", name="invert")
    return topology
"""


@pytest.fixture
def cli(environment, tmp_path):
    def run(*arguments, code=0):
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        done = subprocess.run([RAINBAND, *arguments], timeout=120, **options)
        assert done.returncode == code, done.stderr
        return done.stderr if code else done.stdout

    return run


@pytest.mark.ray
@pytest.mark.slow
def test_a_new_project_passes_its_test_and_runs_with_live_progress(cli, environment, tmp_path):
    cli("new", "it's new")
    project = tmp_path / "it's new"
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=project, check=True)
    assert "not an empty folder" in cli("new", "it's new", code=1)

    screen, terminal = pty.openpty()
    options = {"env": environment | {"TERM": "xterm"}, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [RAINBAND, "run", project / "pipeline.py"], stderr=terminal, **options
    ) as run:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as file, pytest.raises(OSError):  # at its end
            while True:
                shown += file.read(4096) or pytest.fail("a terminal ends with an error")
        assert run.stdout.read().count("shop=") == 4 and run.wait() == 0
    assert b"Starting" in shown and shown.count(b"it's new") > 1 and b"finished" in shown


@pytest.mark.ray
@pytest.mark.slow
def test_run_takes_a_function_and_arguments_and_reports_a_failure(cli, tmp_path):
    (tmp_path / "not-a-module.py").write_text(ODD)
    status = json.loads(cli("run", "not-a-module.py:build", "--json", "--", "1", "-2"))
    assert (status["state"], status["steps"][1]["counts"]["executed"]) == ("finished", 2)
    failure = cli("run", "not-a-module.py:build", "0", code=1)
    assert failure.startswith("Error: 'invert' (task 1): ZeroDivisionError") and "line 9" in failure


def test_graphs_keep_odd_names_as_text(cli, tmp_path, require):
    (tmp_path / "odd.py").write_text(ODD)
    name = json.loads(cli("graph", "odd.py:build", "--json"))["edges"][0]["source"]
    assert name in cli("graph", "odd.py:build")
    assert 'n0(["#34;#93; --#62; #60;b#62;#92; (1)"])' in cli(
        "graph", "odd.py:build", "--format=mermaid"
    )
    require("dot")
    drawn = subprocess.check_output(
        ["dot", "-Tjson"], input=cli("graph", "odd.py:build", "--format=dot"), text=True
    )
    assert json.loads(drawn)["objects"][0]["_ldraw_"][-1]["text"] == f"{name} (1)"


@pytest.mark.parametrize(
    ("arguments", "source", "said"),
    [
        ("run absent.py", "", "There is no file 'absent.py'"),
        ("run a.py", "flow = Topology('x')", "Try a.py:flow"),
        ("run a.py", "topology = Topology('x')", "is empty"),
        ("run a.py", "{}['key']", "a.py, line 2: KeyError"),
        ("run a.py", "def (", "SyntaxError"),
        (
            "graph a.py",
            "t = Topology('x'); t.spout('s', ListSpout([], fields=['n'])); run(t)",
            "__main__",
        ),
        ("list", "", "No Ray cluster runs on this machine"),
        ("status x --address nonsense", "", "is no address"),
        ("kill x --address 127.0.0.1:{port}", "", "No Ray answers"),
        ("list --address http://127.0.0.1:{port}", "", "No Jobs API answers"),
        ("rebalance x count", "", "like count=4"),
        ("watch x", "", "Missing argument 'STREAM'"),
    ],
)
def test_an_error_is_one_line(cli, tmp_path, arguments, source, said):
    imports = "from rainband.topology import *; from rainband.actors import run\n"
    (tmp_path / "a.py").write_text(imports + source)
    arguments = arguments.format(port=free_ports(1)[0]).split()
    error = cli(*arguments, code=2 if "Missing" in said else 1)
    assert error.count("\n") == 1 and said in error
