cimport cython
from libc.stdint cimport int64_t

@cython.final
cdef class Schedule:
    cdef list _fresh, _runs
    cdef int64_t _count, _size, _limit
    cdef object _overflow

    cpdef object add(self, object time, object key)
    @cython.locals(older=list)
    cpdef list due(self, object before)
    @cython.locals(parts=list, run=list)
    cdef list _take(self, object before)
    cdef _sort_fresh(self)
