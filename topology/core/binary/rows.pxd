cimport cython
from libc.stdint cimport int64_t

from .buffer cimport Buffer, Reader
from .. cimport raw, tuples
from ..tuples cimport Tuple

cdef int NONE, FALSE, TRUE, SMALL, INT, FLOAT, ASCII, TEXT, TUPLE, LIST, TIME, MAX_DEPTH
cdef Py_ssize_t MAX_BYTES

@cython.final
@cython.no_gc
cdef class PackedRow:
    cdef bytes data

@cython.locals(packed=PackedRow)
cpdef object unpacked(object row)

@cython.final
cdef class RowWriter(Buffer):
    cpdef bytes encode(self, int mark, object value)
    @cython.locals(size=Py_ssize_t, index=Py_ssize_t)
    cpdef object packed(self, Tuple tup)
    @cython.locals(at=Py_ssize_t)
    cdef Py_ssize_t tag(self, int tag, Py_ssize_t body) except -1
    @cython.locals(at=Py_ssize_t)
    cdef Py_ssize_t sized(self, int tag, Py_ssize_t size, Py_ssize_t body) except -1
    @cython.locals(at=Py_ssize_t, row=PackedRow)
    cdef bint add(self, object value, int depth) except -1
    @cython.locals(at=Py_ssize_t)
    cdef int add_integer(self, int64_t number) except -1
    @cython.locals(at=Py_ssize_t, data=bytes)
    cdef bint _add_text(self, str text) except -1
    @cython.locals(index=Py_ssize_t, is_shared=bint)
    cdef bint _add_items(self, object items, int depth) except -1

@cython.locals(reader=Reader)
cpdef object read_rows(bytes data)
@cython.locals(data=bytes, tag=int, size=Py_ssize_t, items=list, _=Py_ssize_t)
cdef object read(Reader reader, int depth)
