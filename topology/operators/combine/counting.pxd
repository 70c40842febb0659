cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core cimport raw
from rainband.topology.core.tuples cimport Tuple
from rainband.topology.components.outlets cimport StageInput

cdef Py_ssize_t SLOTS, PROBES

@cython.final
@cython.no_gc
cdef class Tally:
    cdef readonly int64_t count

@cython.final
cdef class Tallies:
    cdef bytearray _table
    cdef list _seated
    cdef dict _others

    @cython.locals(slot=Py_ssize_t)
    cpdef Py_ssize_t add_all(self, list keys) except -1
    @cython.locals(tally=Tally)
    cdef int _add(self, object key) except -1

cdef class Counting(StageInput):
    cdef StageInput _single
    cdef Tallies _tallies
    cdef Py_ssize_t _limit
    cdef object _flush

    cpdef take(self, Tuple tup)
    @cython.locals(size=Py_ssize_t)
    cdef bint take_values(self, list values) except -1
