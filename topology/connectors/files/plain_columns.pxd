cimport cython
from libc.stdint cimport int64_t, uint64_t

from rainband.topology.connectors.common.values cimport cells
from rainband.topology.connectors.common.values.cells cimport CellReader
from rainband.topology.core cimport raw
from rainband.topology.core.binary cimport packed
from rainband.topology.core.binary.packed cimport Packed, Packer

cdef int UNWANTED, LINE_END, QUOTE, COMMA, MINUS, POINT, ZERO, NINE, BACKSLASH
cdef object _decode

@cython.final
cdef class Lead:
    cdef bytes text
    cdef Py_ssize_t column
    cdef list followers
    cdef Lead usual

@cython.final
cdef class PlainColumns:
    cdef dict _columns, _followers
    cdef list _optional, _packers, _readers
    cdef bint _all_keys
    cdef Lead _start
    cdef Py_ssize_t _leads

    @cython.locals(at=Py_ssize_t, row=Py_ssize_t)
    cpdef list read(self, list readers, bytes block)
    @cython.locals(lead=Lead, after=Lead, found=Py_ssize_t, has_others=bint, packer=Packer)
    cdef Py_ssize_t _line(self, bytes data, Py_ssize_t at, Py_ssize_t row) except -2
    @cython.locals(lead=Lead)
    cdef Lead _lead_after(self, Lead last, bytes data, Py_ssize_t at)
    cdef Lead _learn(self, Lead last, bytes data, Py_ssize_t at)
    @cython.locals(index=Py_ssize_t, packer=Packer)
    cdef bint _fill(self, Py_ssize_t row) except -1
    @cython.locals(first=int, end=Py_ssize_t)
    cdef Py_ssize_t _value(
        self, bytes data, Py_ssize_t at, CellReader reader, Packer packer
    ) except -2

@cython.locals(
    is_negative=bint, start=Py_ssize_t, point=Py_ssize_t, whole=uint64_t, number=int64_t, letter=int,
    digits=Py_ssize_t, scale=double, _=Py_ssize_t
)
cdef Py_ssize_t _number(bytes data, Py_ssize_t at, CellReader reader, Packer packer) except -2
@cython.locals(depth=Py_ssize_t, letter=int)
cdef Py_ssize_t _value_end(bytes data, Py_ssize_t at) noexcept
