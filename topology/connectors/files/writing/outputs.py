"""A sink's output and the hidden files beside it, and the output that is a file for each commit."""

import contextlib
import gzip
import os
import re
from typing import IO

from rainband.topology.core.disks import sync_folder

PART = "{part}"
PART_NAME = r"\d{13,}-\d+-\w{8}"  # a pattern for what takes its place


class FileOutput:
    """A sink's output, and the staged files beside it, whose names begin with a dot.

    `owner` stands for the sink, in the names of its hidden files.
    """

    max_staged = float("inf")  # bytes; a sink that has staged more asks for a checkpoint
    stage: "FileOutput | None" = None  # another output, beside which the lines are staged instead

    def __init__(self, path: str, owner: str) -> None:
        self.path, self._owner = path, owner
        self._folder, _, self._name = path.rpartition("/")
        self._prefix = f".{self._name.replace(PART, 'part')}."
        self.compressed = path.endswith(".gz")

    def open(self) -> None:
        os.makedirs(self._folder or "/", exist_ok=True)

    def close(self) -> None:
        pass

    def create(self, staged: str, header: bytes) -> IO[bytes]:
        return open(self._staged(staged), "wb")

    def seal(self, staged: str, file: IO[bytes]) -> None:
        sync(file)
        (self.stage or self)._sync_folder()
        file.close()

    def abort(self, staged: str, file: IO[bytes]) -> None:
        """Drops a staged file that was not sealed."""
        file.close()
        self.discard(staged)

    def is_staged(self, staged: str) -> bool:
        try:
            os.stat(self._staged(staged))
        except FileNotFoundError:
            return False
        return True

    def staged(self, start: str) -> list[str]:
        return [name.removeprefix(self._prefix) for name in self._names(self._prefix + start)]

    def discard(self, staged: str) -> None:
        self._remove(self._staged(staged))

    def claim(self) -> None:
        """Writes a hidden file by which a resumed run recognises the output as its own."""
        open(self._staged(self._owner), "wb").close()

    def is_claimed(self) -> bool:
        """Whether the output is the one that the claim, which must exist, was written for."""
        return True

    def existing(self) -> list[str]:
        """Returns the names of the output files that already exist and hold data."""
        raise NotImplementedError

    def is_a_sinks(self) -> bool:
        """Whether a sink has written the output, going by its name or the files beside it."""
        return True

    def clear(self) -> None:
        for name in self.existing():
            self._remove(f"{self._folder}/{name}")

    def publish(self, staged: str, part: str, header: bytes) -> None:
        raise NotImplementedError

    def finish_interrupted(self, header: bytes | None) -> None:
        """Finishes any publication that a task left half done when it died."""

    def drop_interrupted(self) -> None:
        """Gives up any publication that a task left half done when it died."""

    def _compress(self, data: bytes) -> bytes:
        return gzip.compress(data, mtime=0) if self.compressed and data else data

    def _staged(self, staged: str) -> str:
        if self.stage and staged.startswith(f"{self._owner}-"):
            return self.stage._staged(staged)
        return f"{self._folder}/{self._prefix}{staged}"

    def _names(self, start: str) -> list[str]:
        """Returns the names in the folder that begin with `start`."""
        return [name for name in os.listdir(self._folder or "/") if name.startswith(start)]

    def _remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)

    def _sync_folder(self) -> None:
        sync_folder(self._folder or "/")


class Parts(FileOutput):
    """Publishes each commit of each task as a new file, which appears atomically."""

    def create(self, staged: str, header: bytes) -> IO[bytes]:
        file = super().create(staged, header)
        file.write(self._compress(header))
        return file

    def existing(self) -> list[str]:
        around = self._name.split(PART)
        ours = re.compile(PART_NAME.join(map(re.escape, around)))
        return sorted(filter(ours.fullmatch, self._names(around[0])))

    def publish(self, staged: str, part: str, header: bytes) -> None:
        os.rename(self._staged(staged), self._published(part))
        self._sync_folder()

    def _published(self, part: str) -> str:
        return f"{self._folder}/{self._name.replace(PART, part)}"


def sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())
