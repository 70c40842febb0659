"""Deletes the files of old checkpoints at a URL, on a thread that no commit waits for."""

import contextlib
import threading

from .folders import Folder


class Pruner:
    """Deletes from a disk at once. A file that is not deleted is found again by the next commit."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._unwanted: tuple[list[str], list[str]] | None = None
        self._is_working = False
        self._changed = threading.Condition()

    def delete(self, manifests: list[str], parts: list[str]) -> None:
        """Replaces the files that are waiting to be deleted, since each list is complete."""
        if self._folder.prompt:
            return self._delete(manifests, parts)
        with self._changed:
            self._unwanted = manifests, parts
            if not self._is_working:
                self._is_working = True
                threading.Thread(target=self._work, name="rainband-pruner", daemon=True).start()
        return None

    def wait(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._is_working, seconds)

    def _work(self) -> None:
        while True:
            with self._changed:
                unwanted, self._unwanted = self._unwanted, None
                if unwanted is None:
                    self._is_working = False
                    return self._changed.notify_all()
            self._delete(*unwanted)

    def _delete(self, manifests: list[str], parts: list[str]) -> None:
        with contextlib.suppress(Exception):  # each file system has exceptions of its own
            self._folder.remove(manifests)  # first, so that none names a part that is gone
            self._folder.remove(parts)
