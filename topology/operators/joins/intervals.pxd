cimport cython
from libc.stdint cimport int64_t

from rainband.topology.components.containers.schedule cimport Schedule
from rainband.topology.core cimport raw, tuples
from rainband.topology.core.binary.rows cimport RowWriter
from rainband.topology.core.tuples cimport Tuple

from ..keys cimport KeyReader

cdef int64_t NO_TIME, END_OF_TIME
cdef Py_ssize_t DUE, RECENT
cdef int IN_UTC

@cython.final
cdef class Intervals:
    cdef object _bolt, _state, _emit, _sides
    cdef KeyReader _left_key, _right_key
    cdef list _from_right
    cdef RowWriter _writer
    cdef bint _timed, _keeps_left, _keeps_right
    cdef int64_t _low, _high
    cdef readonly Schedule expiry
    cdef public int64_t watermark

    @cython.locals(
        is_left=bint, micros=int64_t, low=int64_t, high=int64_t,
        time=int64_t, kept=list, other=list, place=Py_ssize_t
    )
    cpdef process(self, Tuple tup)
    cdef bint is_late(self, Tuple tup) noexcept
    @cython.locals(kept=list)
    cdef int keep(self, bint is_left, object key, int64_t micros, object values) except -1
    @cython.locals(kept=list, due=int64_t)
    cdef list _kept_until(self, object key, int64_t expires)
    @cython.locals(due=list, item=tuple, kept=list)
    cpdef expire_due(self)
    @cython.locals(due=int64_t, high=int64_t, first=int64_t, side=Py_ssize_t, over=Py_ssize_t)
    cpdef expire(self, object key, list kept, int64_t reached)
    cdef _wake(self, object key, list kept, int64_t due)
    @cython.locals(values=list, index=Py_ssize_t)
    cdef _emit_pair(self, object left, object right, int64_t micros)
    cdef _emit_alone(self, bint is_left, object row, int64_t micros)
    cdef _send(self, list values, int64_t micros)

@cython.locals(high=Py_ssize_t, middle=Py_ssize_t, time=int64_t)
cdef Py_ssize_t count_before(object rows, int64_t micros, Py_ssize_t low) except -1
@cython.locals(size=Py_ssize_t, recent=Py_ssize_t, start=Py_ssize_t)
cdef _insert(object rows, list row, int64_t micros)
