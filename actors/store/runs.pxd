cimport cython
from libc.stdint cimport int64_t, uint64_t

from . cimport segments
from .segments cimport Segment

@cython.final
cdef class Run:
    cdef readonly list members
    cdef readonly int64_t serial, size, count

    @cython.locals(low=Py_ssize_t, high=Py_ssize_t, middle=Py_ssize_t, member=Segment)
    cpdef list find(self, uint64_t hashed)

@cython.locals(index=Py_ssize_t, run=Run, found=list, record=bytes)
cpdef bytes find(list runs, uint64_t hashed, object key, object decode, int64_t after)

@cython.locals(
    kept=list, count=Py_ssize_t, index=Py_ssize_t, later=Py_ssize_t, record=bytes, hashed=uint64_t,
    ours=bytes, theirs=bytes,
)
cdef list _newest(list records, object decode, bint tombstones)
