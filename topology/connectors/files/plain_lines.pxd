cimport cython
from libc.stdint cimport int64_t, uint64_t

from rainband.topology.connectors.common.values cimport cells
from rainband.topology.core cimport raw

cdef int ROWS, MISSING, NULL_CELL, TIME, INT, FLOAT, TEXT, OTHER, LINE_END, UNWANTED
cdef int QUOTE, COMMA, MINUS, POINT, ZERO, NINE, BACKSLASH
cdef Py_ssize_t COMPARED, MASK, SIZE, COLUMN, USUAL
cdef object _decode

@cython.final
cdef class Lead:
    cdef bytes text
    cdef Py_ssize_t place
    cdef list followers

@cython.final
cdef class PlainLines:
    cdef dict _columns, _followers
    cdef list _leads
    cdef bint _all_keys, _is_ascii
    cdef Lead _start
    cdef bytes _codes
    cdef bytearray _table, kinds, values
    cdef Py_ssize_t _width, count

    @cython.locals(
        table=bytearray, codes=bytes, kinds=bytearray, values=bytearray, row=Py_ssize_t,
        lead=Py_ssize_t, found=Py_ssize_t, has_others=bint, width=Py_ssize_t, after=Py_ssize_t,
        column=Py_ssize_t, cell=Py_ssize_t, first=int, end=Py_ssize_t, is_plain=bint
    )
    cdef Py_ssize_t scan(self, bytes data, Py_ssize_t at) except -2
    @cython.locals(end=Py_ssize_t)
    cdef Py_ssize_t _other(
        self, bytes data, Py_ssize_t at, Py_ssize_t cell, bint is_wanted
    ) except -2
    @cython.locals(lead=Lead, last=Lead)
    cdef Py_ssize_t _lead_after(self, Py_ssize_t place, bytes data, Py_ssize_t at) except -2
    cdef Lead _add_lead(self, bytes text, Py_ssize_t column, list followers)

@cython.locals(different=int64_t, found=int64_t, word=Py_ssize_t)
cdef inline bint _is_at(bytes data, Py_ssize_t at, bytearray table, Py_ssize_t place) noexcept
cdef inline Py_ssize_t _text(
    bytearray kinds, bytearray values, Py_ssize_t cell, Py_ssize_t start, Py_ssize_t end
) noexcept
@cython.locals(
    is_negative=bint, start=Py_ssize_t, point=Py_ssize_t, whole=uint64_t, number=int64_t, letter=int,
    count=int, digits=Py_ssize_t, scale=double, _=Py_ssize_t
)
cdef inline Py_ssize_t _number(
    bytes data, Py_ssize_t at, int code, bytearray kinds, bytearray values, Py_ssize_t cell
) noexcept
@cython.locals(depth=Py_ssize_t, letter=int)
cdef Py_ssize_t _value_end(bytes data, Py_ssize_t at) noexcept
