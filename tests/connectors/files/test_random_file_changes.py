"""Followed files that are renamed, backed up, linked, rotated and truncated at random.

The answer is kept by the writer: every line that it wrote must be read once.
"""

import gzip
import itertools
import os
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
from seeds import SEED_COUNT
from stepping import Stepped

from rainband.topology import Topology
from rainband.topology.connectors import CsvSpout, TextSink, TextSpout
from rainband.topology.connectors.files.following import follower, register

SEEDS = SEED_COUNT
SETTLE = 1.0
GLOBS = [["**/*.log"], ["*/*.log"], ["*/[a-m]*.log", "*/[n-z]*.log"], ["*/*.log", "*/a*.log"]]


class Disk:
    """Folders of logs. `live` holds the paths that are written to."""

    def __init__(self, root, rng, header, banner):
        self.root, self.rng, self.header, self.banner = root, rng, header, banner
        self.written, self.live, self.away = Counter(), [], []
        self._numbers = itertools.count()
        self.folders = [self._new_folder(), self._new_folder()]
        for folder in self.folders:
            folder.mkdir(parents=True)
        for _ in range(3):
            self.create()

    def _name(self):
        digits = f"{self.rng.randrange(26**2) * 1000 + next(self._numbers):06}"
        return self.rng.choice("az") + digits.translate(str.maketrans("0123456789", "bcdefghijk"))

    def _new_folder(self):
        return self.root / self._name()

    def _new_path(self):
        return self.rng.choice(self.folders) / f"{self._name()}.log"

    def _pick(self):
        return self.rng.choice([path for path in self.live if path.parent in self.folders])

    def append(self, path=None):
        path = path or self._pick()
        count = self.rng.choice([1, 1, 3, 60])
        lines = [f"line {next(self._numbers)} of a log" for _ in range(count)]
        with path.open("a") as file:
            if not file.tell():
                lines = self.banner + lines
                file.write(self.header)
            file.write("".join(line + "\n" for line in lines))
        self.written.update(lines)

    def create(self, path=None):
        self.live.append(path or self._new_path())
        self.append(self.live[-1])

    def create_equal(self):
        """Another file, with the same contents as one that has been read."""
        text, path = self._pick().read_text(), self._new_path()
        path.write_text(text)
        os.utime(path, ns=(later := path.stat().st_mtime_ns + next(self._numbers), later))
        self.written.update(text.removeprefix(self.header).splitlines())
        self.live.append(path)

    def rename(self):
        path, new = self._pick(), self._new_path()
        self.live[self.live.index(path)] = path.rename(new)

    def move_to_another_disk(self):
        path, new = self._pick(), self._new_path()
        if path.stat().st_nlink == 1:  # or the other link would stay behind as a second file
            shutil.copy2(path, new)
            path.unlink()
            self.live[self.live.index(path)] = new

    def rename_folder(self):
        old, new = self.rng.choice(self.folders), self._new_folder()
        self.folders[self.folders.index(old)] = old.rename(new)
        self.live = [new / path.name if path.parent == old else path for path in self.live]

    def unmount(self):
        if len(self.folders) > 1:
            self.create(self.folders[0] / f"{self._name()}.log")  # so that one is left to pick
            self.away.append(folder := self.folders.pop())
            folder.rename(self.root.parent / folder.name)

    def mount(self):
        while self.away:
            self.folders.append(folder := self.away.pop())
            (self.root.parent / folder.name).rename(folder)

    def link(self):
        self.rng.choice([os.link, os.symlink])(self._pick(), self._new_path())

    def back_up(self):
        path = self._pick()
        copy = self.rng.choice([shutil.copyfile, shutil.copy2])
        copy(path, f"{path}{self.rng.choice(['.bak', '~', '.orig'])}")

    def rotate(self):
        path, how = self._pick(), self.rng.choice(["rename", "truncate"])
        linked, packed = path.stat().st_nlink > 1, self.rng.random() < 0.4
        self.append(path)
        for number in range(30, 0, -1):
            for suffix in ("", ".gz"):
                if os.path.exists(old := f"{path}.{number}{suffix}"):
                    os.rename(old, f"{path}.{number + 1}{suffix}")
        (shutil.copyfile if how == "truncate" else os.rename)(path, f"{path}.1")
        path.write_text("")
        if packed and not linked:
            Path(f"{path}.1.gz").write_bytes(gzip.compress(Path(f"{path}.1").read_bytes()))
            os.remove(f"{path}.1")
        if self.rng.random() < 0.7:
            self.append(path)

    def truncate(self):
        (path := self._pick()).write_text("")
        self.append(path)

    def replace(self):
        path, draft = self._pick(), self.root / ".draft"
        self.append(draft)
        draft.rename(path)

    def remove(self):
        (path := self._pick()).unlink()
        self.live.remove(path)
        self.create()


