"""Writes tuples to a Redis stream, exactly once."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from rainband.topology.core import checks
from rainband.topology.core.times import Duration, seconds
from rainband.topology.core.tuples import Tuple

from ..common.outages import Outage
from ..common.write_ahead import MAX_HELD, MarkedSink
from .client import Client, checked_stream, checked_url
from .entries import encode

MAX_FIELDS = 3_000  # Lua allows a call fewer than 8,000 arguments
MAX_ENTRY = 256 * 2**20
_CHUNK_ENTRIES, _CHUNK_BYTES = 1_000, 2**20  # small, since a script blocks all other clients

# A mark is "<checkpoint> <entries of it written> <time>". Redis does not roll back a script that
# fails. So this one first rewrites the mark, to check that it may, and after adding entries it
# records how far it got.
_APPEND = """
local stream, marks = KEYS[1], KEYS[2]
local writer, checkpoint, index, now, maxlen = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5]
local marked, done = string.match(redis.call('HGET', marks, writer) or '0 0', '^(%d+) (%d+)')
if tonumber(marked) > tonumber(checkpoint) then return 0 end
done = marked == checkpoint and tonumber(done) or 0
local function mark() redis.call('HSET', marks, writer, checkpoint .. ' ' .. done .. ' ' .. now) end
mark()
local at, reply = 6, nil
while at <= #ARGV do
  local last = at + tonumber(ARGV[at])
  if index >= done then
    if maxlen == '' then
      reply = redis.pcall('XADD', stream, '*', unpack(ARGV, at + 1, last))
    else
      reply = redis.pcall('XADD', stream, 'MAXLEN', maxlen, '*', unpack(ARGV, at + 1, last))
    end
    if type(reply) == 'table' then break end
    done = index + 1
  end
  at, index = last + 1, index + 1
end
mark()
return reply
"""


class RedisStreamSink(MarkedSink):
    """Adds each tuple to a Redis stream, as an entry with the tuple's fields.

    Under checkpoints each tuple is added exactly once, when its checkpoint has committed, provided
    that Redis keeps what it has acknowledged. Under tuple trees each is added at least once.

    Args:
        url: the server, such as `redis://user:password@host:6379/0`; also `rediss://` or `unix://`.
        stream: the stream's key.
        maxlen: if given, the stream is trimmed to this many entries.
        max_held: how many bytes a task may hold while it waits for checkpoints to commit.
        connect_timeout: how long to wait for a server that has not yet answered in this run.
    """

    def __init__(
        self,
        url: str,
        stream: str,
        *,
        maxlen: int | None = None,
        max_held: int = MAX_HELD,
        connect_timeout: Duration = 10,
    ) -> None:
        super().__init__(max_held)
        self._url = checked_url(url, "RedisStreamSink")
        self._stream = checked_stream(stream)
        self._maxlen = None if maxlen is None else checks.count("maxlen", maxlen, least=1)
        self._marks = f"{self._stream}:rainband-marks"
        self._connect_timeout = seconds("connect_timeout", connect_timeout, zero=True)

    def open(self) -> None:
        super().open()
        self._client = Client(self._url)
        self._outage = Outage(self, self._client.name, self._connect_timeout)
        if not self.task.reopened:
            (reply,) = self._outage.persist(
                lambda: self._client.atomically([("XLEN", self._stream)])
            )
            if isinstance(reply, Exception):
                raise self._client.explain(reply, self._stream)

    def close(self) -> None:
        self._client.close()

    def _record(self, tup: Tuple) -> tuple[Any, int]:
        entry = encode(tup)
        size = sum(map(len, entry))
        if not entry:
            raise ValueError("Every field is None, and an entry needs one. Filter such tuples out.")
        if len(entry) > 2 * MAX_FIELDS or size > MAX_ENTRY:
            raise ValueError(
                f"An entry has at most {MAX_FIELDS:,} fields and {MAX_ENTRY >> 20} MiB. Split it."
            )
        return entry, size + 32 * len(entry)

    def _write_once(self, writer: str, checkpoint: int, records: list[Any]) -> None:
        script = "EVAL", _APPEND, 2, self._stream, self._marks
        for index, entries in _chunks(records):
            mark = f"{writer} {self._owner}", checkpoint, index, int(time.time())
            self._call(*script, *mark, self._maxlen or "", *entries)

    def _forget(self, before: int, needed: set[str]) -> None:
        cursor = None
        while cursor != b"0":
            cursor, flat = self._call("HSCAN", self._marks, cursor or 0, "COUNT", 1_000)
            old = []
            for name, mark in zip(flat[::2], flat[1::2], strict=True):
                writer, _, owner = name.decode().partition(" ")
                if owner == self._owner and writer not in needed and int(mark.split()[2]) < before:
                    old.append(name)
            if old:
                self._call("HDEL", self._marks, *old)

    def _call(self, *command: Any) -> Any:
        return self._outage.persist(partial(self._client.call, *command))


def _chunks(records: list[list[bytes]]) -> Iterator[tuple[int, list[Any]]]:
    """Yields each chunk's first index, and its entries flattened, each preceded by its length."""
    first, size = 0, 0
    chunk: list[Any] = []
    for count, entry in enumerate(records, 1):
        chunk += [len(entry), *entry]
        size += sum(map(len, entry))
        if count - first == _CHUNK_ENTRIES or size >= _CHUNK_BYTES or count == len(records):
            yield first, chunk
            first, size, chunk = count, 0, []
