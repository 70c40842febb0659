cimport cython
from libc.stdint cimport int64_t

cdef int64_t COST, EACH

@cython.final
cdef class Account:
    cdef int _least
    cdef int64_t _budget, _processed, _bytes
    cdef double _recent_bytes, _recent_seconds
    cdef readonly int64_t window

    @cython.locals(cost=int64_t)
    cpdef bytes earn(self, int64_t size, int64_t tuples, double seconds, int rivals)
