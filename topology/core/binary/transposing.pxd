cimport cython

from .. cimport raw
from . cimport packed, rows
from .buffer cimport Reader
from .packed cimport Packed
from .packer cimport Packer
from .rows cimport PackedRow, RowWriter

cdef Py_ssize_t HEADER, MAX_RUN

@cython.final
cdef class RowMaker:
    cdef RowWriter _writer
    cdef Py_ssize_t _count

    cpdef object row(self, list columns, Py_ssize_t row)
    @cython.locals(writer=RowWriter, before=Py_ssize_t)
    cpdef int append(self, object items, list columns, Py_ssize_t row) except -1
    cpdef int end_run(self, object items) except -1
    @cython.locals(writer=RowWriter, column=Packed, kind=int, size=Py_ssize_t, at=Py_ssize_t)
    cdef bint _write(self, list columns, Py_ssize_t row) except -1

@cython.final
cdef class ColumnMaker:
    cdef list _packers
    cdef Reader _reader
    cdef readonly Py_ssize_t size

    cpdef int add(self, object row) except -1
    @cython.locals(index=Py_ssize_t, packer=Packer)
    cdef int _add_values(self, object row) except -1
    @cython.locals(index=Py_ssize_t, packer=Packer)
    cpdef int add_from(self, list columns, Py_ssize_t row) except -1
    @cython.locals(columns=list, packer=Packer)
    cpdef list take(self)
    @cython.locals(reader=Reader, count=Py_ssize_t, _=Py_ssize_t, packer=Packer)
    cdef int _add_packed(self, PackedRow row) except -1

@cython.locals(data=bytes, tag=int, size=Py_ssize_t)
cdef int _move(Reader reader, Packer packer) except -1
@cython.locals(stored=PackedRow, data=bytes, tag=int, _=Py_ssize_t)
cpdef object field(object row, Py_ssize_t index, Reader reader)
