"""Keeps the blocks of one side of a join as they came, with an index of their keys' hashes.

The index has the latest row of each slot, and each row has the one before it. Blocks leave in the
order that they came, so a chain simply ends at the first row that has left.
"""

from rainband.topology.core import keyhash, raw
from rainband.topology.core.binary import packed
from rainband.topology.core.binary.packed import Packed

ROW_BITS = 24  # a row's place is its piece's number, and then its index in so many bits
FIRST_SLOTS = 1024
ROW_BYTES, PIECE_BYTES = 40, 2000  # besides the values


class Piece:
    """Some rows with their times. `keys` are the columns of their key."""

    def __init__(self, columns: list[Packed], keys: list[Packed], micros: bytes) -> None:
        self.columns, self.keys, self.micros, self.size = columns, keys, micros, len(micros) >> 3
        self.hashes = keyhash.key_hashes(keys)
        self.earlier = bytearray(len(micros))
        self.latest = raw.get_i64(micros, 8 * packed.extreme(micros, 0, self.size, True))
        self.weight = PIECE_BYTES + ROW_BYTES * self.size
        for column in columns:
            self.weight += column.weight()

    def time(self, row: int) -> int:
        return raw.get_i64(self.micros, 8 * row)

    def has_null_key(self, row: int) -> bool:
        for column in self.keys:
            if column.is_null(row) or (column.kind == packed.OBJECTS and column.value(row) is None):
                return True
        return False

    def has_same_key(self, row: int, other: "Piece", other_row: int) -> bool:
        for place in range(len(self.keys)):
            column = self.keys[place]
            if not column.is_same_key(row, other.keys[place], other_row):
                return False
        return True


class HeldRows:
    """`misses` counts the rows that `find` has looked at in vain."""

    def __init__(self) -> None:
        self.pieces: list[Piece] = []
        self._first = 1  # the number of the oldest piece, so that no row has the place 0
        self._slots, self._latest = FIRST_SLOTS, bytearray(8 * FIRST_SLOTS)
        self._size = self.weight = self.misses = 0

    def add(self, piece: Piece) -> None:
        self.pieces.append(piece)
        self._size += piece.size
        self.weight += piece.weight
        start = len(self.pieces) - 1
        if self._size > self._slots:
            while 2 * self._size > self._slots:
                self._slots *= 2
            self._latest, start = bytearray(8 * self._slots), 0
        for index in range(start, len(self.pieces)):
            self._link(self.pieces[index], self._first + index)

    def _link(self, piece: Piece, number: int) -> None:
        for row in range(piece.size):
            slot = 8 * (raw.get_i64(piece.hashes, 8 * row) & (self._slots - 1))
            raw.put_i64(piece.earlier, 8 * row, raw.peek_i64(self._latest, slot))
            raw.put_i64(self._latest, slot, number << ROW_BITS | row)

    def pop(self) -> Piece:
        """Removes the oldest piece."""
        piece = self.pieces.pop(0)
        self._first += 1
        self._size -= piece.size
        self.weight -= piece.weight
        return piece

    def find(self, own: Piece, own_row: int, least: int, greatest: int) -> list[int] | None:
        """Returns the places of the rows with another's key and a time in a range, latest first."""
        hashed, found = raw.get_i64(own.hashes, 8 * own_row), None
        place = raw.peek_i64(self._latest, 8 * (hashed & (self._slots - 1)))
        while place >> ROW_BITS >= self._first:
            piece, row = self.piece_at(place), self.row_at(place)
            is_near = raw.get_i64(piece.hashes, 8 * row) == hashed
            is_near = is_near and least <= piece.time(row) <= greatest
            if is_near and piece.has_same_key(row, own, own_row):
                found = found or []
                found.append(place)
            else:
                self.misses += 1
            place = raw.peek_i64(piece.earlier, 8 * row)
        return found

    def piece_at(self, place: int) -> Piece:
        return self.pieces[(place >> ROW_BITS) - self._first]

    def row_at(self, place: int) -> int:
        return place & ((1 << ROW_BITS) - 1)
