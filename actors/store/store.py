"""The store as the coordinator sees it: one request at a time, each with a reply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from rainband.topology.core.graph import Graph, Storage

from . import manifest as formats
from .folders import open_folder, show
from .history import MAX_RACES, History
from .manifest import SAVEPOINT, Manifest, Part, PartKind, SavedStep, StoreError
from .resuming import adopt

REPLACED = "The running topology"


@dataclass(frozen=True)
class Snapshot:
    """One task's share of a checkpoint. A part that is None is as in the last one."""

    parts: Mapping[PartKind, bytes | None] = field(default_factory=dict, repr=False)
    finished: bool = False
    foreign_key: str | None = None


@dataclass(frozen=True)
class Claim:
    """Takes the location over for this run, and loads what it holds."""

    graph: Graph


@dataclass(frozen=True)
class Load:
    pass


@dataclass(frozen=True)
class Verify:
    """Checks that no newer run has taken over."""


@dataclass(frozen=True)
class Save:
    checkpoint: int
    steps: Mapping[str, Sequence[Snapshot]]


@dataclass(frozen=True)
class Complete:
    """Notes that the last checkpoint is the topology's end."""


@dataclass(frozen=True)
class Export:
    """Copies the last checkpoint to a location of its own."""

    location: str


@dataclass(frozen=True)
class Withdraw:
    """The run never started, so the copy that it began from must not pass for its progress."""


StoreRequest = Claim | Load | Verify | Save | Complete | Export | Withdraw


@dataclass(frozen=True)
class Stored:
    """The last checkpoint; if it was loaded, with the contents of its parts by file."""

    manifest: Manifest
    contents: Mapping[str, bytes] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class StoreFailed:
    reason: str
    lasting: bool  # trying again will not help


@dataclass(frozen=True)
class Inheritance:
    """The last checkpoint of a topology that is replaced. It stands in for `restore_from`."""

    stored: Stored
    overrules: bool = (
        False  # what the location holds, which an replacement that failed may have changed
    )


class Store:
    """It blocks, so a shell gives it a thread."""

    def __init__(self, storage: Storage, run: str, inherited: Inheritance | None = None) -> None:
        self._inherited = inherited
        self._copied = False  # the location held nothing, until the claim put a copy there
        self._storage = storage
        self._run = run

    def perform(self, request: StoreRequest) -> Stored | StoreFailed:
        try:
            match request:
                case Claim(graph=graph):
                    return self._claim(graph)
                case Load():
                    manifest = self._history.resolve_current()
                    return Stored(manifest, self._history.read_parts(manifest))
                case Verify():
                    self._history.resolve_current()
                case Save():
                    self._save(request)
                case Complete():
                    self._history.commit(replace(self._history.current, complete=True), {})
                case Withdraw() if self._copied:
                    self._history.commit(replace(self._history.current, checkpoint=0, steps={}), {})
                case Export(location=location):
                    self._export(location)
            return Stored(self._history.current)
        except StoreError as error:
            return StoreFailed(str(error), lasting=True)
        except Exception as error:  # each file system has exceptions of its own
            place = request.location if isinstance(request, Export) else self._storage.location
            if isinstance(request, Claim) and self._storage.restore_from:
                place = " or ".join(
                    filter(None, map(show, [place or "", self._storage.restore_from]))
                )
            reason = f"{show(place or 'The temporary folder')}: {type(error).__name__}: {error}"
            return StoreFailed(reason, lasting=False)

    def _open(self, location: str | None) -> History:
        return History(open_folder(location, self._storage.options), self._run)

    def _claim(self, graph: Graph) -> Stored:
        log = self._history = self._open(self._storage.location)
        for _ in range(MAX_RACES):
            manifest = log.newest() or Manifest(graph.name, self._run, 0, False, {})
            _refuse_to_resume(manifest, graph.name, log.folder.shown)
            overruled = self._inherited is not None and self._inherited.overrules
            restored = self._origin(graph) if overruled or not manifest.checkpoint else None
            self._copied = restored is not None and not manifest.checkpoint
            drop = set(manifest.steps) if overruled else self._storage.drop
            if log.claim(adopt(manifest, graph, drop, log.folder.shown)):
                break
        else:
            raise StoreError(f"Other runs keep writing to {log.folder.shown}. Stop them first.")
        self._inherited = None
        if restored is None:
            return Stored(log.current, log.read_parts(log.current))
        copy = _renamed(restored, log.generation, self._run)
        log.commit(copy.manifest, copy.contents)
        return copy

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
        return Stored(manifest, origin.read_parts(manifest))

    def _save(self, save: Save) -> None:
        last = self._history.current
        files: dict[str, bytes] = {}
        steps = {}
        for name, shares in save.steps.items():
            parts = []
            earlier = last.steps[name].parts if name in last.steps else []
            unchanged = {(part.kind, part.index): part for part in earlier}
            for index, share in enumerate(shares):
                for kind, payload in share.parts.items():
                    if payload is None:
                        parts.append(unchanged[kind, index])
                        continue
                    file = formats.part_name(self._history.generation, save.checkpoint, len(files))
                    files[file] = payload
                    parts.append(Part(kind, index, file, len(payload), formats.checksum(payload)))
            foreign_key = next(
                (share.foreign_key for share in shares if share.foreign_key is not None), None
            )
            steps[name] = SavedStep([share.finished for share in shares], foreign_key, parts)
        self._history.commit(replace(last, checkpoint=save.checkpoint, steps=steps), files)

    def _export(self, location: str) -> None:
        folder = self._open(location).folder
        if folder.names():
            raise StoreError(f"{folder.shown} is not empty. A savepoint needs a new folder.")
        last = self._history.current
        copy = _renamed(Stored(last, self._history.read_parts(last)), SAVEPOINT, self._run)
        folder.write({name: formats.wrap(payload) for name, payload in copy.contents.items()})
        folder.create(formats.manifest_name(SAVEPOINT), formats.encode(copy.manifest))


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


@dataclass(frozen=True)
class SavedPart:
    """A part of a checkpoint, from task `index` of the `tasks` that the step had then."""

    kind: PartKind
    index: int
    tasks: int
    data: bytes = field(repr=False)
