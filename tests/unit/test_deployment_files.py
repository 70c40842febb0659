"""The Dockerfile, the RayJob and its topology agree with each other and with the project."""

import re
import runpy
import shlex
from importlib.metadata import version
from pathlib import Path

import yaml
from stepping import Stepped

from rainband.actors.console.cli import rainband

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "scripts" / "deploy"


def test_the_job_runs_a_command_and_a_file_that_the_image_has():
    spec = yaml.safe_load((DEPLOY / "rayjob.yaml").read_text())["spec"]
    copies = [
        line.split()
        for line in re.findall(r"(?m)^COPY (\w.*)", (DEPLOY / "Dockerfile").read_text())
    ]
    assert all((ROOT / source).exists() for *sources, _ in copies for source in sources)
    _, command, file, *flags = shlex.split(spec["entrypoint"])
    assert ["scripts/deploy/job.py", file] in copies
    assert set(flags) <= {flag for one in rainband.commands[command].params for flag in one.opts}
    assert spec["rayClusterSpec"]["rayVersion"] == version("ray")


def test_its_topology_runs_with_the_job_s_settings(tmp_path, monkeypatch):
    spec = yaml.safe_load((DEPLOY / "rayjob.yaml").read_text())["spec"]
    (name,) = yaml.safe_load(spec["runtimeEnvYAML"])["env_vars"]
    monkeypatch.setenv(name, str(tmp_path))
    with Stepped(runpy.run_path(str(DEPLOY / "job.py"))["topology"]) as world:
        status = world.advance(0.3)
    assert status.state == "running" and status.checkpoints.completed
    assert any(step.auto for step in status.steps.values())
