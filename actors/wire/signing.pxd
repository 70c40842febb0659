cimport cython
from libc.stdint cimport uint64_t

cdef Py_ssize_t SIGNATURE, TAIL
cdef object _pack, _unpack
cdef dict _KINDS

@cython.final
cdef class Frame:
    cdef readonly unsigned int source, target, source_incarnation, target_incarnation
    cdef readonly uint64_t number
    cdef public object kind, payload, link
    cdef readonly list parts
    cdef public Py_ssize_t size

@cython.final
cdef class Signer:
    cdef bytes _run, _high
    cdef uint64_t _low
    cdef object _encrypt, _decrypt

    cpdef object sign(self, Frame frame)
    @cython.locals(end=Py_ssize_t, count=Py_ssize_t, header=bytes, covered=bytes, parts=list)
    cpdef Frame verify(self, bytes data, object next_part)
    cdef bint _are_signed(self, list parts, bytes header, bytes signatures) except -1
