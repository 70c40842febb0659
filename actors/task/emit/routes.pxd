cimport cython
from libc.stdint cimport uint64_t

from rainband.topology.core cimport keyhash, raw, tuples
from rainband.topology.core.binary.packed cimport Packed
from rainband.topology.core.binary.packer cimport Packer
from rainband.topology.core.tuples cimport Tuple

from rainband.actors.wire.payload cimport OpenBatch

cdef class Route:
    cdef int input
    cdef list batches, several
    cdef OpenBatch one
    cdef public Route next

    cdef int choose(self, object values, int direct) except -1
    cdef OpenBatch instead_of(self, OpenBatch batch)

cdef class Shuffle(Route):
    cdef list _candidates
    cdef Py_ssize_t _turn
    cdef bint _prefer_local
    cdef public uint64_t skips

    cdef int choose(self, object values, int direct) except -1
    cdef OpenBatch instead_of(self, OpenBatch batch)
    cdef OpenBatch _next(self)

cdef class ByKey(Route):
    cdef tuple _key, _names
    cdef public bint lenient
    cdef Py_ssize_t _only

    cdef int choose(self, object values, int direct) except -1
    @cython.locals(hashes=bytes, shares=list, row=Py_ssize_t, share=Packer, found=list)
    cpdef list divide(self, list columns)
    cdef uint64_t _hash(self, object key) except? 0
    cdef tuple _compound(self, object values)

cdef class SpreadByKey(ByKey):
    @cython.locals(hashed=uint64_t)
    cdef int choose(self, object values, int direct) except -1

cdef class PartialKey(ByKey):
    cdef list _sent

    @cython.locals(hashed=uint64_t, count=uint64_t, first=uint64_t, second=uint64_t, index=uint64_t)
    cdef int choose(self, object values, int direct) except -1

cdef class Direct(Route):
    cdef dict _by_task

    cdef int choose(self, object values, int direct) except -1

cdef class Custom(Route):
    cdef dict _by_task
    cdef object _targets, _grouping, _cls

    cdef int choose(self, object values, int direct) except -1

cdef class Tapped(Route):
    cdef object _tap, _output

    cdef int choose(self, object values, int direct) except -1

@cython.final
cdef class KeyCheck:
    cdef list _slots

    @cython.locals(slot=Py_ssize_t)
    cpdef int check(self, Tuple tup) except -1

@cython.final
cdef class Output:
    cdef readonly str name
    cdef readonly tuple fields, key
    cdef public bint is_deleting
    cdef bint is_combined, is_gathered, may_be_unread
    cdef readonly list routes
    cdef readonly Py_ssize_t time_index
    cdef readonly object block_rows, block_tasks
    cdef Route first
    cdef set direct_targets

    @cython.locals(route=Route, by_key=ByKey)
    cdef list routed(self)
    cdef int check_target(self, object task) except -1
    @cython.locals(route=Route)
    cdef list chosen(self)
