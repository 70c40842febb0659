"""Carries out the coordinator's requests: claims a location, and saves and loads checkpoints."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from rainband.topology.core.graph import Graph, Storage

from . import manifest as formats
from .folders import open_folder, show
from .history import MAX_RACES, History
from .manifest import SAVEPOINT, Manifest, Part, SavedStep, StoreError
from .pruning import Pruner
from .requests import (
    SLOWEST_TRANSFER,
    Claim,
    Complete,
    Export,
    Exported,
    Load,
    Read,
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
LAST_PRUNING = 3.0  # seconds


@dataclass(frozen=True)
class Inheritance:
    """The last checkpoint of a topology that is being replaced. It stands in for `restore_from`.

    With `overrules`, it is used even if the location holds another checkpoint. The same path on
    another node may hold an earlier run's, and a replacement that failed may have left its own.
    """

    stored: Stored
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
        self._pruner: Pruner | None = None

    def perform(self, request: StoreRequest) -> Stored | StoreFailed:
        try:
            match request:
                case Claim(graph=graph):
                    return self._claim(graph)
                case Load():
                    return self._load(self._history, self._history.resolve_current())
                case Read():
                    return self._load(self._history, self._history.current)
                case Verify():
                    self._history.resolve_current()
                case Save():
                    self._save(request)
                case Complete():
                    self._commit(replace(self._history.current, complete=True), {})
                case Withdraw() if self._copied:
                    self._commit(replace(self._history.current, checkpoint=0, steps={}), {})
            return Stored(self._history.current)
        except Exception as error:  # each file system has exceptions of its own
            origin = self._storage.restore_from if isinstance(request, Claim) else None
            return _failure(error, self._storage.location, origin)

    def settle(self) -> None:
        """Gives old checkpoints' files a while to be deleted. The next run deletes any others."""
        if self._pruner:
            self._pruner.wait(LAST_PRUNING)

    def export(self, request: Export) -> Exported:
        try:
            folder = self._open(request.location).folder
            if folder.names():
                raise StoreError(f"{folder.shown} is not empty. A savepoint needs a new folder.")
            copy = _renamed(request.stored, SAVEPOINT, self._run)
            folder.write({name: formats.wrap(payload) for name, payload in copy.contents.items()})
            folder.create(formats.manifest_name(SAVEPOINT), formats.encode(copy.manifest))
        except Exception as error:
            return Exported(_failure(error, request.location))
        return Exported(None)

    def _load(self, history: History, manifest: Manifest) -> Stored:
        self._expect(sum(part.size for part in manifest.parts))
        return Stored(manifest, history.read_parts(manifest))

    def _commit(self, manifest: Manifest, files: Mapping[str, bytes]) -> None:
        self._expect(sum(map(len, files.values())))
        self._history.commit(manifest, files)

    def _expect(self, size: int) -> None:
        if size >= SLOWEST_TRANSFER:
            self._announce(Transferring(size))

    def _open(self, location: str | None) -> History:
        return History(open_folder(location, self._storage.options), self._run)

    def _claim(self, graph: Graph) -> Stored:
        history = self._history = self._open(self._storage.location)
        self._pruner = history.pruner
        for _ in range(MAX_RACES):
            manifest = history.newest() or Manifest(graph.name, self._run, 0, False, {})
            heir = self._inherited
            overruled = heir is not None and heir.overrules and heir.stored.manifest != manifest
            manifest = replace(manifest, complete=False) if overruled else manifest
            _refuse_to_resume(manifest, graph.name, history.folder.shown)
            restored = self._origin(graph) if overruled or not manifest.checkpoint else None
            self._copied = restored is not None and not manifest.checkpoint
            if not overruled:
                manifest = adopt(manifest, graph, self._storage.drop, history.folder.shown)
            elif restored is None:
                manifest = replace(manifest, checkpoint=0, steps={})
            if history.claim(manifest):
                break
        else:
            raise StoreError(f"Other runs keep writing to {history.folder.shown}. Stop them first.")
        if restored is None:
            stored = self._load(history, history.current)
        else:
            stored = _renamed(restored, history.generation, self._run)
            self._commit(stored.manifest, stored.contents)
        self._inherited = None  # only now, since a claim that fails is tried again
        return stored

    def _origin(self, graph: Graph) -> Stored | None:
        if self._inherited and (last := self._inherited.stored).manifest.checkpoint:
            return Stored(adopt(last.manifest, graph, self._storage.drop, REPLACED), last.contents)
        if not (location := self._storage.restore_from):
            return None
        origin = self._open(location)
        saved = origin.saved()
        if saved is None:
            raise StoreError(f"restore_from: there is no savepoint in {origin.folder.shown}.")
        _refuse_to_resume(saved, saved.topology, origin.folder.shown)
        manifest = adopt(saved, graph, self._storage.drop, origin.folder.shown)
        return self._load(origin, manifest)

    def _save(self, save: Save) -> None:
        last = self._history.current
        files: dict[str, bytes] = {}
        steps = {}
        for name, snapshots in save.steps.items():
            parts = []
            earlier = last.steps[name].parts if name in last.steps else []
            unchanged = {(part.kind, part.index): part for part in earlier}
            for index, snapshot in enumerate(snapshots):
                for kind, payload in snapshot.parts.items():
                    if payload is None:
                        parts.append(unchanged[kind, index])
                        continue
                    file = formats.part_name(self._history.generation, save.checkpoint, len(files))
                    files[file] = payload
                    parts.append(Part(kind, index, file, len(payload), formats.checksum(payload)))
            foreign_key = next(
                (
                    snapshot.foreign_key
                    for snapshot in snapshots
                    if snapshot.foreign_key is not None
                ),
                None,
            )
            steps[name] = SavedStep(
                [snapshot.finished for snapshot in snapshots], foreign_key, parts
            )
        self._commit(replace(last, checkpoint=save.checkpoint, steps=steps), files)


def _failure(error: Exception, *locations: str | None) -> StoreFailed:
    if isinstance(error, StoreError):
        return StoreFailed(str(error), lasting=True)
    place = " or ".join(show(location) for location in locations if location)
    reason = f"{place or 'The temporary folder'}: {type(error).__name__}: {error}"
    return StoreFailed(reason, lasting=False)


def _refuse_to_resume(manifest: Manifest, topology: str, where: str) -> None:
    if manifest.topology != topology:
        raise StoreError(
            f"{where} holds the checkpoints of {manifest.topology!r}, not of {topology!r}. Give "
            "this topology a location of its own. To start it from those, use restore_from."
        )
    if manifest.complete:
        raise StoreError(
            f"{topology!r} has already finished: its last checkpoint, in {where}, is at the end of "
            "its input. To start afresh, delete that folder or name another."
        )


def _renamed(stored: Stored, generation: int, run: str) -> Stored:
    """A checkpoint with the file names that it needs in another location."""
    manifest = stored.manifest
    names = {
        part.file: formats.part_name(generation, manifest.checkpoint, serial)
        for serial, part in enumerate(manifest.parts)
    }
    steps = {
        name: replace(step, parts=[replace(part, file=names[part.file]) for part in step.parts])
        for name, step in manifest.steps.items()
    }
    contents = {new: stored.contents[old] for old, new in names.items()}
    return Stored(replace(manifest, run=run, steps=steps), contents)
