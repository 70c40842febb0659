cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core cimport keyhash, raw
from rainband.topology.core.binary cimport packed
from rainband.topology.core.binary.packed cimport Packed

cdef int64_t ROW_BITS

@cython.final
cdef class Piece:
    cdef list columns, keys
    cdef bytes micros, hashes
    cdef bytearray earlier
    cdef Py_ssize_t size
    cdef int64_t latest, weight

    cdef int64_t time(self, Py_ssize_t row) noexcept
    @cython.locals(column=Packed)
    cdef bint has_null_key(self, Py_ssize_t row) except -1
    @cython.locals(place=Py_ssize_t, column=Packed)
    cdef bint has_same_key(self, Py_ssize_t row, Piece other, Py_ssize_t other_row) except -1

@cython.final
cdef class HeldRows:
    cdef list pieces
    cdef bytearray _latest
    cdef int64_t _first, _slots, _size, weight, misses

    @cython.locals(start=Py_ssize_t, index=Py_ssize_t)
    cdef int add(self, Piece piece) except -1
    @cython.locals(row=Py_ssize_t, slot=Py_ssize_t)
    cdef int _link(self, Piece piece, int64_t number) except -1
    @cython.locals(piece=Piece)
    cdef Piece pop(self)
    @cython.locals(
        hashed=int64_t, found=list, place=int64_t, piece=Piece, row=Py_ssize_t, is_near=bint
    )
    cdef list find(self, Piece own, Py_ssize_t own_row, int64_t least, int64_t greatest)
    cdef Piece piece_at(self, int64_t place)
    cdef Py_ssize_t row_at(self, int64_t place) noexcept
