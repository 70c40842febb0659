cimport cython

from rainband.topology.core cimport raw, tuples
from rainband.topology.core.tuples cimport Tuple

from ..keys cimport KeyReader

@cython.final
cdef class Leaders:
    cdef object _bolt, _state, _tie_key
    cdef dict _changed
    cdef KeyReader _key
    cdef Py_ssize_t _n
    cdef list _by, _signs, _ties
    cdef bint _closes

    @cython.locals(rows=list, row=tuple, place=Py_ssize_t)
    cpdef process(self, Tuple tup)
    @cython.locals(low=Py_ssize_t, high=Py_ssize_t, middle=Py_ssize_t)
    cpdef Py_ssize_t insert(self, list rows, tuple row) except -1
    @cython.locals(place=Py_ssize_t, index=Py_ssize_t, order=int)
    cdef bint _precedes(self, tuple row, tuple other) except -1

cdef int _compared(object one, object other) except -2
