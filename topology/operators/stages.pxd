from ..components.outlets cimport Outlet, StageInput
from ..core.tuples cimport Tuple

cdef class Forward(StageInput):
    cdef object _name, _function
    cdef bint _bare
    cdef Outlet _outlet

    cpdef take(self, Tuple tup)
    cdef int _apply(self, Tuple tup) except -1

cdef class Filter(Forward):
    cdef int _apply(self, Tuple tup) except -1

cdef class Map(Forward):
    cdef int _apply(self, Tuple tup) except -1

cdef class FlatMap(Forward):
    cdef int _apply(self, Tuple tup) except -1
