"""A topology's life on real Ray nodes. test_in_namespaces.py runs this in namespaces of its own."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import ray
from click.testing import CliRunner
from namespaces import ADDRESS, HOSTS, RAY, on, start_node
from parts import until
from ray.job_submission import JobSubmissionClient

import rainband.actors
from rainband.actors import attach
from rainband.actors.console.cli import rainband as commands

JOBS = "http://127.0.0.1:8265"
folder = Path(sys.argv[1])
project = folder / "project"
HIDE = f"mount -t tmpfs none {project}"

FILES = {
    "main.py": """
from rainband.actors import submit
from pipeline import topology

submit(topology)
""",
    "pipeline.py": """
from rainband.topology import Topology
from steps.counting import Sum, Ticker

topology = Topology("shop")
ticks = topology.spout("ticker", Ticker())
topology.bolt("sum", Sum(), inputs=ticks.by("key"), tasks=2)
""",
    "steps/__init__.py": "",
    "steps/counting.py": """
import dataclasses, time
from rainband.topology import Spout, StatefulBolt

@dataclasses.dataclass
class Tally:
    count: int = 0
    total: int = 0
    version: str = ""

class Ticker(Spout):
    outputs, n = ["n", "key"], 0

    def next_tuple(self):
        time.sleep(0.002)
        self.emit([self.n, self.n % 10])
        self.n += 1

    def positions(self):
        return {0: self.n}

    def seek(self, positions):
        self.n = positions[0]

class Sum(StatefulBolt):
    def open(self):
        import settings  # which the driver never imports

        self.version = settings.VERSION
        print("opened", self.version)

    def process(self, tup):
        tally = self.state.setdefault(tup.key, Tally())
        tally.count, tally.total, tally.version = tally.count + 1, tally.total + tup.n, self.version
""",
    "settings.py": "VERSION = 'one'",
    "batch.py": f"""
import os, time
from rainband.actors import run
from rainband.topology import ListSpout, Topology
from rainband.topology.connectors import TextSink

class Paced(ListSpout):
    def next_tuple(self):
        time.sleep(0 if os.path.exists("{folder}/hurry") else 0.005)
        super().next_tuple()

