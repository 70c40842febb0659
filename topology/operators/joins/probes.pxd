cimport cython
from libc.stdint cimport int64_t

from rainband.topology.components.containers.schedule cimport Schedule
from rainband.topology.core cimport raw, tuples
from rainband.topology.core.tuples cimport Tuple

from ..keys cimport KeyReader
from .pairs cimport Pairs

cdef int64_t NO_TIME
cdef Py_ssize_t TIMES, PARTS, JOINED

cdef class Probe:
    cdef object _state, _bolt, _emit, _left
    cdef KeyReader _key
    cdef list _missing

    cdef bint _is_left(self, Tuple tup) except -1

cdef class LookupProbe(Probe):
    cdef public bint is_loaded
    cdef Pairs _pairs

    @cython.locals(columns=list, pairs=Pairs, row=Py_ssize_t, kept=list)
    cpdef Py_ssize_t take(self, object block, Py_ssize_t start) except -1
    @cython.locals(kept=list, part=list, values=list)
    cpdef process(self, Tuple tup)

cdef class AsOfProbe(Probe):
    cdef Schedule _held
    cdef int64_t _tolerates
    cdef public int64_t ready, floor, unmatched

    @cython.locals(micros=int64_t, is_late=bint, kept=list, held=dict)
    cpdef process(self, Tuple tup)
    @cython.locals(due=list, item=tuple, kept=list, held=dict)
    cpdef release(self)
    cpdef forget(self, object key)
    @cython.locals(micros=int64_t, joined=int64_t, place=Py_ssize_t, part=list, values=list)
    cdef _join(self, Tuple tup, list kept)

@cython.locals(low=Py_ssize_t, high=Py_ssize_t, middle=Py_ssize_t, time=int64_t)
cdef Py_ssize_t _count_until(object ordered, int64_t micros) except -1
