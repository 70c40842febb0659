"""Reads and writes a checkpoint's files. Any change needs a new FORMAT; see docs/format.md."""

import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import msgspec
from xxhash import xxh3_128, xxh3_128_hexdigest

FORMAT = 2
MAGIC = b"rainband-checkpoint"
SAVEPOINT = 0  # the number of a savepoint's manifest, and the generation of its parts

MANIFEST_NAME = re.compile(r"manifest-(\d{12})")
PART_NAME = re.compile(r"part-(\d{12})-(\d+)-\d+")
_HEADER = re.compile(MAGIC + rb" (\d{1,9}) ([^\n]{0,200})\n")

HEADER_SIZE = len(MAGIC) + len(" 2 \n") + 32

PartKind = Literal["state", "segment", "queued", "tokens", "positions", "times"]
SMALL_KINDS = ("positions", "times")  # these go through the coordinator; tasks write the others
Hash = Annotated[int, msgspec.Meta(ge=0)]


class StoreError(Exception):
    """A failure that retrying will not fix. The message gives the cause and what to do."""


class Part(msgspec.Struct, frozen=True, omit_defaults=True):
    """One file of a checkpoint. `index` is that of the task that saved it.

    `count` is the number of keys of a state, of records in a segment, or of queued tuples. A
    segment belongs to one `run` of one `map`, and only its hashes from `low` to `high` count.
    """

    kind: PartKind
    index: Annotated[int, msgspec.Meta(ge=0)]
    file: Annotated[str, msgspec.Meta(pattern=rf"^{PART_NAME.pattern}\Z")]
    size: int
    checksum: str
    count: int | None = None
    map: str = ""
    run: int = 0
    low: Hash = 0
    high: Hash = 0
    is_share: bool = False  # the file has other hashes too, and `count` is an estimate


class SavedStep(msgspec.Struct, frozen=True):
    """One step's part of a checkpoint.

    `finished` says for each task whether it had reached the end of its input. If the state has a
    key that is not the step's `.by` key, `foreign_key` holds one such key as text. Such state
    cannot be redistributed over a different number of tasks. `forget_watermark` says that the
    watermark in the state is void, because the run began with `reset_watermarks`. If a task has
    saved queued tuples, `reads` describes the inputs that they came by.
    """

    finished: Annotated[list[bool], msgspec.Meta(min_length=1)]
    foreign_key: str | None = msgspec.field(default=None, name="stray")
    parts: list[Part] = []
    forget_watermark: bool = False
    reads: list[str] = []

    @property
    def tasks(self) -> int:
        return len(self.finished)


class Wanted(msgspec.Struct, frozen=True):
    """What a submitted topology's next coordinator must know, if this one dies.

    `submission` is the id of the `submit` call. `restarts` counts the coordinator's deaths, and
    `strikes` those since the checkpoint `struck_at` was the last.
    """

    submission: str
    paused: bool = False
    tasks: dict[str, Annotated[int, msgspec.Meta(ge=1)]] = {}
    ending: Literal["draining", "finished", "drained", "killed", "failed"] | None = None
    failure: str | None = None
    restarts: int = 0
    strikes: int = 0
    struck_at: int = 0


class Manifest(msgspec.Struct, frozen=True, omit_defaults=True):
    """Lists the files of one checkpoint, by step.

    `complete` is True once the input has ended and every sink has committed.
    """

    topology: str
    run: str
    checkpoint: int
    complete: bool
    steps: dict[str, SavedStep]
    wanted: Wanted | None = None

    @property
    def parts(self) -> list[Part]:
        return [part for step in self.steps.values() for part in step.parts]

    @property
    def sizes(self) -> dict[str, int]:
        """The size of each file. Several tasks may have a share of one."""
        return {part.file: part.size for part in self.parts}

    @property
    def size(self) -> int:
        return sum(self.sizes.values())


def manifest_name(number: int) -> str:
    return f"manifest-{number:012}"


def part_name(generation: int, checkpoint: int, serial: int) -> str:
    return f"part-{generation:012}-{checkpoint}-{serial}"


def checksum(payload: bytes) -> str:
    return xxh3_128_hexdigest(payload)


def header_for(digest: str) -> bytes:
    return b"%s %d %s\n" % (MAGIC, FORMAT, digest.encode())


def wrap(payload: bytes) -> bytes:
    return header_for(checksum(payload)) + payload


def unwrap(data: bytes, where: str, expected: str | None = None) -> bytes:
    return b"".join(verified([data], where, expected))[HEADER_SIZE:]


def verified(chunks: Iterable[bytes], where: str, expected: str | None) -> Iterator[bytes]:
    """Yields a file's chunks, and raises after the last if the file is damaged."""
    digest, stated = xxh3_128(), None
    for chunk in chunks:
        if stated is None:
            stated = stated_checksum(chunk, where)
            digest.update(memoryview(chunk)[HEADER_SIZE:])
        else:
            digest.update(chunk)
        yield chunk
    if stated != digest.hexdigest() or expected not in (None, stated):
        raise damaged(where, "its checksum is wrong")


def stated_checksum(start: bytes, where: str) -> str:
    """Returns the checksum that a file's first line states."""
    header = _HEADER.match(start)
    if header and int(header[1]) > FORMAT:
        raise StoreError(
            f"{where} is in checkpoint format {int(header[1])}, and this Rainband reads up to "
            f"{FORMAT}. Upgrade Rainband."
        )
    if not header:
        raise damaged(where, "it does not begin as a checkpoint's file does")
    return header[2].decode("latin-1")


def encode(manifest: Manifest) -> bytes:
    return wrap(msgspec.json.format(msgspec.json.encode(manifest), indent=1) + b"\n")


def decode(data: bytes, where: str) -> Manifest:
    try:
        return msgspec.json.decode(unwrap(data, where), type=Manifest)
    except msgspec.DecodeError as error:
        raise damaged(where, str(error)) from None


def damaged(where: str, how: str) -> StoreError:
    return StoreError(
        f"{where} is damaged: {how}. Put back a good copy, or start from a savepoint in another "
        "location. To go back one checkpoint, and have sinks repeat its output, delete the "
        "manifests that name it or are it."
    )
