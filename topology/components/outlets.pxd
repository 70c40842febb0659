cimport cython
from libc.stdint cimport int64_t

from ..core cimport raw, tuples
from ..core.tuples cimport Tuple

cdef class StageInput:
    cpdef take(self, Tuple tup)
    cdef bint take_values(self, list values) except -1

cdef class FunctionInput(StageInput):
    cdef object _function

    cpdef take(self, Tuple tup)

cdef class Outlet:
    cdef object _emit, _emit_delete

    cdef int forward(self, Tuple tup) except -1
    cdef int send(self, object values, Tuple parent) except -1
    cdef int delete(self, object values, Tuple parent) except -1
    cdef int send_bare(self, object values, Tuple parent) except -1

cdef class FusedOutlet(Outlet):
    cdef object _type, _key
    cdef tuple _fields
    cdef StageInput _next
    cdef Tuple _spare
    cdef readonly int64_t passed
    cdef list taps

    cdef int forward(self, Tuple tup) except -1
    @cython.locals(tup=Tuple)
    cdef int send(self, object values, Tuple parent) except -1
    cdef int delete(self, object values, Tuple parent) except -1
    cdef int send_bare(self, object values, Tuple parent) except -1
