"""Keeps an interval join's blocks as columns until the next checkpoint, and not in the state.

When a backlog is read, most rows come and go between two checkpoints. They then need no Python
object, and no entry of their own in the state or in the schedule.
"""

from typing import Any

from rainband.topology.components.batch import Block
from rainband.topology.core import raw, times, tuples
from rainband.topology.core.binary import packed
from rainband.topology.core.binary.transposing import ColumnMaker, RowMaker
from rainband.topology.core.errors import EmitError
from rainband.topology.core.tuples import Tuple

from ..keys import KeyReader
from . import intervals
from .held import HeldRows, Piece
from .intervals import Intervals
from .pairs import Pairs

MAX_BYTES = 32 << 20  # for each side, since a checkpoint waits for the rows to be moved
# A key's rows are not in order of time here. If this many are passed over for each row that comes,
# and for each pair, the state's binary search is quicker. The first misses are free.
MISSES, FIRST_MISSES = 32, 1_000_000
NO_TIME = times.NO_TIME


class RecentSide:
    """Takes one side's rows for an inner join in event time.

    A row matches those of the `other` side from `low` to `high` after its own time.
    """

    def __init__(
        self, bolt: Any, sides: Any, paths: Intervals, is_left: bool, low: int, high: int
    ) -> None:
        self._state, self._paths, self._is_left = bolt.state, paths, is_left
        self._key: KeyReader = sides.key_readers[not is_left]
        self._pairs: Pairs = sides.pairs_for(bolt, is_left)
        self._low, self._high, self._maker = low, high, RowMaker()
        self.held, self.other = HeldRows(), self
        self._misses_allowed = FIRST_MISSES
        self.is_given_up = False

    def take(self, block: Block, start: int) -> int:
        """Joins and keeps rows, as a block's handler."""
        piece = self._piece(block, start, len(block))
        if piece is None:
            return start
        row, has_state, is_alone = 0, len(self._state) > 0, not self.other.held.pieces
        while row < piece.size and (has_state or not is_alone) and not self._must_stop(row):
            if not piece.has_null_key(row):
                if has_state:
                    self._match_state(piece, row)
                self._match_held(piece, row)
            row += 1
        stop = start + (row or piece.size)
        self.held.add(piece if stop == len(block) else self._piece(block, start, stop))
        self._pairs.send(piece.columns, None)
        self._misses_allowed += MISSES * (stop - start)
        self._tidy()
        return stop

    def _piece(self, block: Block, start: int, stop: int) -> Any:
        """Returns some rows of a block, or None if they must go as tuples."""
        if self.is_given_up or block.stamps is None or block.stamps.has_late():
            return None
        micros = block.stamps.micros[8 * start : 8 * stop]
        earliest = raw.get_i64(micros, 8 * packed.extreme(micros, 0, stop - start, False))
        if earliest == NO_TIME or earliest < self._paths.watermark:
            return None
        columns = [column.cut(start, stop) for column in block.columns]
        try:
            return Piece(columns, self._key.columns_of(columns), micros)
        except EmitError:
            return None

    def _must_stop(self, row: int) -> bool:
        allowed = self._misses_allowed + MISSES * row
        return row > 0 and (self._pairs.is_full() or self.other.held.misses > allowed)

    def match(self, tup: Tuple) -> None:
        """Emits the pairs of a tuple that is on time with the other side's held rows."""
        maker = ColumnMaker(len(tup._fields))
        maker.add(tuples.row_of(tup))
        columns = maker.take()
        micros = tup._micros.to_bytes(8, "little", signed=True)
        piece = Piece(columns, self._key.columns_of(columns), micros)
        if not piece.has_null_key(0):
            self._match_held(piece, 0)
            self._pairs.send(columns, None)
            self._misses_allowed += MISSES
            self._tidy()

    def _match_held(self, piece: Piece, row: int) -> None:
        held, pairs, micros = self.other.held, self._pairs, piece.time(row)
        found = held.find(piece, row, micros + self._low, micros + self._high)
        if found is not None:
            self._misses_allowed += MISSES * len(found)
            for place in reversed(found):
                other, other_row = held.piece_at(place), held.row_at(place)
                pairs.others.add_from(other.columns, other_row)
                pairs.add_last(row)
                pairs.time_last(max(micros, other.time(other_row)))

    def _match_state(self, piece: Piece, row: int) -> None:
        kept = self._state.get(self._key.read_at(piece.columns, row))
        if kept is None:
            return
        others, pairs, micros = kept[self._is_left], self._pairs, piece.time(row)
        for place in range(intervals.count_before(others, micros + self._low, 0), len(others)):
            other = others[place]
            time = other[0]
            if time > micros + self._high:
                break
            pairs.others.add(other[1])
            pairs.add_last(row)
            pairs.time_last(max(micros, time))

    def _tidy(self) -> None:
        if self.other.held.misses > self._misses_allowed:
            for side in self, self.other:
                side.is_given_up = True
                side.spill(0)
        self.spill(MAX_BYTES)

    def expire(self) -> None:
        """Drops the oldest pieces, while the watermark has passed all of their rows."""
        while self.held.pieces:
            piece = self.held.pieces[0]
            if piece.latest + self._high >= self._paths.watermark:
                break
            self.held.pop()

    def spill(self, weight: int) -> None:
        """Moves the oldest rows into the state, until only that weight is left."""
        while self.held.weight > weight:
            piece = self.held.pop()
            for row in range(piece.size):
                micros = piece.time(row)
                if micros + self._high >= self._paths.watermark and not piece.has_null_key(row):
                    key = self._key.read_at(piece.columns, row)
                    self._paths.keep(
                        self._is_left, key, micros, self._maker.row(piece.columns, row)
                    )


class RecentRows:
    """Both sides. The bolt must `expire` for each watermark, and `spill` before a checkpoint."""

    def __init__(self, bolt: Any, sides: Any, paths: Intervals, low: int, high: int) -> None:
        self._paths = paths
        self.left = RecentSide(bolt, sides, paths, True, low, high)
        self.right = RecentSide(bolt, sides, paths, False, -high, -low)
        self.left.other, self.right.other = self.right, self.left

    def process(self, tup: Tuple) -> None:
        self._paths.process(tup)
        if self.left.held.pieces or self.right.held.pieces:
            side = self.left if tup._input == "left" else self.right
            if side.other.held.pieces and not self._paths.is_late(tup):
                side.match(tup)

    def expire(self) -> None:
        self.left.expire()
        self.right.expire()

    def spill(self) -> None:
        self.left.spill(0)
        self.right.spill(0)
