"""The output that is a file for each commit at a URL, where a call that fails is made again."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable
from typing import IO, Any, TypeVar

from rainband.topology.connectors.common.outages import Outage, Unreachable
from rainband.topology.core.storage_errors import is_passing

from ..remote import Options, cause, filesystem, info, remove
from .outputs import Parts

T = TypeVar("T")


class UrlParts(Parts):
    """Keeps lines in a temporary file until they are sealed, so that an upload can be repeated.

    A call whose reply is lost may have taken effect, so each one here is safe to repeat.
    """

    max_staged = 256 * 2**20

    def __init__(self, url: str, owner: str, options: Options, outage: Outage) -> None:
        self._url, self._options, self._outage = url, options, outage
        self._system: Any = None
        super().__init__(self._persist(self._reach), owner)

    def open(self) -> None:
        # An object store has no folders, and this would create a bucket.
        if not self._system.async_impl:
            self._persist(lambda: self._system.makedirs(self._folder or "/", exist_ok=True))

    def create(self, staged: str, header: bytes) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        file.write(self._compress(header))
        return file

    def seal(self, staged: str, file: IO[bytes]) -> None:
        self._persist(lambda: self._upload(file, self._staged(staged)))
        file.close()

    def abort(self, staged: str, file: IO[bytes]) -> None:
        file.close()

    def is_staged(self, staged: str) -> bool:
        return self._persist(lambda: info(self._system, self._staged(staged))) is not None

    def claim(self) -> None:
        self._persist(lambda: self._system.pipe_file(self._staged(self._owner), b""))

    def publish(self, staged: str, part: str, header: bytes) -> None:
        source, target = self._staged(staged), self._published(part)

        def rename() -> None:
            if info(self._system, target) is None:
                self._system.mv(source, target)

        try:
            self._persist(lambda: self._system.cp_file(source, target))
        except NotImplementedError:  # SFTP and FTP can only rename
            self._persist(rename)
        else:
            self.discard(staged)

    def _names(self, start: str) -> list[str]:
        def listed() -> list[str]:
            self._system.invalidate_cache()
            with contextlib.suppress(FileNotFoundError):
                if start and self._system.async_impl:  # an object store lists by prefix
                    return list(self._system.find(self._folder, prefix=start))
                return list(self._system.ls(self._folder or "/", detail=False))
            return []

        depth = self._folder.strip("/").count("/") + 1
        near = (path for path in self._persist(listed) if path.strip("/").count("/") <= depth)
        return [name for path in near if (name := path.rpartition("/")[2]).startswith(start)]

    def _remove(self, path: str) -> None:
        self._persist(lambda: remove(self._system, path))

    def _upload(self, source: IO[bytes], path: str) -> None:
        source.seek(0)
        target = self._system.open(path, "wb")
        try:
            shutil.copyfileobj(source, target, 2**20)
        except BaseException:
            for step in "discard", "close":  # an error in these would hide the one that matters
                with contextlib.suppress(Exception):
                    getattr(target, step)()
            raise
        target.close()

    def _reach(self) -> str:
        """Returns the output's path in its store, once the store has answered."""
        path = filesystem(self._url, self._options)[1]
        folder, _, name = path.rpartition("/")
        info(self._system, f"{folder}/.{name}")
        return path

    def _persist(self, action: Callable[[], T]) -> T:
        def attempt() -> T:
            try:
                self._system = self._system or filesystem(self._url, self._options)[0]
                return action()
            except Exception as error:  # each store raises its own types
                if not is_passing(error):
                    raise
                if self._system and not self._system.async_impl:
                    # FTP and SFTP keep one connection, and never open another.
                    self._system.clear_instance_cache()
                    self._system = None
                raise Unreachable(cause(error, [self._url])) from None

        return self._outage.persist(attempt)
