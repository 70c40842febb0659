cimport cython
from libc.stdint cimport int64_t

from .. cimport raw
from . cimport packed
from .packed cimport Packed, listed

cdef Py_ssize_t LONG_TEXT

@cython.final
cdef class Packer:
    cdef bytearray _fixed, _text
    cdef Py_ssize_t _rows, _letters, _used, size
    cdef int _kind
    cdef list _nulls, _objects

    cdef int clear(self) except -1
    cdef bint pack(self, object value) except -1
    cpdef int add(self, object value) except -1
    cdef int keep(self, object value) except -1
    cdef int keep_text(self, bytes data, Py_ssize_t start, Py_ssize_t size) except -1
    cdef int keep_from(self, Packed column, Py_ssize_t row) except -1
    cdef int add_integer(self, int64_t number) except -1
    cdef bytes take_integers(self)
    cdef int add_number(self, int kind, int64_t number) except -1
    @cython.locals(fixed=bytearray, at=Py_ssize_t, place=Py_ssize_t)
    cdef add_numbers(self, int kind, bytearray numbers, Py_ssize_t start, Py_ssize_t count)
    cdef int add_float(self, double number) except -1
    @cython.locals(at=Py_ssize_t)
    cdef int add_text(self, bytes data, Py_ssize_t start, Py_ssize_t size) except -1
    cdef int add_object(self, object value) except -1
    cpdef Packed take(self)
    @cython.locals(at=Py_ssize_t, data=bytes)
    cdef bint _pack_text(self, str text) except -1
    cdef int _add_null(self) except -1
    cdef inline bint _takes(self, int kind) except -1
    @cython.locals(at=Py_ssize_t)
    cdef inline Py_ssize_t _claim(self, Py_ssize_t size) except -1
    @cython.locals(bits=bytearray, row=Py_ssize_t)
    cdef Packed _column(self)
