cimport cython
from libc.stdint cimport int64_t, uint64_t

from .. cimport raw

cdef int NULLS, NAIVE, IN_UTC, INT, FLOAT, TEXT, OBJECTS
cdef Py_ssize_t LONG_TEXT, LONG_BYTES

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
    cdef inline Py_ssize_t text_start(self, Py_ssize_t row) noexcept
    cdef inline Py_ssize_t text_size(self, Py_ssize_t row) noexcept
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