topology = Topology("batch", guarantee="exactly_once", checkpoints="{folder}/saved")
numbers = topology.spout("numbers", Paced([[n] for n in range(50_000)], fields=["n"]))
numbers.into(TextSink("{folder}/out.txt"), name="out", tasks=2)
print("state:", run(topology).state)
""",
}


def shell(*command, fails=False):
    done = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=120)
    assert (done.returncode != 0) == fails, done.stdout + done.stderr
    return done.stdout + done.stderr if fails else done.stdout


def cli(*arguments, address=ADDRESS, fails=False):
    return shell(RAY.with_name("rainband"), *arguments, "--address", address, fails=fails)


def job(script, *options):
    command = "job", "submit", "--address", JOBS, "--working-dir", ".", *options
    return shell(RAY, *command, "--", "python", script)


def tally():
    """Runs the query command in this process, which is quick enough to poll with.

    The value's class is not on this process's path, so the command gives it as text.
    """
    shown = CliRunner().invoke(commands, ["query", "shop", "sum", "0"]).stdout
    found = re.fullmatch(r"Tally\(count=(\d+), total=(\d+), version='(\w+)'\)\n", shown)
    count, total, version = found.groups() if found else (0, 0, "")
    assert int(total) == sum(range(0, 10 * int(count), 10)), shown
    return int(count), version


def tally_when(condition):
    """Waits until the count and the version meet a condition, and returns them."""
    with attach("shop") as handle:  # noqa: F841 (a wait that times out shows its status)
        return until(lambda: condition(*(found := tally())) and found)


def hosts():
    with attach("shop") as handle:
        return {slot.host for slot in handle.assignment().values()}


def kill_a_task_on(node):
    with attach("shop") as handle:
        slot = next(s for s in handle.assignment().values() if s.host == HOSTS[node])
        listener = on(node, f"ss -Hltnp sport = :{slot.port}").decode()
        before = sum(handle.status().restarts.values())
        os.kill(int(re.search(r"pid=(\d+)", listener)[1]), 9)
        until(lambda: sum(handle.status().restarts.values()) > before)
        until(lambda: handle.status().state == "running")


def actors():
    titles = (" ".join(p.info["cmdline"] or []) for p in psutil.process_iter(["cmdline"]))
    return [title for title in titles if "TaskActor" in title or "CoordinatorActor" in title]


def a_job_leaves_it_running():
    assert "succeeded" in job("main.py")
    count, _ = tally_when(lambda count, _: count)
    assert hosts() == set(HOSTS[:2])
    assert on(1, f"ss -Htn state established 'dst {HOSTS[0]} and dport >= 6700 and dport < 6710'")
    kill_a_task_on(1)
    tally_when(lambda later, _: later > count + 50)
    assert "in use" in cli("submit", "pipeline.py", fails=True)


def a_new_node_is_used():
    start_node(2, before=HIDE)
    cli("rebalance", "shop", "sum=3", address=JOBS)
    assert hosts() == set(HOSTS[:3])
    assert len(json.loads(cli("status", "shop", "--json", address=JOBS))["tasks"]) == 4


def new_code_carries_on():
    # By the Jobs URL, and then with no working directory at all.
    for version, address in ("two", JOBS), ("three", ADDRESS):
        count, _ = tally()
        (project / "settings.py").write_text(f"VERSION = {version!r}")
        assert "Submitted 'shop'" in cli("submit", "pipeline.py", "--replace", address=address)
        (project / "settings.py").write_text("VERSION = 'never submitted'")
        assert tally_when(lambda _, running: running == version)[0] > count  # noqa: B023
    kill_a_task_on(1)
    count, _ = tally()
    assert tally_when(lambda later, _: later > count)[1] == "three"


def an_ended_watch_leaves_no_job():
    command = [RAY.with_name("rainband"), "watch", "shop", "ticker", "--json", "--address", JOBS]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE) as watch:
        assert list(json.loads(watch.stdout.readline())) == ["n", "key"]
        watch.terminate()
        watch.communicate()
    (job,) = (job for job in JobSubmissionClient(JOBS).list_jobs() if "watch" in job.entrypoint)
    until(lambda: JobSubmissionClient(JOBS).get_job_status(job.submission_id) == "STOPPED")


def the_other_commands_work():
    assert re.search(r"shop +running", cli("list"))
    assert "version='three'" in cli("query", "shop", "sum", "0")
    assert HOSTS[1] in cli("status", "shop", "--tasks")
    assert "opened three" in cli("logs", "shop", "--step", "sum")
    assert list(json.loads(cli("watch", "shop", "ticker", "-n1", "--json"))) == ["n", "key"]
    assert "by(key)" in cli("graph", "shop")
    cli("savepoint", "shop", folder / "savepoint")
    assert any((folder / "savepoint").iterdir())
    for command, state in ("deactivate", "paused"), ("activate", "running"):
        cli(command, "shop")
        assert json.loads(cli("list", "--json"))[0]["state"] == state
    for address in ADDRESS, JOBS:
        refusal = cli("status", "shp", address=address, fails=True)
        assert refusal.count("\n") == 1 and "Did you mean 'shop'" in refusal, refusal
    assert "drained" in cli("kill", "shop")
    until(lambda: not actors(), 10)


def a_stopped_job_loses_nothing():
    out = folder / "out.txt"
    job("batch.py", "--no-wait", "--submission-id", "first")
    until(lambda: out.exists() and out.stat().st_size)
    shell(RAY, "job", "stop", "--address", JOBS, "first")
    until(lambda: not actors())
    assert out.read_text().count("\n") < 50_000
    (folder / "hurry").touch()
    assert "state: finished" in job("batch.py")
    assert sorted(map(int, out.read_text().split())) == list(range(50_000))


def unfit_nodes_are_named():
    installed = Path(rainband.actors.__file__).parents[1]
    (metadata,) = Path(sys.prefix).glob("lib/*/site-packages/rainband-*/METADATA")
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: rainband\nVersion: 0.0.1\n")
    for node, spoil, said in [
        (3, f"mount -t tmpfs none {installed}", "no Rainband that works"),
        (4, f"mount --bind {folder}/METADATA {metadata}", "Rainband 0.0.1, and the driver"),
    ]:
        start_node(node, before=spoil, options=f"--labels odd={node}")
        here = f"labels={{'odd': '{node}'}}"  # both steps, or one may land on the other unfit node
        labelled = FILES["pipeline.py"].replace("tasks=2", here)
        labelled = labelled.replace("Ticker()", f"Ticker(), {here}")
        (project / "odd.py").write_text(labelled)
        refusal = cli("submit", "odd.py", fails=True)
        assert f"The node {HOSTS[node]} has {said}" in refusal, refusal


for name, text in FILES.items():
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    (project / name).write_text(text)
start_node(0, dashboard=True, before=HIDE)
start_node(1, before=HIDE)
ray.init(ADDRESS, log_to_driver=False)  # once, rather than at each attach
for part in (
    a_job_leaves_it_running,
    a_new_node_is_used,
    new_code_carries_on,
    an_ended_watch_leaves_no_job,
    the_other_commands_work,
    a_stopped_job_loses_nothing,
    unfit_nodes_are_named,
):
    part()
    print("passed:", part.__name__, flush=True)
