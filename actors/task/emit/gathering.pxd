cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core cimport raw, tuples
from rainband.topology.core.binary.packed cimport Packed, listed
from rainband.topology.core.binary.packer cimport Packer

cdef int64_t MAX_BYTES, NO_TIME

@cython.final
cdef class Gathering:
    cdef list _indexes, _packers, _whole, _batches, _deleted
    cdef object _on_full
    cdef bytearray _micros, _lateness, _partitions
    cdef Py_ssize_t limit, _room
    cdef int64_t _bytes
    cdef readonly Py_ssize_t size

    @cython.locals(place=Py_ssize_t, packer=Packer)
    cdef int add(
        self, object values, int64_t micros, int64_t late, int64_t partition, bint deleted
    ) except -1
    @cython.locals(index=Py_ssize_t)
    cdef object _captured(self, object values)
    @cython.locals(
        micros=bytes, lateness=bytes, count=Py_ssize_t, wanted=list, row=Py_ssize_t,
        place=Py_ssize_t, column=Packed, packer=Packer
    )
    cdef add_columns(self, list columns, object stamps, int64_t partition)
    cdef Packed _captured_column(self, Packed column)
    @cython.locals(count=Py_ssize_t, partitions=bytearray, row=Py_ssize_t)
    cdef int stamp_all(self, bytes micros, bytes lateness, int64_t partition) except -1
    cdef int _make_room(self, Py_ssize_t count) except -1
    cdef int _stamp(self, int64_t micros, int64_t late, int64_t partition) except -1

cdef inline bint _may_change(object value) except -1
