cimport cython

from rainband.actors.wire.payload cimport Run
from rainband.topology.core cimport raw
from rainband.topology.core.binary.packed cimport Packed
from rainband.topology.core.tuples cimport Tuple

@cython.final
cdef class OpenBlock:
    cdef object block, handler
    cdef Py_ssize_t at, size
    cdef list _columns
    cdef Run _run
    cdef tuple _stamp
    cdef bytes _micros, _lateness

    @cython.locals(index=Py_ssize_t, column=Packed)
    cdef int fill(self, Tuple tup) except -1
    cdef int close(self) except -1
