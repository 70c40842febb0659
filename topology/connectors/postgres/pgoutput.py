"""Reads a replication connection, and the messages of version 1 of pgoutput's protocol.

psycopg 3 has no replication client. That of psycopg2 confirms a keepalive's position by itself,
which would move the slot past the last checkpoint.
"""

import struct
import time
from collections.abc import Generator
from typing import Any, Final, NamedTuple

from ..common.outages import Unreachable
from .server import check, is_readable, lsn_text, quoted, results

UNCHANGED: Final = object()  # stands for a large value that the log leaves out
HEADER = 25  # the bytes before a message of pgoutput's

_EPOCH = 946_684_800  # PostgreSQL's, 2000-01-01
_NULL, _UNCHANGED = b"nu"
_unpack_length = struct.Struct(">I").unpack_from


class RelationMessage(NamedTuple):
    oid: int
    columns: dict[str, tuple[int, int, bool]]  # in order: type, modifier, whether it names the row


class LogStream:
    def __init__(self, connection: Any) -> None:
        self._connection, self._link = connection, connection.pgconn

    def start(self, slot: str, publication: str, lsn: int) -> Generator[None, None, None]:
        """Asks for the transactions that commit at `lsn` or later."""
        names = quoted(publication).replace("'", "''")
        options = f"proto_version '1', publication_names '{names}'"
        command = f"START_REPLICATION SLOT {quoted(slot)} LOGICAL {lsn_text(lsn)} ({options})"
        for result in results(self._connection, command):
            if result is not None:
                return
            yield

    def read(self) -> bytes | None:
        """Returns the next frame, or None if none has arrived."""
        link = self._link
        size, data = link.get_copy_data(1)
        while size == 0:
            link.consume_input()
            size, data = link.get_copy_data(1)
            if size == 0 and not is_readable(link, 0):
                return None
        if size < 0:
            link.consume_input()
            if not link.is_busy() and (result := link.get_result()):
                check(result)
            raise Unreachable("the server has ended the stream of changes")
        return bytes(data)

    def report(self, received: int, confirmed: int) -> None:
        """Lets the slot advance to `confirmed`, and asks how far the server has read."""
        now = int((time.time() - _EPOCH) * 1e6)
        status = struct.pack(">cQQQq?", b"r", received, confirmed, confirmed, now, True)
        self._link.put_copy_data(status)
        self._link.flush()


def keepalive_lsn(frame: bytes) -> int:
    """Returns how far the server has read its log."""
    return int.from_bytes(frame[1:9])


def begin(frame: bytes) -> tuple[int, float]:
    """Returns where a transaction's commit is, and its time in epoch seconds."""
    lsn, micros = struct.unpack_from(">Qq", frame, HEADER + 1)
    return lsn, (micros + _EPOCH * 10**6) / 1e6


def commit_end(frame: bytes) -> int:
    return int.from_bytes(frame[HEADER + 10 : HEADER + 18])


def relation_of(frame: bytes) -> int:
    """Returns the table of an insert, an update or a delete."""
    oid: int = _unpack_length(frame, HEADER + 1)[0]
    return oid


def truncated(frame: bytes) -> tuple[int, ...]:
    (count,) = _unpack_length(frame, HEADER + 1)
    return struct.unpack_from(f">{count}I", frame, HEADER + 6)


def relation(frame: bytes) -> RelationMessage:
    at = frame.index(0, frame.index(0, HEADER + 5) + 1) + 2  # past two names and the identity
    count, at, columns = int.from_bytes(frame[at : at + 2]), at + 2, {}
    for _ in range(count):
        end = frame.index(0, at + 1)
        type, modifier = struct.unpack_from(">Ii", frame, end + 1)
        columns[frame[at + 1 : end].decode()] = type, modifier, bool(frame[at] & 1)
        at = end + 9
    return RelationMessage(relation_of(frame), columns)


def images(frame: bytes) -> tuple[list[Any] | None, list[Any] | None]:
    """Returns the old row and the new, each as the text of its values.

    An update has an old row only if its key has changed, or if the table logs whole rows.
    """
    old = new = None
    at = HEADER + 5
    while at < len(frame):
        is_new, count = frame[at] == 78, frame[at + 1] << 8 | frame[at + 2]  # 78 is "N"
        values: list[Any] = []
        at += 3
        for _ in range(count):
            if (kind := frame[at]) in (_NULL, _UNCHANGED):
                values.append(None if kind == _NULL else UNCHANGED)
                at += 1
            else:
                start = at + 5
                at = start + _unpack_length(frame, at + 1)[0]
                values.append(frame[start:at])
        old, new = (old, values) if is_new else (values, new)
    return old, new
