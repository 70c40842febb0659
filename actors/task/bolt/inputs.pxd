cimport cython

from rainband.actors.wire.signing cimport Frame

cdef frozenset _REPEATED
cdef object _FLUSH

@cython.final
cdef class Inputs:
    cdef list _parked
    cdef dict _backlog, _markers
    cdef readonly set blocked, flushes
    cdef readonly object queue
    cdef readonly dict bytes

    cpdef put(self, Frame frame)
    cpdef pop(self)
    cdef _forget(self, Frame frame)
    cpdef Py_ssize_t links_waiting(self) noexcept
    @cython.locals(queued=Frame)
    cdef bint _replaces_one(self, Frame frame) except -1
