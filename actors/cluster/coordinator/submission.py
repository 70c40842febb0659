"""Keeps a submitted topology's program at its `checkpoints=`, for a coordinator that restarts.

Ray gives a restarted actor only the arguments of its `__init__`, and those must be small. They are
a `Submission`. The program may hold passwords, so its file is encrypted with a key that only the
submission has.
"""

import contextlib
import pickle
import secrets
from dataclasses import dataclass, field
from functools import cached_property

import ray
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from rainband.actors.status.result import State
from rainband.actors.store import manifest as formats
from rainband.actors.store.folders import Folder, open_folder
from rainband.actors.store.history import History
from rainband.actors.store.manifest import Manifest
from rainband.topology.core import pickling
from rainband.topology.core.graph import Program, Storage

from ..base.directory import Entry
from ..task_process.actor import DriverEnvironment

PREFIX = "submission-"
_NONCE = bytes(12)  # a key encrypts one message


@dataclass(frozen=True)
class Predecessor:
    """The topology that has the name now, and its state. With `resume`, its state is taken over."""

    entry: Entry
    state: State
    resume: bool


@dataclass(frozen=True)
class Kept:
    """What a restarted coordinator finds. `own` is the last manifest that the topology wrote."""

    program: Program
    driver: DriverEnvironment
    has_started: bool
    newest: Manifest | None
    own: Manifest | None


@dataclass(frozen=True)
class Submission:
    """One call of `submit`. `place` is its pickled location and options, or None."""

    predecessor: Predecessor | None
    place: bytes | None = field(repr=False)
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    key: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)

    @classmethod
    def of(cls, storage: Storage, predecessor: Predecessor | None) -> "Submission":
        place = storage.location and ray.cloudpickle.dumps((storage.location, storage.options))
        return cls(predecessor, place or None)

    @cached_property
    def folder(self) -> Folder:
        assert self.place
        return open_folder(*pickling.loads(self.place))

    def keep(self, program: Program, driver: DriverEnvironment) -> None:
        if self.place:
            sealed = AESGCM(self.key).encrypt(
                _NONCE, ray.cloudpickle.dumps((program, driver)), None
            )
            self.folder.write({f"{PREFIX}{self.id}": sealed})

    def mark_started(self) -> None:
        """Notes that the topology has run, and deletes the files of those before it."""
        if self.place:
            self.folder.write({f"{PREFIX}{self.id}-started": b""})
            self._delete(own=False)

    def delete(self) -> None:
        if self.place:
            self._delete(own=True)

    def load(self) -> Kept | None:
        """Returns None if the location lacks the program."""
        name, names = f"{PREFIX}{self.id}", self.folder.names()
        if name not in names:
            return None
        try:
            program, driver = pickle.loads(
                AESGCM(self.key).decrypt(_NONCE, self.folder.read(name), None)
            )
        except InvalidTag:
            raise formats.damaged(f"{self.folder.shown}/{name}", "it cannot be decrypted") from None
        history = History(self.folder, "")
        has_started = f"{name}-started" in names
        return Kept(program, driver, has_started, history.newest(), history.newest_of(self.id))

    def _delete(self, *, own: bool) -> None:
        with contextlib.suppress(Exception):  # the next submission to start there will do it
            names = (name for name in self.folder.names() if name.startswith(PREFIX))
            self.folder.remove([name for name in names if (self.id in name) == own])
