cimport cython

from rainband.topology.connectors.common.values cimport cells
from rainband.topology.connectors.common.values.cells cimport CellReader
from rainband.topology.core cimport raw

@cython.final
cdef class PlainRows:
    cdef Py_ssize_t _width, _wanted
    cdef str _last_name
    cdef list _readers, _fields, _absent
    cdef unsigned int _delimiter, _quote, _escape
    cdef bint _strip, _is_usable
    cdef object _is_label

    @cython.locals(rows=list)
    cpdef list read(self, list lines)
    @cython.locals(at=Py_ssize_t, letter=cython.uint)
    cdef bint _is_data(self, str line) except -1
    @cython.locals(
        at=Py_ssize_t, size=Py_ssize_t, start=Py_ssize_t, end=Py_ssize_t, column=Py_ssize_t,
        quoted=bint, reader=CellReader,
    )
    cdef object _row(self, str line)
    @cython.locals(padded=bint, text=str)
    cdef object _cell(self, CellReader reader, str line, Py_ssize_t start, Py_ssize_t end, bint quoted)
    @cython.locals(at=Py_ssize_t, letter=cython.uint)
    cdef Py_ssize_t _cell_end(self, str line, Py_ssize_t start) except -2
    @cython.locals(size=Py_ssize_t)
    cdef Py_ssize_t _closing_quote(self, str line, Py_ssize_t at) except -2
