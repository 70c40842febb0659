cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core.tuples cimport Tuple

@cython.final
cdef class Schedule:
    cdef list _fresh, _runs
    cdef int64_t _count

    cpdef object add(self, object time, object key, object kept=*)
    @cython.locals(held=dict)
    cpdef hold(self, object key, list kept, Tuple tup)
    @cython.locals(parts=list, run=list)
    cpdef list due(self, object before)
