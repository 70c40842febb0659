cimport cython

cdef Py_ssize_t LARGE
cdef int DONTWAIT, MORE
cdef double LONG_WAIT

@cython.final
cdef class ZeroMqInbox:
    cdef readonly int port
    cdef object _socket, _read
    cdef list _watched

    cpdef object receive(self, double timeout)

@cython.final
cdef class ZeroMqConnection:
    cdef object _socket, _send

    cpdef send(self, object frame, list parts)
