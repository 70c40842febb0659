"""Keeps the sink's marks in a key-value bucket, where they outlast the duplicate window."""

import time
from typing import Any

import xxhash

from ..common.outages import Unreachable
from .connection import Session

BUCKET = "rainband_marks"

Progress = tuple[int, int]  # a checkpoint, and how many of its records are written


class NatsMarks:
    """A mark is "<checkpoint> <records written> <time>", under the key "<step's hash>.<writer>"."""

    def __init__(self, owner: str, replicas: int) -> None:
        self._owner, self._replicas = xxhash.xxh3_64_hexdigest(owner.encode()), replicas
        self._opened: tuple[Session, Any] | None = None

    async def read(self, session: Session, writer: str) -> tuple[Progress, int]:
        """Returns a writer's progress, and the revision that `write` needs."""
        entry = await self._entry(session, f"$KV.{BUCKET}.{self._owner}.{writer}")
        if entry is None or not entry.data:
            return (0, 0), entry.seq if entry else 0
        checkpoint, count, _ = map(int, entry.data.split())
        return (checkpoint, count), entry.seq

    async def write(self, session: Session, writer: str, done: Progress, revision: int) -> int:
        from nats.js.errors import KeyWrongLastSequenceError

        mark = b"%d %d %d" % (*done, time.time())
        bucket = await self.bucket(session)
        try:
            return int(await bucket.update(f"{self._owner}.{writer}", mark, last=revision))
        except KeyWrongLastSequenceError:
            raise Unreachable("a task that was replaced is still writing") from None

    async def forget(self, session: Session, before: int, needed: set[str]) -> None:
        await self.bucket(session)
        pattern = f"$KV.{BUCKET}.{self._owner}.*"
        info = await session.js.stream_info(f"KV_{BUCKET}", subjects_filter=pattern)
        for subject in info.state.subjects or ():
            if subject.rpartition(".")[2] not in needed:
                entry = await self._entry(session, subject)
                if entry and entry.data and int(entry.data.split()[2]) < before:
                    await session.js.purge_stream(f"KV_{BUCKET}", subject=subject)

    async def bucket(self, session: Session) -> Any:
        from nats.js.errors import BucketNotFoundError

        if self._opened is None or self._opened[0] is not session:
            try:
                bucket = await session.js.key_value(BUCKET)
            except BucketNotFoundError:
                bucket = await session.js.create_key_value(bucket=BUCKET, replicas=self._replicas)
            self._opened = session, bucket
        return self._opened[1]

    async def _entry(self, session: Session, subject: str) -> Any:
        """Asks the leader. The bucket's own `get` may ask a replica that is behind."""
        from nats.js.errors import NotFoundError

        await self.bucket(session)
        try:
            return await session.js.get_last_msg(f"KV_{BUCKET}", subject)
        except NotFoundError:
            return None
