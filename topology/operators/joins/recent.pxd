cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core cimport raw, tuples
from rainband.topology.core.binary cimport packed
from rainband.topology.core.binary.transposing cimport RowMaker
from rainband.topology.core.tuples cimport Tuple

from ..keys cimport KeyReader
from . cimport intervals
from .held cimport HeldRows, Piece
from .intervals cimport Intervals
from .pairs cimport Pairs

cdef int64_t NO_TIME, MISSES

@cython.final
cdef class RecentSide:
    cdef object _state
    cdef Intervals _paths
    cdef bint _is_left, is_given_up
    cdef KeyReader _key
    cdef Pairs _pairs
    cdef RowMaker _maker
    cdef int64_t _low, _high, _misses_allowed
    cdef HeldRows held
    cdef RecentSide other

    @cython.locals(piece=Piece, row=Py_ssize_t, has_state=bint, is_alone=bint, stop=Py_ssize_t)
    cpdef Py_ssize_t take(self, object block, Py_ssize_t start) except -1
    @cython.locals(allowed=int64_t)
    cdef bint _must_stop(self, Py_ssize_t row) except -1
    @cython.locals(piece=Piece)
    cdef match(self, Tuple tup)
    @cython.locals(
        held=HeldRows, pairs=Pairs, micros=int64_t, found=list, place=int64_t, other=Piece,
        other_row=Py_ssize_t
    )
    cdef int _match_held(self, Piece piece, Py_ssize_t row) except -1
    @cython.locals(kept=list, pairs=Pairs, micros=int64_t, place=Py_ssize_t, time=int64_t)
    cdef _match_state(self, Piece piece, Py_ssize_t row)
    @cython.locals(side=RecentSide)
    cdef _tidy(self)
    @cython.locals(piece=Piece)
    cdef expire(self)
    @cython.locals(piece=Piece, row=Py_ssize_t, micros=int64_t)
    cdef spill(self, int64_t weight)

@cython.final
cdef class RecentRows:
    cdef Intervals _paths
    cdef readonly RecentSide left, right

    @cython.locals(side=RecentSide)
    cpdef process(self, Tuple tup)
