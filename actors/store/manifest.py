"""Reads and writes a checkpoint's files. Any change needs a new FORMAT; see docs/format.md."""

import re
from typing import Annotated, Literal

import msgspec
from xxhash import xxh3_128_hexdigest

FORMAT = 2
MAGIC = b"rainband-checkpoint"
SAVEPOINT = 0  # the number of a savepoint's manifest, and the generation of its parts

MANIFEST_NAME = re.compile(r"manifest-(\d{12})")
PART_NAME = re.compile(r"part-(\d{12})-\d+-\d+")
_HEADER = re.compile(MAGIC + rb" (\d{1,9}) ([^\n]{0,200})\n")

PartKind = Literal["state", "positions", "tokens", "times"]


class StoreError(Exception):
    """A failure that retrying will not fix. The message gives the cause and what to do."""


class Part(msgspec.Struct, frozen=True):
    """One file of a checkpoint. `index` is that of the task that saved it."""

    kind: PartKind
    index: Annotated[int, msgspec.Meta(ge=0)]
    file: Annotated[str, msgspec.Meta(pattern=rf"^{PART_NAME.pattern}\Z")]
    size: int
    checksum: str


class SavedStep(msgspec.Struct, frozen=True):
    """One step's part of a checkpoint.

    `finished` says for each task whether it had reached the end of its input. If the state has a
    key that is not the step's `.by` key, `foreign_key` holds one such key as text. Such state
    cannot be redistributed over a different number of tasks. `forget_watermark` says that the
    watermark in the state is void, because the run began with `reset_watermarks`.
    """

    finished: Annotated[list[bool], msgspec.Meta(min_length=1)]
    foreign_key: str | None = msgspec.field(default=None, name="stray")
    parts: list[Part] = []
    forget_watermark: bool = False

    @property
    def tasks(self) -> int:
        return len(self.finished)


class Manifest(msgspec.Struct, frozen=True):
    """Lists the files of one checkpoint, by step.

    `complete` is True once the input has ended and every sink has committed.
    """

    topology: str
    run: str
    checkpoint: int
    complete: bool
    steps: dict[str, SavedStep]

    @property
    def parts(self) -> list[Part]:
        return [part for step in self.steps.values() for part in step.parts]


def manifest_name(number: int) -> str:
    return f"manifest-{number:012}"


def part_name(generation: int, checkpoint: int, serial: int) -> str:
    return f"part-{generation:012}-{checkpoint}-{serial}"


def checksum(payload: bytes) -> str:
    return xxh3_128_hexdigest(payload)


def wrap(payload: bytes) -> bytes:
    return b"%s %d %s\n%s" % (MAGIC, FORMAT, checksum(payload).encode(), payload)


def unwrap(data: bytes, where: str, expected: str | None = None) -> bytes:
    header = _HEADER.match(data)
    if header and int(header[1]) > FORMAT:
        raise StoreError(
            f"{where} is in checkpoint format {int(header[1])}, and this Rainband reads up to "
            f"{FORMAT}. Upgrade Rainband."
        )
    if not header:
        raise damaged(where, "it does not begin as a checkpoint's file does")
    payload = data[header.end() :]
    found = checksum(payload)
    if found.encode() != header[2] or expected not in (None, found):
        raise damaged(where, "its checksum is wrong")
    return payload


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
