"""Components on pystorm. The first argument names the class to run."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pystorm


def first_time(conf, name):
    """True once in a run, whichever child asks."""
    try:
        (Path(conf["folder"]) / name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


class Probe(pystorm.Bolt):
    def process(self, tup):
        tasks = self.emit([tup.values.n], need_task_ids=True)
        names = self.context["task->component"]
        last = max(int(id) for id, name in names.items() if name == "picked")
        self.emit([tup.values.n], stream="direct", direct_task=last)
        self.emit([tup.values.n, tasks, self.storm_conf, self.context], stream="facts")
        self.log(f"saw {tup.values.n} in {os.environ['COLOUR']}", level="warn")


class Batches(pystorm.BatchingBolt):
    def process_batch(self, key, tups):
        for tup in tups:
            self.emit(tup.values, anchors=[tup])


class Mishap(pystorm.Bolt):
    """Forwards each number. At 7, after its emit, it comes to the grief that conf names."""

    def process(self, tup):
        conf = self.storm_conf
        self.emit(tup.values)
        if tup.values.n == 7 and (conf.get("always") or first_time(conf, "mishap")):
            print("last words", file=sys.stderr, flush=True)
            getattr(self, conf["mishap"])()

    def killed(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def hangs(self):
        time.sleep(600)

    def babbles(self):
        os.write(1, b"debugging here\n")

    def raises(self):
        raise KeyError("no such customer")

    def floods(self):
        os.write(1, b'{"command": "log", "msg": "' + b"x" * 50_000)
        time.sleep(600)


class Parent(pystorm.Bolt):
    """Starts a child of its own, says who they are, and hangs."""

    def process(self, tup):
        hang()


def hang():
    own = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL)
    (Path(os.environ["FOLDER"]) / f"{os.getppid()}-{os.getpid()}-{own.pid}.pids").touch()
    time.sleep(600)


class Stuck(pystorm.Spout):
    def next_tuple(self):
        hang()


class Loud(pystorm.Bolt):
    def process(self, tup):
        print("e" * 100_000, file=sys.stderr)
        for _ in range(3):
            self.emit(tup.values)


class Forgetful(pystorm.Bolt):
    auto_ack = False

    def process(self, tup):
        if tup.values.n != 3 or not first_time(self.storm_conf, "forgot"):
            self.emit(tup.values)
            self.ack(tup)


class Measures(pystorm.Bolt):
    def process(self, tup):
        self.report_metric("rows.seen", 2)
        self.report_metric("by_colour", {"red": 3})
        self.report_metric("words", "many")
        self.raise_exception(ValueError())


class AnchorsLate(pystorm.Bolt):
    def process(self, tup):
        self.ack(tup)
        self.emit(tup.values)


class Numbers(pystorm.ReliableSpout):
    """It exits once all 50 are acked, and writes down what it heard."""

    def initialize(self, conf, context):
        self.n, self.heard = 0, []

    def activate(self):
        self.heard.append("activate")

    def fail(self, tup_id):
        self.heard.append(f"fail {tup_id[1:]}")
        super().fail(tup_id)

    def next_tuple(self):
        if self.n < 50:
            self.emit([self.n], tup_id=f"#{self.n}", need_task_ids=self.n % 2 == 0)
            self.n += 1
        elif not self.unacked_tuples:
            (Path(self.storm_conf["folder"]) / "heard").write_text(",".join(self.heard))
            sys.exit(0)


class Mortal(pystorm.Spout):
    """The first child emits 0 to 9 and is killed. The second emits 10 to 19 and exits."""

    def next_tuple(self):
        first = first_time(self.storm_conf, "spout")
        for n in range(10) if first else range(10, 20):
            self.emit([n], tup_id=n)
        os.kill(os.getpid(), signal.SIGKILL) if first else sys.exit(0)


globals()[sys.argv[1]]().run()
