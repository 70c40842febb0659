cimport cython
from libc.stdint cimport int64_t

from ..core cimport keyhash, raw

cdef Py_ssize_t FEW

cpdef object several(object more)
@cython.locals(integers=IntegerSet)
cpdef object with_more(object values, object more)

@cython.final
cdef class IntegerSet:
    cdef bytearray _table
    cdef set _plain
    cdef Py_ssize_t _slots, _count
    cdef bint _has_zero

    @cython.locals(at=Py_ssize_t)
    cdef int _load(self, bytearray packed) except -1
    cpdef add(self, object value)
    cpdef update(self, object values)
    cdef int _add_integer(self, int64_t number) except -1
    @cython.locals(old=bytearray, slots=Py_ssize_t, slot=Py_ssize_t, number=int64_t)
    cdef int _reserve(self, Py_ssize_t count) except -1
    @cython.locals(found=bytearray, used=Py_ssize_t, slot=Py_ssize_t, number=int64_t)
    cdef bytes _packed(self)

@cython.locals(slot=Py_ssize_t, found=int64_t)
cdef inline bint _insert(bytearray table, Py_ssize_t slots, int64_t number) noexcept
