"""Commits checkpoints to one location, and keeps two runs from both writing there.

The checkpoints are a numbered series of manifests, and the highest number is the current one. Each
manifest can be created only once, so two runs cannot both write the next.

A run begins by claiming the location: it writes the next manifest under its own run id. The
previous run then finds that number taken, and stops. The number of the claiming manifest is the new
run's generation.

Tasks write most parts themselves, before any manifest lists them. A part's name has the number of
the last checkpoint that its task had begun. So a part is pruned only once a later checkpoint has
left it out, and has not named it as one that is still being written.
"""

import contextlib
import math
import re
from collections import deque
from collections.abc import Collection, Mapping

import msgspec

from . import manifest as formats
from .folders import Folder
from .manifest import MANIFEST_NAME, PART_NAME, SAVEPOINT, SMALL_KINDS, Manifest, StoreError
from .pruning import Pruner

KEPT = 2
MAX_RACES = 20
SUPERSEDED = (
    "A newer run has taken over {}, so this one stops. Give each topology that runs at one time a "
    "checkpoints= location of its own."
)
_PART_OR_DRAFT = re.compile(rf"{PART_NAME.pattern}(\.\w+\.draft)?")


class History:
    def __init__(self, folder: Folder, run: str) -> None:
        self.folder = folder
        self.pruner = Pruner(folder)
        self.generation = SAVEPOINT
        self._run = run
        self._number = SAVEPOINT - 1  # of the newest manifest that was seen
        self._kept: deque[tuple[int, Manifest]] = deque(maxlen=KEPT)
        self._in_doubt = False  # True while a manifest whose write failed may still appear
        self._horizon: float = 0  # the parts that are named for this checkpoint or later are spared
        self._spared: tuple[str, ...] = ()  # so are those whose names begin with one of these
        self._has_saved = False  # until then, the run before may yet be started again
        self.pinned: Manifest | None = None  # a savepoint is being copied from it

    @property
    def current(self) -> Manifest:
        return self._kept[-1][1]

    def newest(self) -> Manifest | None:
        for _ in range(MAX_RACES):
            names = self.folder.names()
            numbers = _numbers(names)
            if not numbers:
                self._refuse_orphans(names)
                return None
            with contextlib.suppress(FileNotFoundError):  # a live run has pruned it
                found = self.read_manifest(max(numbers))
                self._number = max(numbers)
                return found
        raise StoreError(f"{self.folder.shown} lists manifests that it cannot read.")

    def saved(self) -> Manifest | None:
        """Returns the location's savepoint if it has one, or else its newest checkpoint."""
        is_savepoint = SAVEPOINT in _numbers(self.folder.names())
        return self.read_manifest(SAVEPOINT) if is_savepoint else self.newest()

    def newest_of(self, submission: str) -> Manifest | None:
        """Returns the last manifest that a submitted topology wrote, if that is still there."""
        for number in sorted(_numbers(self.folder.names()), reverse=True):
            with contextlib.suppress(FileNotFoundError):
                found = self.read_manifest(number)
                if found.wanted and found.wanted.submission == submission:
                    return found
        return None

    def read_manifest(self, number: int) -> Manifest:
        name = formats.manifest_name(number)
        return formats.decode(self.folder.read(name), self._where(name))

    def missing(self, manifest: Manifest) -> str | None:
        """Returns the path of a file that the manifest lists and the folder lacks, if any."""
        names = {part.file for part in manifest.parts}
        absent = names.difference(self.folder.names()) if names else names
        return self._where(min(absent)) if absent else None

    def read_parts(self, manifest: Manifest) -> dict[str, bytes]:
        """Reads the small parts, and checks that the others are there."""
        if missing := self.missing(manifest):
            raise formats.damaged(missing, "it is missing")
        checksums = {p.file: p.checksum for p in manifest.parts if p.kind in SMALL_KINDS}

        def read(name: str) -> bytes:
            try:
                return formats.unwrap(self.folder.read(name), self._where(name), checksums[name])
            except FileNotFoundError:
                raise formats.damaged(self._where(name), "it is missing") from None

        return dict(zip(checksums, self.folder.for_each(checksums, read), strict=True))

    def claim(self, manifest: Manifest) -> bool:
        """Claims the location. Returns False if another run has written since `newest()`."""
        self.generation = self._number = max(self._number, SAVEPOINT) + 1
        manifest = msgspec.structs.replace(manifest, run=self._run)
        try:
            self.folder.create(formats.manifest_name(self._number), formats.encode(manifest))
        except FileExistsError:
            return False
        self._kept.append((self._number, manifest))
        return max(_numbers(self.folder.names())) == self._number

    def expect(self, checkpoint: int, spared: Collection[str]) -> None:
        """Notes that every task has said which of its parts from before a checkpoint it wants."""
        self._horizon, self._spared = checkpoint, tuple(spared)

    def commit(self, manifest: Manifest, files: Mapping[str, bytes]) -> None:
        try:
            self.folder.write({name: formats.wrap(payload) for name, payload in files.items()})
        except Exception:
            self.give_up(manifest)
            raise
        try:
            self._append(manifest)
        except OSError:
            if self.folder.prompt:
                self._catch_up()
                self.give_up(manifest)
            raise

    def give_up(self, manifest: Manifest) -> None:
        """Deletes what only a failed checkpoint needed, since the disk may be full.

        Its segments stay, since their tasks will list them again.
        """
        with contextlib.suppress(Exception):
            own = {part.file for part in manifest.parts if part.kind != "segment"}
            if not self._in_doubt:
                self.folder.remove(own - self._needed())
            if self.folder.prompt:
                self._prune(self.folder.names())

    def prune_unfinished(self) -> None:
        """Deletes the parts that tasks had begun for no checkpoint, once those tasks are gone."""
        if self._horizon and not self._in_doubt:
            self._horizon, self._spared = math.inf, ()
            with contextlib.suppress(Exception):
                self._prune(self.folder.names())

    def resolve_current(self) -> Manifest:
        """Returns the checkpoint to roll back to.

        If a failed write may still land, this takes its number first, so that it cannot.
        """
        self._catch_up()
        if self._in_doubt:
            self._append(None)
        return self.current

    def _append(self, manifest: Manifest | None) -> None:
        """Writes the next manifest. With None, writes a copy of the current one."""
        self._in_doubt = not self.folder.prompt
        for _ in range(MAX_RACES):
            number, written = self._number + 1, manifest or self.current
            try:
                self.folder.create(formats.manifest_name(number), formats.encode(written))
                break
            except FileExistsError:
                self._catch_up()
        else:
            raise OSError(f"{self._where(formats.manifest_name(number))} exists, but is not listed")
        self._number = number
        names = self.folder.names()
        if max(_numbers(names), default=number) > number:
            raise self._superseded()  # the newer run had already used and pruned this number
        if missing := {part.file for part in written.parts}.difference(names):
            raise StoreError(f"{self._where(min(missing))} was deleted while the topology ran.")
        self._kept.append((number, written))
        self._in_doubt = False
        self._has_saved |= written.complete or written.checkpoint == self._horizon > 0
        self._prune(names)

    def _catch_up(self) -> None:
        newest = self.newest()
        if newest is None or self._number < self._kept[-1][0]:
            raise StoreError(f"{self.folder.shown} was emptied while the topology ran.")
        if newest.run != self._run:
            raise self._superseded()
        if self._number != self._kept[-1][0]:
            self._kept.append((self._number, newest))

    def _needed(self) -> set[str]:
        manifests = [manifest for _, manifest in self._kept] + [self.pinned]
        return {part.file for manifest in manifests if manifest for part in manifest.parts}

    def _prune(self, names: list[str]) -> None:
        """Deletes unneeded files, but not savepoints, newer runs' files or unknown files."""
        needed, manifests, parts = self._needed(), [], []
        for name in names:
            if found := MANIFEST_NAME.match(name):  # or a draft of one
                manifests += [name] * (SAVEPOINT < int(found[1]) < self._kept[0][0])
            elif name not in needed and (found := _PART_OR_DRAFT.fullmatch(name)):
                generation, checkpoint = int(found[1]), int(found[2])
                if generation != self.generation:
                    parts += [name] * (self._has_saved and SAVEPOINT < generation < self.generation)
                elif checkpoint < self._horizon and not name.startswith(self._spared):
                    parts.append(name)
        self.pruner.delete(sorted(manifests), parts)

    def _refuse_orphans(self, names: list[str]) -> None:
        if parts := sorted(name for name in names if PART_NAME.fullmatch(name)):
            raise StoreError(
                f"{self._where(parts[0])} is part of a checkpoint whose manifest is missing. Put "
                "that back, or delete the folder to start afresh."
            )

    def _superseded(self) -> StoreError:
        return StoreError(SUPERSEDED.format(self.folder.shown))

    def _where(self, name: str) -> str:
        return f"{self.folder.shown}/{name}"


def _numbers(names: list[str]) -> list[int]:
    return [int(found[1]) for name in names if (found := MANIFEST_NAME.fullmatch(name))]
