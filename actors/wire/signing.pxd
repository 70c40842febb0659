cimport cython
from libc.stdint cimport uint64_t

from rainband.topology.core cimport raw

cdef Py_ssize_t HEADER, SIGNATURE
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
    cdef bytearray _header
    cdef uint64_t _run, _serial
    cdef object _encrypt, _decrypt

    @cython.locals(fields=bytearray, header=bytes)
    cpdef object sign(self, Frame frame)
    @cython.locals(end=Py_ssize_t, count=Py_ssize_t, header=bytes, covered=bytes, parts=list)
    cpdef Frame verify(self, bytes data, object next_part)
    cdef bint _are_signed(self, list parts, bytes header, bytes signatures) except -1
