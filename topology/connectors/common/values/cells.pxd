cimport cython
from libc.stdint cimport int64_t, uint64_t

from rainband.topology.core cimport raw

cdef int ANY, STR, INT, FLOAT, DECIMAL, DATE, DATETIME, BOOL, OTHER
cdef int ZERO, NINE, MINUS, PLUS, COLON, POINT
cdef int64_t FIRST_MILLIS
cdef object _date, _datetime

@cython.final
cdef class CellReader:
    cdef int _code, _mark
    cdef readonly bint is_pure
    cdef bint _fills, keeps_text
    cdef object _careful
    cdef frozenset _nulls
    cdef Py_ssize_t _longest_null
    cdef uint64_t _null_starts

    @cython.locals(millis=int64_t)
    cpdef object read(self, object cell)
    @cython.locals(code=int)
    cdef object read_text(self, str text, Py_ssize_t start, Py_ssize_t end)
    cdef bint may_be_null(self, Py_ssize_t size, int first) noexcept
    @cython.locals(negative=bint, marked=bint, whole=int64_t, digits=int, scale=double, at=Py_ssize_t, sign=int)
    cdef object _number(self, str text, Py_ssize_t start, Py_ssize_t end)

cdef bint is_millis(int64_t number) noexcept
@cython.locals(first=int, last=int)
cdef bint is_padded(str text, Py_ssize_t start, Py_ssize_t end) noexcept
cdef object _parsed(object parse, str text)
@cython.locals(at=Py_ssize_t, sign=int)
cdef bint _is_iso(str text, Py_ssize_t start, Py_ssize_t end, bint only_date) noexcept
@cython.locals(found=bint)
cdef inline Py_ssize_t _pair(str text, Py_ssize_t at, Py_ssize_t end) noexcept
cdef inline Py_ssize_t _marked_pair(str text, Py_ssize_t at, Py_ssize_t end, int mark) noexcept
cdef inline bint _is_digit(str text, Py_ssize_t at) noexcept
@cython.locals(at=Py_ssize_t, index=Py_ssize_t, reader=CellReader)
cpdef list rows_of(list records, list readers, object take)
