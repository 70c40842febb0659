cimport cython
from libc.stdint cimport int64_t, uint64_t

from rainband.topology.core cimport raw

from . cimport codec
from rainband.topology.core.binary.buffer cimport Buffer, Reader
from .codec cimport Row

cdef int RUN, DEFINE, LATE, PARTITIONED, DELETED, COST, EACH

@cython.final
cdef class Run:
    cdef int input
    cdef bint deleted
    cdef int64_t micros, late, partition
    cdef uint64_t edge
    cdef bytes roots

    @cython.locals(data=bytes, at=Py_ssize_t)
    cdef bint read(self, Reader reader) except -1

@cython.locals(reader=Reader, run=Run, rows=list, values=list)
cpdef list read_rows(bytes payload, list parts, list widths)
@cython.locals(row=Row, batch=OpenBatch)
cpdef tuple write_rows(list rows, tuple fields)

@cython.final
cdef class OpenBatch(Buffer):
    cdef readonly int target
    cdef readonly object kind
    cdef readonly int64_t spent
    cdef public int64_t allowed, frame_size
    cdef object _on_open, _on_full, _lock
    cdef set _defined
    cdef list _parts
    cdef Py_ssize_t _apart
    cdef int64_t _serial, _micros, _late, _partition
    cdef int _input

    cpdef bint has_credit(self) noexcept
    @cython.locals(before=Py_ssize_t, at=Py_ssize_t, starts_run=bint)
    cdef bint add_tuple(
        self, Row row, int input, int64_t micros, int64_t late, int64_t partition, int64_t serial,
        bytes roots, uint64_t edge
    ) except -1
    @cython.locals(at=Py_ssize_t)
    cpdef int add_verdict(self, int verdict, uint64_t root, uint64_t xor) except -1
    cpdef tuple take(self)
    cdef int _add_parts(self, Row row) except -1
    cdef int _added(self, Py_ssize_t before) except -1
    @cython.locals(at=Py_ssize_t)
    cdef Py_ssize_t _record(self, int tag, Py_ssize_t fixed, bytes blob) except -1
    @cython.locals(at=Py_ssize_t)
    cdef int _define(self, dict definitions) except -1
    @cython.locals(at=Py_ssize_t, flags=int)
    cdef int _start_run(self, bytes roots, uint64_t edge) except -1
