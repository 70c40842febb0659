"""Installs a copy of the checkout elsewhere, and runs the README's program against that."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections import Counter
from pathlib import Path

import pytest

from rainband.actors.wire import codec

pytestmark = [pytest.mark.ray, pytest.mark.timeout(400)]

ROOT = Path(__file__).parents[2]
OFFLINE = ["-q", "--offline", "--no-cache", "--no-build-isolation", "--python", sys.executable]
TEXT = "the cat and the hat\nThe end\n" * 100
TYPED = """
from typing import assert_type

from rainband.actors import run
from rainband.topology import AsyncBolt, Bolt, Stream, Topology, Tuple, agg
from rainband.topology.connectors import KafkaSpout
from rainband.topology.storm import from_flux

class Split(Bolt):
    outputs = ["word"]

    def process(self, tup: Tuple) -> None:
        self.emit([tup.line, tup[0], self.task.index])

class Fetch(AsyncBolt):
    async def open(self) -> None: ...
    async def process(self, tup: Tuple) -> None: ...

topology = assert_type(from_flux("a.yaml"), Topology)
words = topology.bolt("split", Split(), inputs=topology.spout("in", KafkaSpout("a", "b")))
counts = assert_type(words.by("word").aggregate(n=agg.count()), Stream)
assert assert_type(run(topology)[counts], list[Tuple]) == [("a", 1)]
assert_type(run(topology).counts["split"].emitted, int)
Topology("t", guarantee="twice")  # type: ignore[arg-type]
"""


@pytest.fixture
def source(tmp_path, require):
    require("uv", "git")
    copy = tmp_path / "source"
    for package in ("topology", "actors"):
        shutil.copytree(
            ROOT / package, copy / package, ignore=shutil.ignore_patterns("*.so", "*.pyc")
        )
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    return copy


def install(requirement, place, **settings):
    """A new environment with that Rainband, which borrows this one's other packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", place], check=True)
    (site,) = place.glob("lib/*/site-packages")
    command = ["uv", "pip", "install", *OFFLINE, "--no-deps", "--target", site, requirement]
    subprocess.run(command, env=os.environ | settings, check=True)
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return place / "bin" / "python"


def run_the_readme(python, folder, environment):
    (folder / "books").mkdir(parents=True)
    (folder / "books" / "one.txt").write_text(TEXT)
    program = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (folder / "topology.py").write_text(program + "print(sorted(map(tuple, result[counts])))")
    done = subprocess.run(
        [python, "topology.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    expected = sorted(Counter(TEXT.lower().split()).items())
    assert done.stdout.endswith(f"{expected}\n"), done.stderr
    return done.stderr


@pytest.fixture
def from_a_wheel(source, tmp_path, require):
    """Installs a wheel that was built from the source distribution, and returns its Python."""
    require("cc")
    subprocess.run(["uv", "build", "--sdist", *OFFLINE, source], check=True)
    shutil.unpack_archive(*source.glob("dist/*.tar.gz"), tmp_path / "unpacked", filter="data")
    (unpacked,) = (tmp_path / "unpacked").iterdir()
    # With the checkout's build, setup.py compiles only modules that differ from the checkout's.
    for kept in ("build/cython", "build/compiled"):
        if (ROOT / kept).is_dir():
            shutil.copytree(ROOT / kept, unpacked / kept)
    subprocess.run(["uv", "build", "--wheel", *OFFLINE, unpacked], check=True)
    return install(*unpacked.glob("dist/*.whl"), tmp_path / "venv")


def files_in(folder):
    found = (path for package in ("topology", "actors") for path in (folder / package).rglob("*"))
    kept = (path for path in found if path.is_file() and path.suffix not in (".so", ".pyc"))
    return {path.relative_to(folder) for path in kept}


def test_the_other_tests_run_compiled(require):
    require("cc")
    assert codec.__file__.endswith(".so")


@pytest.mark.slow
def test_a_program_passes_strict_mypy(tmp_path):
    """It runs in the checkout, where CI's own run of mypy has left its cache."""
    (tmp_path / "typed.py").write_text(TYPED)
    subprocess.run([sys.executable, "-m", "mypy", tmp_path / "typed.py"], cwd=ROOT, check=True)


@pytest.mark.slow
def test_from_a_wheel_it_is_whole_and_compiled(from_a_wheel, source, tmp_path, environment):
    assert run_the_readme(from_a_wheel, tmp_path / "project", environment) == ""
    (installed,) = tmp_path.glob("venv/lib/*/site-packages/rainband")
    assert files_in(installed) == files_in(source)
    assert len(list(installed.rglob("*.so"))) == len(list(source.glob("[at]*/**/*.pxd"))) - 1


@pytest.mark.long
def test_from_a_wheel_it_is_typed(from_a_wheel, tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    # Reading Ray's own types would take most of a minute.
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-ray.*,numpy.*]\nfollow_imports = skip\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", from_a_wheel]
    subprocess.run([*mypy, "typed.py"], cwd=tmp_path, check=True)


@pytest.mark.long
def test_from_git_without_a_compiler_it_is_interpreted_and_still_right(
    source, tmp_path, environment
):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Copy"]):
        subprocess.run(["git", *step], cwd=source, check=True)
    python = install(f"rainband @ git+file://{source}", tmp_path / "venv", CC="no-such-compiler")
    assert not list(tmp_path.glob("venv/**/*.so"))
    warnings = run_the_readme(python, tmp_path / "project", environment)
    assert warnings.count("installed without a C compiler") == 1
    suite = ["tests/unit", "tests/behaviour", "tests/simulated/test_random_runs.py"]
    options = ["-q", "-p", "no:cacheprovider", "-m", "not ray", "-k", "not broken_engine"]
    settings = os.environ | {"RAINBAND_SEEDS": "10"}
    subprocess.run([python, "-m", "pytest", *options, *suite], cwd=ROOT, env=settings, check=True)
