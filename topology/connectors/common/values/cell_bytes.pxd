cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core cimport raw
from rainband.topology.core.binary cimport packed
from rainband.topology.core.binary.packer cimport Packer

from . cimport cells
from .cells cimport CellReader

cdef Py_ssize_t SECONDS_END
cdef bytes _LONGEST_MONTHS

cpdef bint pack(
    CellReader reader, bytes data, Py_ssize_t start, Py_ssize_t end, Packer packer
) except -1
@cython.locals(
    is_negative=bint, point=Py_ssize_t, whole=int64_t, scale=int64_t, size=double, _=Py_ssize_t
)
cdef bint _pack_number(
    CellReader reader, bytes data, Py_ssize_t start, Py_ssize_t end, Packer packer
) except -1
@cython.locals(
    at=Py_ssize_t, stop=Py_ssize_t, century=int, year=int, month=int, day=int, hour=int, minute=int,
    second=int, micros=int64_t, days=int64_t, has_z=bint, _=Py_ssize_t
)
cdef bint _pack_time(bytes data, Py_ssize_t start, Py_ssize_t end, Packer packer) except -1
cdef inline bint _has_marks(bytes data, Py_ssize_t start) noexcept
@cython.locals(tens=int, ones=int)
cdef inline int _pair(bytes data, Py_ssize_t at) noexcept
cdef inline Py_ssize_t _digits_end(bytes data, Py_ssize_t at, Py_ssize_t end) noexcept
@cython.locals(whole=int64_t, at=Py_ssize_t)
cdef inline int64_t _whole(bytes data, Py_ssize_t start, Py_ssize_t end) noexcept
