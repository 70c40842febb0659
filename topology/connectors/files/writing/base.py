"""What the file sinks share."""

import contextlib
import gzip
import os
import re
import secrets
from typing import IO, Any, Literal

import xxhash

from rainband.topology.components.stateful import Sink
from rainband.topology.connectors.common import dead_letters
from rainband.topology.connectors.common.outages import Outage
from rainband.topology.connectors.common.urls import is_url, shown
from rainband.topology.core import checks
from rainband.topology.core.errors import TopologyError
from rainband.topology.core.times import Duration, seconds
from rainband.topology.core.tuples import Tuple

from ..paths import Path, resolve
from ..remote import Options, filesystem
from .by_field import LinesByPath, PathTemplate, named_in
from .one_file import OneFile
from .outputs import PART, PART_NAME, FileOutput, Parts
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
        self._outage = Outage(self, shown(self._path), self._connect_timeout)
        template = PathTemplate(self._path, fields := task.input_fields())
        self._template, self._lines = template if template.fields else None, LinesByPath()
        for name in named_in(self._path):
            if task.index == 0 and name not in fields and checks.nearest(name, fields, 0.8):
                hint = checks.choices(name, fields)
                self.log.warning("{%s} in the path is no field, so it is kept. %s", name, hint)
        self._output = self._output_at(template.staging if template.fields else self._path)
        self._output.open()
        self._header = b""
        self._buffer = bytearray()
        self._file: IO[bytes] | None = None
        self._count = 0  # how many files have been staged
        self._prepared: set[str] = set()
        self._cleaned_up = self._claimed = False

    def process(self, tup: Tuple) -> None:
        if self._template:
            if self._lines.add(*dead_letters.encoded(tup, self._placed_line)):
                self.ask_for_checkpoint()
            return
        self._buffer += dead_letters.encoded(tup, self._line)
        if len(self._buffer) >= _BUFFER:
            self._spill()
            if self._file and self._file.tell() > self._output.max_staged:
                self.ask_for_checkpoint()

    def prepare(self, checkpoint: int) -> Any:
        if not self._cleaned_up:  # under tuple trees, `recover` is not called on a replacement task
            self._cleaned_up = True
            self._abort_earlier(f"{self._owner}-{self.task.index}-")
        if self._template:
            tokens = [self._stage_lines(path, checkpoint) for path in self._lines.paths()]
            self._lines.clear()
            return tokens or None
        self._spill()
        return self._file and self._seal(self._output, self._path, checkpoint)

    def commit(self, token: Any) -> None:
        for each in token if isinstance(token, list) else [token] if token else []:
            if "stage" not in each and each["path"] == self._path and not self._template:
                if self._publish(self._output, each) and not self._claimed:
                    self._claimed = True
                    self._output.claim()
                continue
            with contextlib.closing(self._output_at(each["path"], each.get("stage"))) as target:
                self._publish(target, each)

    def recover(self, tokens: list[Any]) -> None:
        if self.task.index:
            return  # the first task recovers for all
        carries_on = self.task.reopened or (
            self.task.resumed and self._output.is_staged(self._owner)
        )
        ours = self.task.reopened or (carries_on and self._output.is_claimed())
        if not ours and self._if_exists != "append":
            self._make_room()
        if not carries_on and self._if_exists != "append":
            self._output.drop_interrupted()
        self._output.claim()
        super().recover(tokens)
        self._output.finish_interrupted(None)
        self._abort_earlier(f"{self._owner}-")

    def close(self) -> None:
        if self._file is not None:
            self._output.abort(self._staged(), self._file)
        self._lines.clear()
        self._output.close()

    def exclusive_destination(self) -> str | None:
        return None if PART in self._path else self._path

    def _line(self, tup: Tuple) -> bytes:
        """Formats a tuple as a line, including the newline."""
        raise NotImplementedError

    def _placed_line(self, tup: Tuple) -> tuple[str, bytes]:
        assert self._template
        return self._template.path_of(tup), self._line(tup)

    def _stage_lines(self, path: str, checkpoint: int) -> dict[str, Any]:
        assert self._template
        output = self._output_at(path, self._template.staging)
        self._file = file = output.create(self._staged(), self._header)
        file.writelines(self._lines.blocks(path, compressed=output.compressed))
        return self._seal(output, path, checkpoint) | {"stage": self._template.staging}

    def _seal(self, output: FileOutput, path: str, checkpoint: int) -> dict[str, Any]:
        assert self._file
        output.seal(self._staged(), self._file)
        staged, self._file = self._staged(), None
        self._prepared.add(staged)
        self._count += 1
        part = f"{checkpoint:013}-{self.task.index}-{secrets.token_hex(4)}"
        return {"path": path, "staged": staged, "part": part, "header": self._header}

    def _publish(self, target: FileOutput, token: dict[str, Any]) -> bool:
        """Publishes a token's lines, and returns whether they were still staged."""
        staged = token["staged"]
        if is_staged := target.is_staged(staged):
            if target.stage:
                target.open()
            target.publish(staged, token["part"], token["header"])
        elif staged in self._prepared:
            raise FileNotFoundError(
                f"What was staged for {shown(self._path)} is gone. Is another run writing to it?"
            )
        else:
            target.finish_interrupted(token["header"])
        self._prepared.discard(staged)
        return is_staged

    def _make_room(self) -> None:
        """Refuses or removes the output that exists, and that this run did not write."""
        template, folder = self._template, self._path.rpartition("/")[0]
        if template:
            paths = self._outage.persist(lambda: template.existing(self._options))
        else:
            paths = [f"{folder}/{name}" for name in self._output.existing()]
        if paths and self._if_exists == "refuse":
            raise FileExistsError(
                f"{shown(paths[0])} exists, and this run did not write it. Remove it, or give the "
                "sink if_exists='replace' or 'append'."
            )
        if not template:
            return self._output.clear()
        if PART in self._path:
            paths = list(dict.fromkeys(re.sub(f"{PART_NAME}(?=[^/]*$)", PART, p) for p in paths))
        outputs = list(map(self._output_at, paths))
        if others := [output.path for output in outputs if not output.is_a_sinks()]:
            raise FileExistsError(
                f"{others[0]} fits the path, but no sink wrote it, so it is not replaced. Remove "
                "it, or write to a folder of its own."
            )
        for output in outputs:
            output.clear()
            output.drop_interrupted()
        return None

    def _output_at(self, path: str, stage: str | None = None) -> FileOutput:
        """Returns the output of a path. `stage` is the path beside which its lines are staged."""
        output: FileOutput
        if is_url(path):
            output = UrlParts(path, self._owner, self._options, self._outage)
        elif PART in path:
            output = Parts(path, self._owner)
        else:
            output = OneFile(path, self._owner, self.log)
        if stage:
            is_own = self._template and stage == self._template.staging
            output.stage = self._output if is_own else self._output_at(stage)
        return output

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
