cimport cython

from rainband.topology.core cimport raw, tuples
from rainband.topology.core.binary cimport rows
from rainband.topology.core.binary.rows cimport RowWriter
from rainband.topology.core.binary.transposing cimport ColumnMaker, RowMaker
from rainband.topology.core.tuples cimport Tuple

from ..keys cimport KeyReader
from .pairs cimport Pairs

cdef object _kept_for(object state, object key)

@cython.final
cdef class Pairing:
    cdef object _state, _bolt, _emit
    cdef KeyReader _left_key, _right_key
    cdef list _from_right
    cdef RowWriter _writer

    @cython.locals(is_left=bint, row=tuple)
    cpdef process(self, Tuple tup)
    @cython.locals(values=list, index=Py_ssize_t)
    cdef _emit_pair(self, object left, object right)

@cython.final
@cython.no_gc
cdef class Group:
    cdef object own
    cdef Py_ssize_t start, stop, first, last

@cython.final
cdef class BlockPairing:
    cdef object _state
    cdef bint _is_left
    cdef KeyReader _key
    cdef Pairs _pairs
    cdef RowMaker _maker

    @cython.locals(
        columns=list, size=Py_ssize_t, pairs=Pairs, row=Py_ssize_t, groups=dict,
        following=bytearray, group=Group, other=Py_ssize_t
    )
    cpdef Py_ssize_t take(self, object block, Py_ssize_t start) except -1
    @cython.locals(others=ColumnMaker, start=Py_ssize_t)
    cdef Group _group(self, object key, Py_ssize_t row)
    @cython.locals(row=Py_ssize_t)
    cdef int _keep(self, Group group, list columns, bytearray following) except -1