ANY_TIME = ["append"] * 4 + ["rotate"] * 3 + ["rename"] * 3 + ["back_up"] * 2
ANY_TIME += ["create", "rename_folder", "link", "unmount", "mount"]
# The first three destroy unread lines. After the others, only a look at the files in between can
# tell a copy from another file.
ONCE_READ = ["truncate", "replace", "remove", "create_equal", "move_to_another_disk"]


class Runs:
    """One topology, stopped and resumed with other globs and numbers of tasks."""

    def __init__(self, folder, rng, table):
        self.folder, self.rng, self.table = folder, rng, table
        self.start()

    def start(self):
        paths = [self.folder / "in" / pattern for pattern in self.rng.choice(GLOBS)]
        options = {"fields": ["line"], "delimiter": ","} if self.table else {}
        spout = (CsvSpout if self.table else TextSpout)(paths, follow=True, **options)
        settings = {"checkpoints": self.folder / "saved", "checkpoint_interval": 0.5}
        topology = Topology("follow", guarantee="exactly_once", max_restarts=1000, **settings)
        self.tasks = self.rng.choice([1, 2, 3])
        lines = topology.spout("lines", spout, tasks=self.tasks)
        lines.into(TextSink(self.folder / "out.txt"), name="write")
        self.now = Stepped(topology)
        coordinator = self.now.coordinator
        self.now.run(
            until=lambda: coordinator.started_at and not coordinator.checkpoints.first_is_needed
        )

    def stop(self):
        """Ends the run abruptly, so the next one goes back to the last checkpoint."""
        self.now.close()

    def crash(self):
        before = self.now.advance(0.3).restarts["lines"]
        self.now.crash(self.now.process("lines", self.rng.randrange(self.tasks)).life)
        assert self.now.advance(0.3).restarts["lines"] == before + 1

    def catch_up(self):
        assert self.now.advance(2 * SETTLE + 1).state == "running"


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_each_line_comes_once_whatever_happens_to_the_files(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(register, "SETTLE", SETTLE)
    monkeypatch.setattr(follower, "POLL", 0.25)  # most of the cost is in looks that find nothing
    rng, table = random.Random(seed), seed % 3 == 0
    disk = Disk(tmp_path / "in", rng, "line\n" * table, ["started"] * (seed % 4 == 1))
    runs = Runs(tmp_path, rng, table)

    def change(count):
        for name in rng.choices(ANY_TIME, k=count):
            getattr(disk, name)()

    try:
        for what in rng.sample(["run"] * 14 + ["stop"] * 4 + ["crash"] * 2 + ["spend"] * 3, 23):
            if what == "run":
                change(rng.randrange(1, 4))
                runs.now.advance(rng.choice([0.01, 0.3, 0.3, 1.5 * SETTLE]))
            elif what == "crash":
                runs.crash()
            elif what == "stop":
                runs.stop()
                change(rng.randrange(6))
                runs.start()
            else:
                disk.mount()
                runs.catch_up()
                getattr(disk, rng.choice(ONCE_READ))()
                runs.catch_up()
        disk.mount()
        runs.catch_up()
    finally:
        runs.stop()
    read = Counter((tmp_path / "out.txt").read_text().splitlines())
    assert (read - disk.written, disk.written - read) == ({}, {})
