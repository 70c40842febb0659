"""Takes a part as it is made, and keeps it until it has been sent."""

import io
from typing import IO, Any

from xxhash import xxh3_128

from rainband.actors.store import manifest as formats

from .local import LocalFolder

IN_MEMORY = 1 << 20


class Spool:
    """A file to write a payload to. Once that is over `in_memory` bytes, it moves to the disk."""

    def __init__(self, local: LocalFolder, name: str, in_memory: int = IN_MEMORY) -> None:
        self._local, self._in_memory = local, in_memory
        self._file: IO[bytes] = io.BytesIO()
        self._file.write(bytes(formats.HEADER_SIZE))
        self._digest = xxh3_128()
        self._path: str | None = None
        self.name, self.size = name, 0

    def write(self, data: Any) -> None:
        view = data.raw() if hasattr(data, "raw") else data  # the pickler passes arrays as buffers
        self._digest.update(view)
        self.size += len(view)
        if self._path is None and self.size > self._in_memory:
            self._move_to_disk()
        with self._local.writing(self._path or self.name):
            self._file.write(view)

    def finish(self) -> tuple[str, bytes | None]:
        """Returns the checksum, and the file's contents unless it is on the disk."""
        checksum = self._digest.hexdigest()
        with self._local.writing(self._path or self.name), self._file as file:
            file.seek(0)
            file.write(formats.header_for(checksum))
            return checksum, file.getvalue() if isinstance(file, io.BytesIO) else None

    def _move_to_disk(self) -> None:
        self._path, memory = self._local.path(self.name), self._file
        memory.seek(0)
        with self._local.writing(self._path):
            self._file = open(self._path, "wb")  # noqa: SIM115 (`finish` closes it)
            self._file.write(memory.read())

    def __del__(self) -> None:
        if isinstance(self._file, io.BufferedWriter):
            self._file.raw.close()
