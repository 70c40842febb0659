cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core cimport tuples
from rainband.topology.core.binary.rows cimport PackedRow

cdef int SAMPLES

cpdef int64_t weigh(object value) except -1
cpdef bint is_frozen(object value) except -1
@cython.locals(pairs=int64_t, row=PackedRow)
cdef int64_t _weigh(object value, int samples) except -1
@cython.locals(size=int64_t, total=int64_t, index=int64_t)
cdef int64_t _spread(object items, int samples) except -1
@cython.locals(some=list)
cdef int64_t _first(object items, int samples) except -1
