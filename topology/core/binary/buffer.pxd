cimport cython
from libc.stdint cimport int64_t

from .. cimport raw

cdef Py_ssize_t FIRST_CAPACITY, KEPT_CAPACITY, LARGE, SLACK

cdef class Buffer:
    cdef bytearray data
    cdef Py_ssize_t capacity
    cdef readonly Py_ssize_t size

    @cython.final
    @cython.locals(at=Py_ssize_t)
    cdef Py_ssize_t claim(self, Py_ssize_t count) except -1
    @cython.final
    cdef int clear(self) except -1
    cpdef bytes contents(self)
    cdef object drain(self)
    cdef int _resize(self, Py_ssize_t capacity) except -1

@cython.final
cdef class Reader:
    cdef bytes data
    cdef Py_ssize_t at, end, part_at
    cdef list parts
    cdef bint copies
    cdef object time
    cdef int64_t micros
    cdef int time_kind

    cdef int load(self, bytes data) except -1
    cdef object next_part(self)
    @cython.locals(at=Py_ssize_t)
    cdef Py_ssize_t skip(self, Py_ssize_t count) except -1
    @cython.locals(size=Py_ssize_t)
    cdef bytes blob(self)
    @cython.locals(size=Py_ssize_t, at=Py_ssize_t)
    cdef object view(self)
