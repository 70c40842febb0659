cimport cython
from libc.stdint cimport int64_t, uint64_t

from .credit cimport Account
from .signing cimport Frame, Signer

cdef object _HEARTBEAT

@cython.final
cdef class Link:
    cdef readonly object peer
    cdef readonly Account account
    cdef readonly tuple ends
    cdef unsigned int own, theirs
    cdef readonly double heard
    cdef uint64_t expected
    cdef public bint usable

@cython.final
cdef class Links:
    cdef public bint is_keyed
    cdef unsigned int _task, _version
    cdef public object senders
    cdef Signer _signer
    cdef object _deliver, _on_gap
    cdef dict _links
    cdef list _early
    cdef readonly int64_t dropped

    @cython.locals(frame=Frame)
    cpdef receive(self, bytes data, object next_part, double now)
    @cython.locals(link=Link)
    cdef int _admit(self, Frame frame, double now) except -1
