cimport cython

from rainband.topology.core cimport keyhash, raw, tuples
from rainband.topology.core.binary cimport transposing
from rainband.topology.core.binary.buffer cimport Reader

@cython.final
cdef class RowOrder:
    cdef list _by, _signs, _ties
    cdef bint _is_key
    cdef Reader _reader

    @cython.locals(low=Py_ssize_t, high=Py_ssize_t, middle=Py_ssize_t)
    cdef Py_ssize_t place_in(self, list rows, object row) except -1
    cdef bint precedes(self, object row, object other) except -1
    @cython.locals(place=Py_ssize_t, index=Py_ssize_t, order=int)
    cdef bint _precedes(self, object row, object score, object other) except -1
    cdef object _hash(self, object row)
    cdef inline object _value(self, object row, Py_ssize_t index)

cdef int _compared(object one, object other) except -2
cdef tuple _tie_key(object value)
