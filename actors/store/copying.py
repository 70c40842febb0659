"""Reads a checkpoint's files in bounded chunks, and copies a checkpoint to another folder."""

from collections.abc import Iterator

from msgspec.structs import replace

from . import manifest as formats
from .folders import Files
from .manifest import HEADER_SIZE, Manifest, Part

CHUNK = 4 << 20


def read_range(files: Files, name: str, start: int, end: int) -> Iterator[bytes]:
    """Yields the bytes from `start` to `end`. Raises if the file is missing or ends sooner."""
    where = f"{files.shown}/{name}"
    for at in range(start, end, CHUNK):
        size = min(CHUNK, end - at)
        try:
            chunk = files.read(name, at, size)
        except FileNotFoundError:
            raise formats.damaged(where, "it is missing") from None
        if len(chunk) < size:
            raise formats.damaged(where, "it is cut short")
        yield chunk


def read_whole(files: Files, part: Part) -> Iterator[bytes]:
    """Yields a part's file, with its first line. Raises after the last chunk if it is damaged."""
    chunks = read_range(files, part.file, 0, HEADER_SIZE + part.size)
    return formats.verified(chunks, f"{files.shown}/{part.file}", part.checksum)


def copy_checkpoint(manifest: Manifest, source: Files, target: Files, generation: int) -> Manifest:
    """Copies a checkpoint's parts, and returns the manifest that lists them by their new names."""
    names: dict[str, str] = {}
    for part in manifest.parts:
        if part.file not in names:  # after a rescale, several tasks have a share of one segment
            names[part.file] = formats.part_name(generation, manifest.checkpoint, len(names))
            with target.writing(names[part.file]) as write:
                for chunk in read_whole(source, part):
                    write(chunk)
    steps = {
        name: replace(step, parts=[replace(part, file=names[part.file]) for part in step.parts])
        for name, step in manifest.steps.items()
    }
    return replace(manifest, steps=steps, wanted=None)
