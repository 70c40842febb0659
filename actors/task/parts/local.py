"""A task's folder on its node's disk. It outlasts the task's process, but not the run.

A task holds a shared lock on its folder, so a folder with no lock has been left behind.
"""

import contextlib
import fcntl
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator

from ..failures import Fatal

PREFIX = "rainband-state-"


class LocalFolder:
    """It is made when it is first needed. `run` tells this run's folders from all others."""

    def __init__(self, parent: str | None, run: str, task: int) -> None:
        self._parent, self._run, self._task = parent, run, task
        self._path: str | None = None
        self._unlock: Callable[[], object] = lambda: None

    @property
    def exists(self) -> bool:
        return self._path is not None

    def path(self, name: str = "") -> str:
        if self._path is None:
            with self.writing(self._parent or "the temporary folder"):
                sweep(self._parent, spare=self._run)
                self._claim(self._place())
        return os.path.join(str(self._path), name)

    def names(self) -> list[str]:
        with contextlib.suppress(FileNotFoundError):
            if self._path or os.path.isdir(self._place()):
                return os.listdir(self.path())
        return []

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self.path(name))

    def delete(self) -> None:
        if self._path:
            shutil.rmtree(self._path, ignore_errors=True)
            self._unlock()

    @contextlib.contextmanager
    def writing(self, path: str) -> Iterator[None]:
        """Turns a failure to write into one that the user's code cannot take for its own."""
        try:
            yield
        except OSError as error:
            raise Fatal(
                f"it cannot write to {path}, on its node's disk: {error.strerror or error}. Free "
                "some space there, or give the Topology a state_folder= on a larger disk. The last "
                "checkpoint is as it was."
            ) from None

    def damaged(self, name: str, how: str) -> Fatal:
        return Fatal(
            f"its file {self.path(name)} is damaged: {how}. Check that node's disk. The last "
            "checkpoint is as it was, and the next run will fetch the file from there."
        )

    def _place(self) -> str:
        parent = self._parent or tempfile.gettempdir()
        return os.path.join(parent, f"{PREFIX}{self._run}-{self._task}")

    def _claim(self, path: str) -> None:
        while self._path is None:  # another run may sweep the folder before it is locked
            os.makedirs(path, 0o700, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
                self._unlock = weakref.finalize(self, os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_SH)
                if os.fstat(descriptor).st_uid != os.geteuid():
                    raise PermissionError(f"{path} belongs to another user")
                if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    self._path = path


def sweep(parent: str | None, *, spare: str | None = None, only: str = "") -> None:
    """Deletes the folders that no task holds, apart from those of the run to `spare`.

    With `only`, it deletes that run's folders, held or not.
    """
    with contextlib.suppress(OSError), os.scandir(parent or tempfile.gettempdir()) as entries:
        for entry in entries:
            is_spared = spare is not None and entry.name.startswith(PREFIX + spare)
            if entry.name.startswith(PREFIX + only) and not is_spared:
                with contextlib.suppress(OSError):
                    _delete(entry.path, if_held=bool(only))


def _delete(path: str, *, if_held: bool) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if not if_held:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(path, ignore_errors=True)
    finally:
        os.close(descriptor)
