"""Carries out the coordinator's requests: claims a location, and saves and loads checkpoints."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass

from msgspec.structs import replace

from rainband.topology.core.graph import Graph, Storage

from . import manifest as formats
from .copying import copy_checkpoint
from .folders import Files, Folder, failure_of, open_folder
from .history import MAX_RACES, SUPERSEDED, History
from .manifest import SAVEPOINT, Manifest, Part, SavedStep, StoreError, Wanted
from .requests import (
    SLOWEST_TRANSFER,
    Claim,
    Complete,
    Export,
    Exported,
    Load,
    Read,
    Remember,
    Remembered,
    Save,
    Stored,
    StoreFailed,
    StoreRequest,
    Transferring,
    Verify,
    Withdraw,
)
from .resuming import adopt

REPLACED = "The running topology"
CONTENDED = "Other runs keep writing to {}. Stop them first."
LAST_PRUNING = 3.0  # seconds


@dataclass(frozen=True)
class Inheritance:
    """The last checkpoint of a topology that is being replaced. It stands in for `restore_from`.

    With `overrules`, it is used even if the location holds another checkpoint. The same path on
    another node may hold an earlier run's, and a replacement that failed may have left its own.
    """

    manifest: Manifest
    source: Files
    overrules: bool = False


class Store:
    """Carries out requests. They block, so call them on a thread of their own.

    `announce` is called on that thread before a large read or write.
    """

    def __init__(
        self,
        storage: Storage,
        run: str,
        announce: Callable[[Transferring], None],
        inherited: Inheritance | None = None,
    ) -> None:
        self._inherited = inherited
        self._copied = False  # the location held nothing, until the claim put a copy there
        self._storage = storage
        self._run = run
        self._announce = announce
        self._claimed: History | None = None
        self._wanted: Wanted | None = None
        self._in_use = threading.Lock()

    @property
    def folder(self) -> Folder:
        return (self._claimed or self._open(self._storage.location)).folder

    @property
    def has_claimed(self) -> bool:
        return self._claimed is not None

    def remember(self, request: Remember) -> Remembered:
        with self._in_use:
            self._wanted = wanted = request.wanted
            try:
                self._history.commit(replace(self._history.resolve_current(), wanted=wanted), {})
            except Exception as error:
                return Remembered(wanted, failure_of(error, self._storage.location))
        return Remembered(wanted, None)

    def perform(self, request: StoreRequest) -> Stored | StoreFailed:
        with self._in_use:
            return self._perform(request)

    def _perform(self, request: StoreRequest) -> Stored | StoreFailed:
        try:
            match request:
                case Claim(graph=graph, wanted=wanted):
                    self._wanted = wanted
                    if wanted and wanted.restarts and not self._inherited:
                        return self._claim_again(wanted)
                    return self._claim(graph)
                case Load():
                    return self._load(self._history.resolve_current())
                case Read():
                    self._history.pinned = self._history.current
                case Verify():
                    self._history.resolve_current()
                case Save() if failure := self._save(request):
                    return failure
                case Complete():
                    self._history.commit(replace(self._history.current, complete=True), {})
                case Withdraw() if self._copied:
                    self._history.commit(replace(self._history.current, checkpoint=0, steps={}), {})
            return Stored(self._history.current)
        except Exception as error:  # each file system has exceptions of its own
            origin = self._storage.restore_from if isinstance(request, Claim) else None
            return failure_of(error, self._storage.location, origin)

    def settle(self) -> None:
        """Gives unneeded files a while to be deleted. The next run deletes any others."""

        def prune(history: History) -> None:
            with self._in_use:
                history.prune_unfinished()
            history.pruner.wait(LAST_PRUNING)

        if self._claimed and not self._in_use.locked():
            pruning = threading.Thread(target=prune, args=[self._claimed], daemon=True)
            pruning.start()
            pruning.join(LAST_PRUNING)

    def export(self, request: Export) -> Exported:
        try:
            folder = self._open(request.location).folder
            if folder.names():
                raise StoreError(f"{folder.shown} is not empty. A savepoint needs a new folder.")
            copy = copy_checkpoint(request.stored.manifest, self.folder, folder, SAVEPOINT)
            folder.create(formats.manifest_name(SAVEPOINT), formats.encode(copy))
        except Exception as error:
            return Exported(failure_of(error, request.location))
        finally:
            if self._history.pinned is request.stored.manifest:
                self._history.pinned = None
        return Exported(None)

    def _load(self, manifest: Manifest) -> Stored:
        return Stored(manifest, self._history.read_parts(manifest), self._history.generation)

    def _open(self, location: str | None) -> History:
        return History(open_folder(location, self._storage.options), self._run)

    def _claim(self, graph: Graph) -> Stored:
        history = self._history = self._claimed = self._open(self._storage.location)
        for _ in range(MAX_RACES):
            manifest = history.newest() or Manifest(graph.name, self._run, 0, False, {})
            heir = self._inherited
            overruled = heir is not None and heir.overrules and heir.manifest != manifest
            manifest = replace(manifest, complete=False) if overruled else manifest
            _refuse_to_resume(manifest, graph.name, history.folder.shown)
            restored = self._origin(graph) if overruled or not manifest.checkpoint else None
            self._copied = restored is not None and not manifest.checkpoint
            if not overruled:
                manifest = adopt(manifest, graph, self._storage.drop, history.folder.shown)
            elif restored is None:
                manifest = replace(manifest, checkpoint=0, steps={})
            # The location is this submission's only once it has all that it starts from.
            if history.claim(replace(manifest, wanted=None if restored else self._wanted)):
                break
        else:
            raise StoreError(CONTENDED.format(history.folder.shown))
        if restored is not None:
            manifest, source = restored
            if history.missing(manifest) or not self._inherited:  # or else it is the same folder
                if manifest.size >= SLOWEST_TRANSFER:
                    self._announce(Transferring(manifest.size))
                manifest = copy_checkpoint(manifest, source, history.folder, history.generation)
            history.commit(replace(manifest, run=self._run, wanted=self._wanted), {})
        stored = self._load(history.current)
        self._inherited = None  # only now, since a claim that fails is tried again
        return stored

    def _claim_again(self, wanted: Wanted) -> Stored:
        """Takes over from a coordinator of the same program, so the checkpoint needs no checks."""
        history = self._history = self._claimed = self._open(self._storage.location)
        for _ in range(MAX_RACES):
            manifest = history.newest()
            if not (
                manifest and manifest.wanted and manifest.wanted.submission == wanted.submission
            ):
                raise StoreError(SUPERSEDED.format(history.folder.shown))
            if history.claim(replace(manifest, wanted=wanted)):
                return self._load(history.current)
        raise StoreError(CONTENDED.format(history.folder.shown))

    def _origin(self, graph: Graph) -> tuple[Manifest, Files] | None:
        if (heir := self._inherited) and heir.manifest.checkpoint:
            return adopt(heir.manifest, graph, self._storage.drop, REPLACED), heir.source
        if not (location := self._storage.restore_from):
            return None
        origin = self._open(location)
        saved = origin.saved()
        if saved is None:
            raise StoreError(f"restore_from: there is no savepoint in {origin.folder.shown}.")
        _refuse_to_resume(saved, saved.topology, origin.folder.shown)
        manifest = adopt(saved, graph, self._storage.drop, origin.folder.shown)
        return manifest, origin.folder

    def _save(self, save: Save) -> StoreFailed | None:
        history = self._history
        last = history.current
        files: dict[str, bytes] = {}
        steps = {}
        for name, snapshots in save.steps.items():
            parts: list[Part] = []
            earlier = last.steps[name].parts if name in last.steps else []
            unchanged = {(part.kind, part.index): part for part in earlier}
            for index, snapshot in enumerate(snapshots):
                parts += snapshot.files
                for kind, payload in snapshot.parts.items():
                    if payload is None:
                        parts.append(unchanged[kind, index])
                        continue
                    file = formats.part_name(history.generation, save.checkpoint, len(files))
                    files[file] = payload
                    parts.append(Part(kind, index, file, len(payload), formats.checksum(payload)))
            foreign = (one.foreign_key for one in snapshots if one.foreign_key is not None)
            finished, reads = [one.finished for one in snapshots], save.reads.get(name, [])
            steps[name] = SavedStep(finished, next(foreign, None), parts, reads=reads)
        counts = {name: step.tasks for name, step in steps.items()}
        wanted = self._wanted and replace(self._wanted, tasks=counts)
        manifest = replace(last, checkpoint=save.checkpoint, steps=steps, wanted=wanted)
        every = [snapshot for snapshots in save.steps.values() for snapshot in snapshots]
        segments = [part.file for part in manifest.parts if part.kind == "segment"]
        history.expect(save.checkpoint, segments + [name for one in every for name in one.spared])
        if failure := next((one.failure for one in every if one.failure), None):
            history.give_up(manifest)
            return failure
        self._check_arrived(manifest, files)
        history.commit(manifest, files)
        return None

    def _check_arrived(self, manifest: Manifest, unwritten: Collection[str]) -> None:
        """Refuses a checkpoint whose tasks have written to a path that they do not share."""
        if self._storage.shared and self.folder.prompt:
            known = {
                *self.folder.names(),
                *unwritten,
                *(p.file for p in self._history.current.parts),
            }
            if absent := [part.file for part in manifest.parts if part.file not in known]:
                raise StoreError(
                    f"A task has written {self.folder.shown}/{absent[0]}, but the coordinator's "
                    "node does not see it. Mount that folder on every node, or leave "
                    "shared_checkpoints=True out."
                )


def _refuse_to_resume(manifest: Manifest, topology: str, where: str) -> None:
    if manifest.topology != topology:
        raise StoreError(
            f"{where} holds the checkpoints of {manifest.topology!r}, not of {topology!r}. Give "
            "this topology a location of its own. To start it from those, use restore_from."
        )
    if manifest.complete:
        raise StoreError(
            f"{topology!r} has already finished: its last checkpoint, in {where}, is at the end of "
            "its input. To start afresh, delete that folder or name another. A job that is to "
            "read more later must not end, so give its spouts follow=True."
        )
