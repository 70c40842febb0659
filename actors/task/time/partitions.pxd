cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core cimport raw

cdef int64_t NO_TIME, MAX_SECONDS

@cython.locals(seconds=double)
cpdef int64_t to_micros(object value) except? -1

@cython.final
cdef class Partition:
    cdef public int64_t greatest, origin, id
    cdef public bint active, behind
    cdef public object quiet_since
    cdef public double checked

@cython.final
cdef class EventTime:
    cdef readonly object timing, ended, spent_by
    cdef object _last_key, _clock, _task
    cdef int64_t _lag, _per_second, _limit
    cdef readonly dict partitions
    cdef dict _saved
    cdef Partition _last
    cdef public int64_t announced, late, spent
    cdef public list newcomers, retired

    @cython.locals(count=int64_t, seconds=int64_t, part=int64_t, micros=int64_t)
    cdef int64_t _scaled(self, object value) except? -1
    @cython.locals(at=Py_ssize_t, micros=int64_t)
    cdef bint admits(self, bytes stamps) except -1
    cdef int64_t _converted(self, object value) except? -1
    @cython.locals(partition=Partition)
    cpdef int64_t tag(self, object key) except -1
    @cython.locals(partition=Partition)
    cdef Partition _touch(self, object key)
    @cython.locals(micros=int64_t)
    cpdef int64_t micros_of(self, object value) except? -1
    @cython.locals(partition=Partition, watermark=int64_t)
    cpdef int64_t observe(self, object key, int64_t micros) except -1
    @cython.locals(
        partition=Partition, lateness=bytearray, greatest=int64_t, announced=int64_t, lag=int64_t,
        at=Py_ssize_t, micros=int64_t, watermark=int64_t
    )
    cpdef bytes observe_all(self, object key, bytes stamps)
