"""Real Redis and PostgreSQL on loopback, and what the tests of their connectors share."""

import contextlib
import glob
import os
import pwd
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import psycopg
import redis
from parts import until
from ports import free_ports
from servers import Server

from rainband.actors import Simulation
from rainband.topology import Bolt, ListSpout, Topology

PASSWORD = "open/sesame@1"
ESCAPED = "open%2Fsesame%401"


class Redis(Server):
    def __init__(self, folder):
        (port,) = free_ports(1)
        command = [
            *("redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""),
            *("--appendonly", "yes", "--appendfsync", "always", "--requirepass", PASSWORD),
        ]
        super().__init__(command, port, folder)
        self.url = f"redis://:{ESCAPED}@127.0.0.1:{port}/0"
        self.client = redis.Redis.from_url(self.url, protocol=2)

    def is_ready(self):
        try:
            return super().is_ready() and self.client.ping()
        except redis.ConnectionError:  # it is loading
            return False

    def kill(self):
        self.client.close()
        super().kill()


def postgres_program(name):
    """Debian keeps them off the PATH."""
    return shutil.which(name) or max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), default=name)


class Postgres(Server):
    def __init__(self):
        # It refuses to run as root, and no other user can reach pytest's folders.
        folder, options = Path(tempfile.mkdtemp(prefix="rainband-postgres-")), {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            options = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        (port,) = free_ports(1)
        command = [postgres_program("postgres"), "-D", "data", "-h", "127.0.0.1", "-k", ""]
        # A zone far from UTC shows any time that is sent without one.
        command += ["-p", str(port), "-c", "timezone=<+09>-9", "-c", "fsync=off"]
        super().__init__(command, port, folder, **options)
        self.url = f"postgresql://tester:{ESCAPED}@127.0.0.1:{port}/postgres"

    def __enter__(self):
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        command = [postgres_program("initdb"), "-D", "data", "-U", "tester", "--pwfile=password"]
        command += ["-A", "scram-sha-256", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.PIPE, **self.options)
        (self.folder / "data" / "postgresql.auto.conf").write_text("wal_level = logical\n")
        return super().__enter__()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def is_ready(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def kill(self):
        """A crash with no shutdown checkpoint. SIGKILL would leave its children behind."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()

    def connect(self):
        return psycopg.connect(self.url, autocommit=True)

    def sql(self, statement):
        with self.connect() as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def free_slots(self):
        """Ends the slots' readers. A simulated task's death leaves its connections and locks."""
        end = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE backend_type = 'walsender' OR application_name LIKE 'rainband %'"""
        until(lambda: not self.sql(end))

    def drop_slots(self):
        """Drops every replication slot and publication."""
        self.free_slots()
        self.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
        for (name,) in self.sql("SELECT quote_ident(pubname) FROM pg_publication"):
            self.sql(f"DROP PUBLICATION {name}")


class Sqlite:
    def __init__(self, path):
        self.url = path

    def connect(self):
        return sqlite3.connect(self.url, isolation_level=None, timeout=60)

    def sql(self, statement):
        with contextlib.closing(self.connect()) as connection:
            return connection.execute(statement).fetchall()


def writing(sink, rows, fields, *, tasks=1, **settings):
    """A topology that writes `rows`, and the sink's stream."""
    topology = Topology("test", **{"guarantee": "exactly_once"} | settings)
    source = topology.spout("source", ListSpout(rows, fields=fields))
    return topology, topology.bolt("sink", sink, inputs=source, tasks=tasks)


class Paced(ListSpout):
    """Slow enough for many checkpoints to fall within its rows."""

    pause = 0.002

    def next_tuple(self):
        super().next_tuple()
        self.sleep(self.pause)


def failing(kind, when):
    """A class of sink whose run ends just "before" or "after" it first writes."""

    class Failing(kind):
        def commit(self, token):
            if token and when == "before":
                raise SystemError("the plug is pulled")
            super().commit(token)
            if token:
                raise SystemError("the plug is pulled")

    return Failing


def counting(sink, count, *, tasks=2, **settings):
    topology = Topology("test", **{"guarantee": "exactly_once"} | settings)
    source = topology.spout("source", Paced([[n] for n in range(count)], fields=["n"]))
    topology.bolt("sink", sink, inputs=source, tasks=tasks)
    return topology


def fed(sink, fields, **settings):
    topology, _ = writing(sink, [], fields, **settings)
    return Simulation(topology, feed=["source"])


def step_until(simulation, condition):
    """A sink that waits is not at rest, so `advance` would not return."""
    simulation._world.run(condition)
    assert condition()


def send_without_waiting(simulation, row):
    simulation._feeders["source"].add(row, None, None)
    simulation._wake_feeders()


class Throttle(Bolt):
    """Keeps the run going until the test has done its worst."""

    def __init__(self, released, outputs):
        self.outputs = outputs
        self.released = released

    def process(self, tup):
        if not self.released.exists():
            self.sleep(0.002)
        self.emit(tup)


def problems(running):
    return [task.problem for task in running.status().tasks.values() if task.problem]


def kill_one(cluster, handle, component):
    """Returns when the task has been replaced."""
    task = next(n for n, task in handle.status().tasks.items() if task.component == component)
    before = handle.status().tasks[task].restarts
    until(lambda: cluster.kill_task(handle, task))
    until(lambda: handle.status().tasks[task].restarts > before)
    until(lambda: handle.status().state == "running")
