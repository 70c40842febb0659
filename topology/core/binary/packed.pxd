cimport cython
from libc.stdint cimport int64_t, uint64_t

from .. cimport raw

cdef int NULLS, NAIVE, IN_UTC, INT, FLOAT, TEXT, OBJECTS
cdef Py_ssize_t LONG_BYTES

@cython.final
cdef class Packed:
    cdef readonly int kind
    cdef readonly Py_ssize_t size
    cdef readonly bytes fixed, text, valid
    cdef list objects
    cdef int _ascii
    cdef object _time
    cdef int64_t _micros

    cdef bint is_ascii(self) except -1
    @cython.locals(
        count=Py_ssize_t, size=Py_ssize_t, at=Py_ssize_t, offsets=bytearray, text=bytearray,
        used=Py_ssize_t, place=Py_ssize_t, row=Py_ssize_t
    )
    cpdef Packed taken(self, bytes picks)
    @cython.locals(bits=bytearray, place=Py_ssize_t, bit=uint64_t)
    cdef bytes _valid_of(self, bytes picks)
    cdef Py_ssize_t text_start(self, Py_ssize_t row) noexcept
    cdef Py_ssize_t text_size(self, Py_ssize_t row) noexcept
    @cython.locals(has_null=bint, size=Py_ssize_t)
    cpdef bint is_same_key(self, Py_ssize_t row, Packed other, Py_ssize_t other_row) except -1
    cdef bint is_null(self, Py_ssize_t row) noexcept
    @cython.locals(start=Py_ssize_t, size=Py_ssize_t, number=int64_t)
    cdef object value(self, Py_ssize_t row)
    cpdef list values(self)
    @cython.locals(found=list, row=Py_ssize_t)
    cdef list _values(self, Py_ssize_t start, Py_ssize_t stop)
    @cython.locals(total=int64_t)
    cpdef int64_t weight(self) except -1
    @cython.locals(offsets=bytearray, first=Py_ssize_t, row=Py_ssize_t)
    cpdef Packed cut(self, Py_ssize_t start, Py_ssize_t stop)

@cython.locals(column=Packed)
cpdef Packed listed(list values)
@cython.locals(found=bytearray, at=Py_ssize_t)
cpdef bytes picked(bytes numbers, bytes indexes)
@cython.locals(found=list, at=Py_ssize_t)
cpdef list picked_values(list values, bytes indexes)
@cython.locals(values=list, column=Packed)
cpdef list row_at(list columns, Py_ssize_t row)
@cython.locals(place=Py_ssize_t, row=Py_ssize_t, best=int64_t, number=int64_t)
cpdef Py_ssize_t extreme(bytes numbers, Py_ssize_t start, Py_ssize_t stop, bint is_greatest) noexcept
