cimport cython
from libc.stdint cimport int64_t

from rainband.topology.components.containers.schedule cimport Schedule
from rainband.topology.core cimport tuples
from rainband.topology.core.tuples cimport Tuple

from ..keys cimport KeyReader
from ..removal.bags cimport Bags

cdef int64_t NO_TIME
cdef Py_ssize_t ACCS, FRAME, COUNT

@cython.final
cdef class Firsts:
    cdef object _state, _emit, _time_of
    cdef KeyReader _key
    cdef Schedule _expiry
    cdef int64_t _within
    cdef bint _timed

    @cython.locals(now=int64_t, since=int64_t, is_known=bint, first=object)
    cpdef process(self, Tuple tup)
    @cython.locals(item=tuple, due=list)
    cpdef forget(self, object now)

@cython.final
cdef class Frames:
    cdef object _state, _bolt, _emit, _fold, _begin
    cdef KeyReader _key
    cdef Bags _bags
    cdef Schedule _held
    cdef readonly Schedule expiry
    cdef int64_t _rows, _within
    cdef Py_ssize_t _width
    cdef bint _timed
    cdef public int64_t watermark
    cdef public bint has_peers

    @cython.locals(kept=list, held=dict)
    cpdef process(self, Tuple tup)
    @cython.locals(due=list, item=tuple, kept=list, start=Py_ssize_t, end=Py_ssize_t, index=Py_ssize_t)
    cpdef release(self)
    @cython.locals(held=dict)
    cdef _take(self, tuple item, list kept)
    @cython.locals(held=dict, tup=Tuple, values=list)
    cdef _send(self, tuple item, list kept)
    @cython.locals(count=int64_t, size=int64_t, values=list, index=Py_ssize_t)
    cdef _add(self, object key, list kept, Tuple tup)
    cdef list _results(self, list kept)
