cimport cython

from ..core cimport raw
from ..core.binary.packed cimport Packed
from ..core.tuples cimport Tuple

@cython.final
cdef class KeyReader:
    cdef list _indexes
    cdef Py_ssize_t _only

    @cython.locals(place=Py_ssize_t)
    cdef object read(self, Tuple tup)
    @cython.locals(place=Py_ssize_t, column=Packed)
    cdef object read_at(self, list columns, Py_ssize_t row)
    cpdef bint is_null(self, object key) except -1

cdef inline object _findable(object value)
