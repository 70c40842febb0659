cimport cython

from ..components.outlets cimport Outlet, StageInput
from ..core cimport raw, tuples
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

cdef class Select(Forward):
    @cython.locals(values=list, index=Py_ssize_t)
    cdef int _apply(self, Tuple tup) except -1

cdef class Assign(Forward):
    @cython.locals(values=list, index=Py_ssize_t)
    cdef int _apply(self, Tuple tup) except -1

cdef class FilterRows(Forward):
    cdef int _apply(self, Tuple tup) except -1

cdef class MapRows(Forward):
    cdef int _apply(self, Tuple tup) except -1

cdef class Changes(Forward):
    cdef int _apply(self, Tuple tup) except -1
