"""What the file sinks share."""

import gzip
import os
import secrets
from typing import IO, Any, Literal

import xxhash

from rainband.topology.components.stateful import Sink
from rainband.topology.connectors.common import dead_letters
from rainband.topology.connectors.common.outages import Outage
from rainband.topology.connectors.common.urls import is_url, shown
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import Duration, seconds
from rainband.topology.core.tuples import Tuple

from ..paths import Path, resolve
from ..remote import Options, filesystem
from .one_file import OneFile
from .outputs import PART, FileOutput, Parts
from .url_parts import UrlParts

IfExists = Literal["refuse", "replace", "append"]

_BUFFER = 2**18


def check_if_exists(value: IfExists) -> IfExists:
    if value not in ("refuse", "replace", "append"):
        raise TopologyError(f"if_exists must be 'refuse', 'replace' or 'append', not {value!r}.")
    return value


class FileSink(Sink):
    """Stages lines in a hidden file, and publishes them at a commit. A subclass formats them."""

    def __init__(
        self,
        path: Path,
        *,
        if_exists: IfExists = "refuse",
        shared: bool = False,
        storage_options: Options = None,
        connect_timeout: Duration = 10,
    ) -> None:
        self._path = resolve(path)
        self._if_exists, self._options = check_if_exists(if_exists), storage_options
        self._connect_timeout = seconds("connect_timeout", connect_timeout, zero=True)
        self.on_driver_node: bool = not is_url(self._path) and not shared
        folder, _, name = self._path.rpartition("/")
        example = f"{shown(self._path).rstrip('/')}/{PART}.txt"
        if PART in folder:
            raise TopologyError(f"{PART} must be in the file's name, not in its folder's.")
        if os.fspath(path).endswith("/") or os.path.isdir(self._path):
            raise TopologyError(f"{shown(self._path)!r} is a folder. Name files, like {example!r}.")
        if os.path.exists(self._path) and not os.path.isfile(self._path):
            raise TopologyError(f"{self._path} is not a regular file. To print, use PrintSink.")
        if is_url(self._path):
            filesystem(self._path, storage_options)
            if PART not in name:
                stem, dot, extension = name.partition(".")
                raise TopologyError(
                    f"{shown(self._path)} cannot be appended to. Put {PART} in its name, like "
                    f"{stem}-{PART}{dot}{extension}, for a file at each commit."
                )

    def open(self) -> None:
        task = self.task
        self._owner = xxhash.xxh3_64_hexdigest(repr((task.topology, task.component)).encode())
        self._output = self._output_at(self._path)
        self._output.open()
        self._header = b""
        self._buffer = bytearray()
        self._file: IO[bytes] | None = None
        self._count = 0  # how many files have been staged
        self._prepared: set[str] = set()
        self._cleaned_up = self._claimed = False

    def process(self, tup: Tuple) -> None:
        self._buffer += dead_letters.encoded(tup, self._line)
        if len(self._buffer) >= _BUFFER:
            self._spill()
            if self._file and self._file.tell() > self._output.max_staged:
                self.ask_for_checkpoint()

    def prepare(self, checkpoint: int) -> dict[str, Any] | None:
        if not self._cleaned_up:  # under tuple trees, `recover` is not called on a replacement task
            self._cleaned_up = True
            self._abort_earlier(f"{self._owner}-{self.task.index}-")
        self._spill()
        if self._file is None:
            return None
        self._output.seal(self._staged(), self._file)
        staged, self._file = self._staged(), None
        self._prepared.add(staged)
        self._count += 1
        part = f"{checkpoint:013}-{self.task.index}-{secrets.token_hex(4)}"
        return {"path": self._path, "staged": staged, "part": part, "header": self._header}

    def commit(self, token: dict[str, Any] | None) -> None:
        if token is None:
            return
        staged, same = token["staged"], token["path"] == self._path
        target = self._output if same else self._output_at(token["path"])
        if target.is_staged(staged):
            target.publish(staged, token["part"], token["header"])
            if same and not self._claimed:
                self._claimed = True
                target.claim()
        elif staged in self._prepared:
            raise FileNotFoundError(
                f"What was staged for {shown(self._path)} is gone. Is another run writing to it?"
            )
        else:
            target.finish_interrupted(token["header"])
        self._prepared.discard(staged)

    def recover(self, tokens: list[Any]) -> None:
        if self.task.index:
            return  # the first task recovers for all
        carries_on = self.task.reopened or (
            self.task.resumed and self._output.is_staged(self._owner)
        )
        ours = self.task.reopened or (carries_on and self._output.is_claimed())
        if not ours and (existing := self._output.existing()):
            if self._if_exists == "refuse":
                raise FileExistsError(
                    f"{shown(self._path).rpartition('/')[0]}/{existing[0]} exists, and this run "
                    "did not write it. Remove it, or give the sink if_exists='replace' or 'append'."
                )
            if self._if_exists == "replace":
                self._output.clear()
        if not carries_on and self._if_exists != "append":
            self._output.drop_interrupted()
        self._output.claim()
        super().recover(tokens)
        self._output.finish_interrupted(None)
        self._abort_earlier(f"{self._owner}-")

    def close(self) -> None:
        if self._file is not None:
            self._output.abort(self._staged(), self._file)
        self._output.close()

    def exclusive_destination(self) -> str | None:
        return None if PART in self._path else self._path

    def _line(self, tup: Tuple) -> bytes:
        """Formats a tuple as a line, including the newline."""
        raise NotImplementedError

    def _output_at(self, path: str) -> FileOutput:
        if is_url(path):
            outage = Outage(self, shown(path), self._connect_timeout)
            return UrlParts(path, self._owner, self._options, outage)
        return Parts(path, self._owner) if PART in path else OneFile(path, self._owner, self.log)

    def _staged(self) -> str:
        return f"{self._owner}-{self.task.index}-{self.task.incarnation}-{self._count}"

    def _abort_earlier(self, start: str) -> None:
        for staged in self._output.staged(start):
            if int(staged.split("-")[2]) < self.task.incarnation:
                self._output.discard(staged)

    def _spill(self) -> None:
        if self._buffer:
            self._file = self._file or self._output.create(self._staged(), self._header)
            compressed = self._output.compressed
            self._file.write(gzip.compress(self._buffer, 6) if compressed else bytes(self._buffer))
            self._buffer.clear()
