import ipaddress
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from parts import Quiet, until

from rainband.actors import start
from rainband.topology import Topology

pytestmark = pytest.mark.ray

ROOT = Path(__file__).parents[2]

PROGRAM = """
import asyncio, os, time
import ray  # before Rainband can set anything, as in a notebook
from rainband.actors import run
from rainband.topology import Bolt, ListSpout, Topology

class Show(Bolt):
    outputs = ["n", "gpu"]

    def process(self, tup):
        if tup.n == 0:
            print("flowing")
        time.sleep({pause})
        self.emit([tup.n, os.environ.get("CUDA_VISIBLE_DEVICES")])

async def cell():  # a notebook's code runs inside an event loop
    topology = Topology("local", drain_timeout=300)
    source = topology.spout("source", ListSpout([[n] for n in range({count})], fields=["n"]))
    out = topology.bolt("show", Show(), inputs=source, gpus={gpus})
    result = run(topology, collect=[out])
    print(result.state, len(result[out]) == result.counts["source"].emitted, result[out][:1])

asyncio.run(cell())
"""

# Enough of NVIDIA's management library for Ray to count one GPU.
FAKE_NVML = """
#include <string.h>
int nvmlInitWithFlags(int flags) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) { *handle = handle; return 0; }
int nvmlDeviceGetName(void *handle, char *name, unsigned size) { strcpy(name, "T4"); return 0; }
"""


def left_behind(home):
    everyone = psutil.process_iter(["environ", "cwd", "status"])
    ours = [
        process
        for process in everyone
        if process.info["status"] != psutil.STATUS_ZOMBIE
        and str(home) in (process.info["cwd"], (process.info["environ"] or {}).get("HOME"))
    ]
    return ours + list(home.iterdir())


@pytest.mark.slow
def test_it_stays_on_loopback_sees_gpus_and_works_under_uv_run(
    require, home, environment, tmp_path
):
    require("unshare", "ip", "strace", "cc", "uv", root=True)
    library = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libnvidia-ml.so.1"]
    subprocess.run(library, input=FAKE_NVML, text=True, check=True)
    environment.pop("CUDA_VISIBLE_DEVICES", None)
    environment |= {"LD_LIBRARY_PATH": str(tmp_path), "UV_CACHE_DIR": str(tmp_path / "uv")}
    (tmp_path / "program.py").write_text(PROGRAM.format(count=3, pause=0, gpus=1))
    # A machine with an address of its own for Ray to prefer, but no way out.
    script = f"""
        ip link set lo up && ip link add one up type veth peer name other && ip link set other up &&
        ip address add 192.0.2.1/24 dev one &&
        strace -f -qq --seccomp-bpf -e trace=bind,connect,sendto,sendmsg,sendmmsg -s 0 \
            -o {tmp_path}/trace \
            uv run --offline --no-project -p {sys.executable} {tmp_path}/program.py
    """
    command = ["unshare", "--net", "sh", "-c", script]
    printed = subprocess.check_output(command, env=environment, cwd=home, text=True)
    assert printed == "flowing\nfinished True [Tuple(n=0, gpu='0')]\n"
    trace = (tmp_path / "trace").read_text()
    found = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', trace))
    assert "127.0.0.1" in found
    assert [address for address in found if not ipaddress.ip_address(address).is_loopback] == []
    assert not left_behind(home)


@pytest.fixture
def flowing(home, environment):
    """Starts the program, and waits until its tuples flow."""
    drivers = []

    def launch(pause, **more):
        command = [sys.executable, "-c", PROGRAM.format(count=100_000, pause=pause, gpus=0)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        driver = subprocess.Popen(
            command, env=environment | more, cwd=home, start_new_session=True, **pipes
        )
        drivers.append(driver)
        assert driver.stdout.readline() == "flowing\n"
        return driver

    yield launch
    for driver in drivers:
        driver.kill()
        driver.communicate()


@pytest.mark.long
def test_sigterm_drains_beside_another_local_run(flowing, home, cluster):
    other = Topology("other")
    other.spout("source", Quiet())
    with start(other) as handle:
        driver = flowing(pause=0.01)
        driver.terminate()
        assert driver.communicate()[0].startswith("drained True") and driver.returncode == 0
        assert handle.status().state == "running"
    assert not left_behind(home)


@pytest.mark.long
def test_a_second_ctrl_c_aborts_the_drain(flowing, home):
    driver = flowing(pause=600)
    os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
    assert "Draining" in driver.stderr.readline()
    os.killpg(driver.pid, signal.SIGINT)
    assert driver.communicate()[0].startswith("killed False") and not left_behind(home)


@pytest.mark.slow
@pytest.mark.long
def test_a_driver_killed_outright_leaves_no_ray(flowing, home):
    driver = flowing(pause=0.01)
    assert len(left_behind(home)) > 5
    driver.kill()
    assert driver.wait() == -signal.SIGKILL
    until(lambda: not left_behind(home))


def test_a_driver_killed_outright_leaves_no_task_on_a_cluster(flowing, cluster):
    import ray

    ours = {name: value for name, value in os.environ.items() if name.startswith("RAY_")}
    until(lambda: not ray.util.list_named_actors(all_namespaces=True))
    driver = flowing(pause=0.01, RAY_ADDRESS=ray.get_runtime_context().gcs_address, **ours)
    assert len(ray.util.list_named_actors(all_namespaces=True)) == 3  # with the coordinator
    driver.kill()
    assert driver.wait() == -signal.SIGKILL
    until(lambda: not ray.util.list_named_actors(all_namespaces=True))


@pytest.mark.slow
def test_the_demo_counts_words_across_two_nodes(home, environment, tmp_path):
    (tmp_path / "text.txt").write_text("The [bold]cat and THE hat\n" * 3000)
    demo = [
        sys.executable,
        ROOT / "scripts/examples/wordcount.py",
        "--nodes=2",
        tmp_path / "text.txt",
    ]
    printed = subprocess.check_output(demo, env=environment, cwd=home, text=True)
    assert re.search(r"the\W+6,000", printed) and re.search(r"\[bold\]cat\W+3,000", printed)
    assert "15,000 words, 4 distinct" in printed and printed.count("127.0.0.1:") == 5
    assert not left_behind(home)
