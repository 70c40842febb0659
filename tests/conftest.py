import os
import shutil
import traceback
from collections import Counter

import pytest
from diagnosis import last_status
from hypothesis import HealthCheck, settings

from rainband.actors import LocalCluster, run, simulate

# A rough cost of a test in seconds, by its markers. It decides only which files start first.
COSTS = {"long": 60, "slow": 3, "ray": 3}


def pytest_configure(config):
    """Has Hypothesis try the same examples in every run, unless --hypothesis-seed picks others."""
    settings.register_profile(
        "rainband",
        deadline=None,
        database=None,
        derandomize=config.getoption("--hypothesis-seed") is None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("rainband")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Under -n, gives each file to one process, and starts with the files that cost most."""
    _leave_most_ray_cases_to_the_long_run(items)
    costs = Counter()
    for item in items:
        costs[item.path] += sum(COSTS.get(marker.name, 0) for marker in item.iter_markers())
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: -costs[item.path])


def _leave_most_ray_cases_to_the_long_run(items):
    """Of the tests that use `execute`, CI runs on Ray only the first case of each `seam`."""
    seen = set()
    for item in items:
        if hasattr(item, "callspec") and item.callspec.params.get("execute") == "ray":
            if item.function in seen or not item.get_closest_marker("seam"):
                item.add_marker(pytest.mark.long)
            seen.add(item.function)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    """Adds the last status to a failure by a handle's timeout, or by the test's own time limit."""
    report = yield
    if report.failed and call.excinfo and "Timeout" in call.excinfo.exconly():
        frames = [frame for frame, _ in traceback.walk_tb(call.excinfo.tb)]
        report.sections.append(("Last status", last_status(frames)))
    return report


@pytest.fixture(scope="session")
def cluster():
    """One Ray for all tests of a process. It has two nodes, so runs cross both ipc and tcp."""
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


@pytest.fixture(scope="session")
def s3(tmp_path_factory, require):
    """The options that reach an S3 server. Each test uses a folder of its own in "bucket"."""
    from stores import seaweed

    require("weed")
    with seaweed(tmp_path_factory.mktemp("s3")) as options:
        yield options


@pytest.fixture
def relay(s3, monkeypatch):
    """A way to the S3 server on which requests can fail, for clients that do not retry."""
    from stores import relayed

    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    with relayed(s3) as server:
        yield server


@pytest.fixture(scope="session")
def require():
    """Skips a test that lacks root or a program, except in CI, where that is a failure."""

    def check(*programs, root=False):
        missing = [program for program in programs if not shutil.which(program)]
        missing += ["root"] if root and os.geteuid() != 0 else []
        if missing:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")

    return check
