cimport cython
from libc.stdint cimport int64_t

@cython.final
cdef class Budget:
    cdef object _ask, _trim
    cdef int64_t _soft, _margin
    cdef public int64_t weight, bulk, calls
    cdef readonly int64_t bulky, soft, hard
    cdef public bint has_limit, is_trimming

    cpdef int add(self, int64_t weight) except -1
    cpdef int make_room(self) except -1
