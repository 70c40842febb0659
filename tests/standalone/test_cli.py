"""The commands that need no cluster. deployment.py has the others."""

import io
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from parts import forward, numbers
from ports import free_ports
from rich.console import Console
from web import Recordings

from rainband.actors import Simulation
from rainband.actors.cluster.client.handle import Handle
from rainband.actors.cluster.connection import session
from rainband.actors.console.cli import main
from rainband.actors.console.commands import operating
from rainband.actors.console.render import tables
from rainband.actors.control.events import Reply
from rainband.actors.wire.assignment import Slot
from rainband.topology import TopologyError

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
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, and gives its output or its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["rainband", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        for file in tmp_path.rglob("*.py"):
            sys.modules.pop(file.stem, None)
        output, run.errors = capsys.readouterr()
        assert (ended.value.code or 0) == code, run.errors
        return run.errors if code else output

    return run


@pytest.mark.ray
@pytest.mark.long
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
def test_run_takes_a_function_and_arguments_and_reports_a_failure(cluster, cli, tmp_path):
    (tmp_path / "not-a-module.py").write_text(ODD)
    status = json.loads(cli("run", "not-a-module.py:build", "--json", "--", "1", "-2"))
    assert (status["state"], status["steps"][1]["counts"]["executed"]) == ("finished", 2)
    failure = cli("run", "not-a-module.py:build", "0", code=1)
    assert failure.startswith("Error: 'invert' (task 1): ZeroDivisionError") and "line 9" in failure


@pytest.mark.ray
@pytest.mark.long
def test_sql_ends_quietly_when_its_reader_leaves(environment, tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n2\n")
    command = [RAINBAND, "sql", "--follow", "SELECT n + 1 AS m FROM 'a.csv'"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes) as run:
        assert [run.stdout.readline() for _ in range(3)] == ["m\n", "2\n", "3\n"]
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == ("", 0)


@pytest.mark.ray
@pytest.mark.long
def test_sql_shows_a_live_table_until_it_is_drained(environment, tmp_path):
    (tmp_path / "a.csv").write_text("k,n\n\x1b[31m,1111\n")
    command = [RAINBAND, "sql", "--follow", "SELECT k, sum(n) FROM 'a.csv' GROUP BY k"]
    screen, terminal = pty.openpty()
    options = {"env": environment | {"TERM": "xterm"}, "stdout": terminal, "stderr": terminal}
    with (
        subprocess.Popen(command, cwd=tmp_path, **options) as run,
        open(screen, "rb", buffering=0) as file,
    ):
        os.close(terminal)
        shown = b""
        while b"1111" not in shown:
            shown += file.read(4096)
        with (tmp_path / "a.csv").open("a") as more:
            more.write("\x1b[31m,1111\n")
        while b"2222" not in shown:
            shown += file.read(4096)
        run.send_signal(signal.SIGINT)
        with pytest.raises(OSError):  # at its end
            while True:
                shown += file.read(4096) or pytest.fail("a terminal ends with an error")
        assert run.wait() == 0
    assert shown.endswith(b"\\x1b[31m    2222\r\n") and b"\x1b[31m" not in shown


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
        ("rebalance x count", "", "like count=4"),
        ("watch x", "", "Missing argument 'STREAM'"),
    ],
)
def test_an_error_is_one_line(cli, tmp_path, arguments, source, said):
    imports = "from rainband.topology import *; from rainband.actors import run\n"
    (tmp_path / "a.py").write_text(imports + source)
    error = cli(*arguments.split(), code=2 if "Missing" in said else 1)
    assert error.count("\n") == 1 and said in error


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("list", "No Ray cluster runs on this machine"),
        ("status x --address nonsense", "is no address"),
        ("kill x --address 127.0.0.1:{port}", "No Ray answers"),
    ],
)
def test_a_cluster_that_is_not_there_is_one_line(cli, monkeypatch, arguments, said):
    # The real one would look for "auto" among this machine's processes, and find other tests' Ray.
    ray = mock.Mock(is_initialized=lambda: False, init=mock.Mock(side_effect=ConnectionError))
    ray.exceptions.AuthenticationError = PermissionError
    monkeypatch.setattr(session, "_ray", lambda: ray)
    error = cli(*arguments.format(port=free_ports(1)[0]).split(), code=1)
    assert error.count("\n") == 1 and said in error


@pytest.mark.parametrize(
    ("settings", "said"),
    [({"RAY_AUTH_TOKEN": "0" * 64}, "No Jobs API answers"), ({}, "needs the cluster's token")],
)
def test_a_jobs_api_that_is_not_there_is_one_line(environment, settings, said):
    environment |= settings
    command = [RAINBAND, "list", "--address", f"http://127.0.0.1:{free_ports(1)[0]}"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert said in done.stderr


def test_a_mistake_has_its_line_even_in_a_folder_called_rainband(cli, tmp_path):
    (tmp_path / "rainband").mkdir()
    (tmp_path / "rainband" / "a.py").write_text("1 / 0")
    assert "a.py, line 1: ZeroDivisionError" in cli("graph", "rainband/a.py", code=1)


def test_a_narrow_terminal_keeps_a_task_s_address_whole():
    topology, source = numbers(1)
    topology.bolt("a step with a long name", forward(), inputs=source)
    with Simulation(topology, feed=[source]) as simulation:
        simulation.crash(source)
        status = simulation.status()
    slots = {id: Slot("", "f" * 56, "192.0.2.100", 6700 + id) for id in status.tasks}
    console = Console(file=io.StringIO(), width=70)
    console.print(tables.report(status, slots))
    assert "192.0.2.100:6701" in console.file.getvalue()


def test_list_says_what_it_cannot_show(cli, monkeypatch):
    monkeypatch.setattr(session, "acquire", mock.Mock())
    monkeypatch.setattr(session, "revoke_after", mock.Mock())
    with Recordings() as recordings:
        recordings.runs["old"] = None
        recordings.attach = mock.Mock(side_effect=TopologyError("'old' runs on Rainband 0.0.1."))
        assert json.loads(cli("list", "--json")) == []
    assert "Not shown: 'old' runs on Rainband 0.0.1." in cli.errors


def test_savepoint_refuses_a_mistyped_url_and_names_the_real_folder(cli, monkeypatch, tmp_path):
    coordinator = mock.Mock(call=mock.Mock(return_value=Reply(0)))
    monkeypatch.setattr(operating, "attach", lambda name, address: Handle(name, coordinator, int))
    assert "Start it with 's3://'" in cli("savepoint", "shop", "s3:/bucket/sp", code=1)
    assert not coordinator.call.called
    assert f"restore_from={str(tmp_path / 'sp')!r}" in cli("savepoint", "shop", "sp")


def test_a_key_may_have_many_fields(cli, monkeypatch):
    state = {(*range(8), "8"): ["found"]}
    monkeypatch.setattr(operating, "attach", mock.MagicMock())
    monkeypatch.setattr(operating, "_look_up", lambda handle, bolt, key: state.get(key, []))
    assert cli("query", "shop", "sum", *"012345678") == "'found'\n"


def test_the_commands_that_need_no_ray_do_not_import_it(tmp_path):
    program = """
import sys
from rainband.actors.console.commands import operating
from rainband.actors.console.cli import rainband
for command in "--help", "new shop", "graph shop/pipeline.py":
    rainband.main(command.split(), standalone_mode=False)
assert not {"ray", "aiohttp", "pyarrow", "sqlglot"} & sys.modules.keys()
"""
    shown = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert "Usage" in shown and "from sales" in shown
