cimport cython
from libc.stdint cimport int64_t, uint64_t

from rainband.topology.core cimport raw

from rainband.topology.core.binary.buffer cimport Reader

cdef int64_t MAX_PENDING_BYTES
cdef int ACK
cdef uint64_t SERIAL_MASK

@cython.final
cdef class Segment:
    cdef public int64_t pending
    cdef public object note

@cython.final
@cython.no_gc
@cython.freelist(1024)
cdef class Tree:
    cdef readonly object id
    cdef readonly str stream
    cdef readonly int direct
    cdef readonly bytes row
    cdef readonly dict definitions
    cdef readonly list parts
    cdef Py_ssize_t size
    cdef int64_t micros, late, partition
    cdef double born
    cdef public int64_t replays
    cdef readonly uint64_t root
    cdef uint64_t xor
    cdef Segment segment

@cython.final
cdef class Ledger:
    cdef uint64_t _prefix, _serial
    cdef int64_t _max_pending, _bytes
    cdef list _ring
    cdef Segment _segment
    cdef list _marked
    cdef readonly int64_t pending, completed
    cdef readonly object acked_ids, failures
    cdef public object on_timed

    cpdef bint is_full(self) noexcept
    @cython.locals(segment=Segment)
    cpdef int admit(self, Tree tree, Tree replaced) except -1
    cpdef uint64_t launch(self, Tree tree, uint64_t guard) except? 0
    @cython.locals(tree=Tree)
    cpdef int ack(self, uint64_t root, uint64_t xor) except -1
    @cython.locals(segment=Segment)
    cpdef int retire(self, Tree tree) except -1
    @cython.locals(reader=Reader, at=Py_ssize_t, verdict=int, root=uint64_t, tree=Tree)
    cpdef int apply(self, bytes verdicts, int source) except -1
    cdef Py_ssize_t _index(self, uint64_t root) noexcept
