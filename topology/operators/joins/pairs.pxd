cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core.binary.packer cimport Packer
from rainband.topology.core.binary.transposing cimport ColumnMaker

@cython.final
cdef class Pairs:
    cdef object _bolt
    cdef bint _is_left, _has_all_own, _has_all_others
    cdef Py_ssize_t _most
    cdef list _from_right
    cdef ColumnMaker others
    cdef Packer _own, _theirs, _times

    cdef int add(self, Py_ssize_t row, Py_ssize_t other) except -1
    cdef int add_last(self, Py_ssize_t row) except -1
    cdef int time_last(self, int64_t micros) except -1
    cdef bint is_full(self) noexcept
    cdef send(self, list columns, object stamps)
