"""A word count through the death of Ray's head, with the GCS kept in Redis."""

import os
import subprocess
import sys
from pathlib import Path

import counted_words
import psutil
from namespaces import ADDRESS, HOSTS, RAY, on, start_node
from parts import until

folder = Path(sys.argv[1])
STATUS = """
import sys, counted_words
from rainband.actors import attach
with attach("words", address=sys.argv[1]) as handle:
    counted_words.commits(handle, int(sys.argv[2]))
    if sys.argv[3:]:
        assert handle.kill().state == "drained"
"""


def commits(restarts, *more):
    command = [sys.executable, "-c", STATUS, ADDRESS, str(restarts), *more]
    subprocess.run(command, check=True, cwd=Path(__file__).parent)


os.environ |= {"RAY_REDIS_ADDRESS": f"{HOSTS[0]}:6400", "RAY_external_storage_namespace": "test"}
redis = f"redis-server --port 6400 --bind {HOSTS[0]} --protected-mode no --save '' --daemonize yes"
start_node(0, options="--num-cpus 0", before=f"cd {folder} && {redis} >&2")
start_node(1)
counted_words.start(folder, ADDRESS)
commits(0)

spared = {os.getpid(), *map(int, on(0, "ip netns pids node1").split())}
head = [p for p in psutil.process_iter() if p.pid not in spared and p.name() != "redis-server"]
assert any(process.name() == "gcs_server" for process in head)
for process in head:
    process.kill()
psutil.wait_procs(head, timeout=30)
next(Path(os.environ["TMPDIR"]).glob("ray/ray_current_cluster")).unlink()
# It gets a pid namespace, since Ray takes the other node's processes for a head that is running.
command = ["unshare", "--pid", "--fork", "--mount-proc", RAY, "start", "--head", "--block"]
command += ["--include-dashboard=False", f"--node-ip-address={HOSTS[0]}", "--num-cpus=0"]
command += ["--object-store-memory=100000000", '--resources={"TPU": 0}']
started = subprocess.Popen(command, stdout=subprocess.DEVNULL)
until(lambda: started.poll() or list(Path(os.environ["TMPDIR"]).glob("ray/ray_current_cluster")))
commits(1, "and kill it")
counted_words.check(folder)
