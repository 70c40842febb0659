cimport cython

from rainband.topology.core cimport raw, tuples
from rainband.topology.core.binary.packer cimport Packer
from rainband.topology.core.binary.transposing cimport ColumnMaker, RowMaker
from rainband.topology.core.tuples cimport Tuple

from ..keys cimport KeyReader
from .ordering cimport RowOrder

cdef Py_ssize_t MAX_ROWS

@cython.final
cdef class Leaders:
    cdef object _bolt, _state
    cdef dict _changed
    cdef KeyReader _key
    cdef Py_ssize_t _n
    cdef RowOrder _order
    cdef bint _closes
    cdef RowMaker _maker

    cpdef process(self, Tuple tup)
    @cython.locals(columns=list, row=Py_ssize_t)
    cpdef Py_ssize_t take(self, object block, Py_ssize_t start) except -1
    @cython.locals(rows=list, place=Py_ssize_t, first=Py_ssize_t)
    cdef bint _add(self, object key, object row) except -1
    @cython.locals(maker=ColumnMaker, ranks=Packer, rows=list, first=Py_ssize_t, place=Py_ssize_t)
    cpdef publish(self, object changes, Py_ssize_t width)
    @cython.locals(place=Py_ssize_t)
    cpdef Py_ssize_t insert(self, list rows, object row) except -1
