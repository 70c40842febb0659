cimport cython

from rainband.topology.connectors.common.values cimport cell_bytes, cells
from rainband.topology.connectors.common.values.cells cimport CellReader
from rainband.topology.core cimport raw
from rainband.topology.core.binary.packer cimport Packer

cdef Py_ssize_t END, DOUBLED, SPAN, CELLS

@cython.final
cdef class PlainRows:
    cdef Py_ssize_t _width, _wanted
    cdef str _last_name
    cdef list _span_of, _readers, _defaults
    cdef unsigned int _delimiter, _quote, _escape
    cdef bint _strip
    cdef readonly bint is_usable
    cdef object _is_label

    @cython.locals(rows=list, spans=bytearray, field=Py_ssize_t)
    cpdef list read(self, list lines)
    cpdef list read_columns(self, bytes block)
    @cython.locals(
        packers=list, spans=bytearray, at=Py_ssize_t, stop=Py_ssize_t, filled=Py_ssize_t,
        field=Py_ssize_t, packer=Packer,
    )
    cdef list _columns(self, str text, bytes block)
    @cython.locals(
        reader=CellReader, line=Py_ssize_t, span=Py_ssize_t, start=Py_ssize_t, end=Py_ssize_t,
        is_direct=bint, is_packed=bint,
    )
    cdef int _pack(
        self, str text, bytes block, Py_ssize_t field, bytearray spans, Py_ssize_t filled,
        Packer packer
    ) except -1
    @cython.locals(
        span=Py_ssize_t, reader=CellReader, start=Py_ssize_t, end=Py_ssize_t, is_doubled=bint,
        padded=bint, cell=str,
    )
    cdef object _value(self, str text, Py_ssize_t field, bytearray spans, Py_ssize_t line)
    @cython.locals(start=Py_ssize_t, end=Py_ssize_t, _=Py_ssize_t, quoted=bint)
    cdef bint _split(
        self, str text, Py_ssize_t at, Py_ssize_t stop, bytearray spans, Py_ssize_t span
    ) except -1
    @cython.locals(at=Py_ssize_t, letter=cython.uint, may_be_label=bint)
    cdef bint _is_data(self, str text, Py_ssize_t start, Py_ssize_t stop) except -1
    @cython.locals(at=Py_ssize_t, letter=cython.uint)
    cdef Py_ssize_t _end(self, str text, Py_ssize_t start, Py_ssize_t stop) except -2
    cdef Py_ssize_t _quote_end(
        self, str text, Py_ssize_t at, Py_ssize_t stop, bytearray spans, Py_ssize_t span
    ) except -2
