import secrets
import subprocess
import sys
from pathlib import Path

import pytest

from rainband.actors.cluster.connection.private_ray import QUIET, WORKERS

HERE = Path(__file__).parent

pytestmark = [
    pytest.mark.ray,
    pytest.mark.timeout(1200),  # a last resort: each wait in the scripts has its own deadline
    pytest.mark.long,
]


@pytest.fixture
def in_namespaces(require, home, environment, tmp_path):
    """Runs a script that is beside this file, and gives what it printed."""
    require("unshare", "ip", "ss", "nft", root=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray probes for a cloud's metadata
    environment |= QUIET | WORKERS
    environment |= {
        "PYTHONPATH": f"{HERE.parents[1] / 'scripts' / 'faults'}:{HERE.parent}",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_health_check_period_ms": "1000",
    }
    # Every process in the new pid namespace ends with the script.
    sealed = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]

    def run(script, *arguments):
        command = [*sealed, sys.executable, HERE / script, tmp_path, *arguments]
        return subprocess.check_output(command, env=environment, text=True, timeout=1180)

    return run


def test_nothing_is_lost_to_a_reset_a_partition_or_a_dead_node(in_namespaces):
    printed = in_namespaces("three_nodes.py")
    assert printed.count("recovered after") == 3 and " 0 missing" in printed


def test_a_submitted_topology_is_operated_upgraded_and_killed(in_namespaces):
    assert in_namespaces("deployment.py").count("passed:") == 7


def test_large_state_outlives_a_node_that_shares_no_disk(in_namespaces):
    assert "exact" in in_namespaces("no_shared_disk.py")


def test_a_word_count_is_exact_through_changing_nodes(in_namespaces):
    printed = in_namespaces("changing_nodes.py")
    assert printed.count("passed:") == 4 and "exact" in printed


def test_a_word_count_outlives_the_head_if_its_gcs_is_in_redis(in_namespaces, require):
    require("redis-server")
    assert "exact" in in_namespaces("dead_head.py")


@pytest.mark.parametrize("version", "12")
def test_the_autoscaler_adds_a_node_under_load_and_removes_it(in_namespaces, version):
    printed = in_namespaces("autoscaled.py", version)
    assert "from 1 to 3 task(s)" in printed and "from 3 to 1 task(s)" in printed
