cimport cython
from libc.stdint cimport int64_t, uint64_t

from rainband.topology.core cimport raw

from rainband.actors.wire.payload cimport OpenBatch

cdef class Anchor:
    cdef bytes roots
    cdef uint64_t xor
    cdef int64_t serial

@cython.final
cdef class Hold(Anchor):
    cdef readonly double deadline
    cdef bint acked, is_shared
    cdef readonly int64_t micros

@cython.final
cdef class Acker:
    cdef list _batches
    cdef double _timeout, _idle
    cdef readonly object held
    cdef public list withheld

    @cython.locals(roots=bytes, at=Py_ssize_t, root=uint64_t, batch=OpenBatch)
    cdef int send(self, int verdict, Anchor anchor) except -1
    cdef int keep(self, Hold hold) except -1
    cdef bint release(self, int verdict, Hold hold) except -1
