cimport cython
from libc.stdint cimport uint64_t

from .payload cimport OpenBatch
from .signing cimport Frame, Signer

cdef object _HEARTBEAT, _CREDIT

@cython.final
cdef class LinkEnd:
    cdef readonly tuple endpoint
    cdef object own, peer
    cdef uint64_t number
    cdef public bint idle

@cython.final
cdef class Transfer:
    cdef object _task, _context, _now, _crowding, _call_task, _queue, _lock, _alarm
    cdef Signer _signer
    cdef double _heartbeat
    cdef dict _open, _task_to_endpoint, _endpoint_to_socket
    cdef bint _has_worked, _asleep, _stopped, _is_crowded

    cpdef seal_all(self)
    cpdef grant(self, object target, bytes grant, OpenBatch acks)
    cpdef rest(self)
    cpdef rouse(self)
    cdef int _enqueue(self, OpenBatch batch) except -1
    @cython.locals(end=LinkEnd)
    cdef int _drain(self) except -1
