import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from rainband.actors import LocalCluster, run, simulate

settings.register_profile(
    "rainband", deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("rainband")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """For -n: tests on Ray share ports and need both cores, so one process takes them all."""
    for item in items:
        group = "ray" if item.get_closest_marker("ray") else item.path.stem
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def cluster():
    """One Ray of two nodes for all tests, so that every run crosses both ipc and tcp."""
    nodes = [{"cpus": 2}, {"cpus": 2, "gpus": 1, "resources": {"ink": 2}, "labels": {"zone": "b"}}]
    with LocalCluster(nodes) as started:
        yield started


@pytest.fixture(params=["simulate", pytest.param("ray", marks=[pytest.mark.ray, pytest.mark.slow])])
def execute(request):
    """`simulate`, and then `run` on real Ray."""
    if request.param == "ray":
        request.getfixturevalue("cluster")
    engine = run if request.param == "ray" else simulate
    return lambda topology, *collect: engine(topology, collect=collect, timeout=120)


@pytest.fixture
def require():
    """Skips a test that lacks root or a program, except in CI, where that is a failure."""

    def check(*programs, root=False):
        missing = [program for program in programs if not shutil.which(program)]
        missing += ["root"] if root and os.geteuid() != 0 else []
        if missing:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")

    return check
