cimport cython
from libc.stdint cimport int64_t

from ..core cimport raw
from ..core.binary.packed cimport Packed

cdef int NAIVE, IN_UTC
cdef int64_t RECENT, FIRST, LAST

cpdef bint all_are(list values, object kind) except -1
@cython.locals(found=list, at=Py_ssize_t, start=Py_ssize_t, end=Py_ssize_t)
cpdef list divided(list values, bytes offsets)
@cython.locals(
    found=list, seen=bytearray, kept=bytearray, numbers=bytes, group=Py_ssize_t, used=Py_ssize_t,
    at=Py_ssize_t, row=Py_ssize_t, number=int64_t, slot=Py_ssize_t
)
cpdef list integers_by_group(Packed column, bytes order, bytes offsets)
@cython.locals(found=list, kind=int)
cpdef list in_utc(list values)
@cython.locals(packed=bytearray, row=Py_ssize_t)
cpdef bytearray packed_times(list values)
cpdef int check_times(int64_t least, int64_t greatest) except -1
@cython.locals(found=list, at=Py_ssize_t, last=int64_t, micros=int64_t)
cpdef list unpacked_times(bytes packed, bint is_naive)
@cython.locals(
    top=cython.double[::1], at=Py_ssize_t, place=Py_ssize_t, last=Py_ssize_t, score=double,
    found=bytearray, size=Py_ssize_t
)
cpdef bytes contenders(bytes groups, bytes scores, Py_ssize_t count, Py_ssize_t n)
