cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core cimport raw

cdef int64_t NO_TIME, MAX_SECONDS
cdef int LATE

@cython.locals(seconds=double)
cpdef int64_t to_micros(object value) except? -1

@cython.final
cdef class Partition:
    cdef public int64_t greatest, origin
    cdef public bint active, behind
    cdef public object quiet_since
    cdef public double checked

@cython.final
cdef class EventTime:
    cdef object _timing, _last_key, _ended
    cdef int64_t _lag, _spent, _per_second
    cdef dict _partitions, _saved
    cdef Partition _last
    cdef public int64_t announced, late
    cdef public list newcomers

    @cython.locals(count=int64_t, seconds=int64_t, part=int64_t, micros=int64_t)
    cdef int64_t _scaled(self, object value) except? -1
    cpdef int64_t micros_of(self, object value) except? -1
    @cython.locals(partition=Partition)
    cpdef int observe(self, object key, int64_t micros) except -1
