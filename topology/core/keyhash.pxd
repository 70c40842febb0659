cimport cython
from libc.stdint cimport int64_t, uint64_t

from . cimport raw
from .binary cimport packed
from .binary.packed cimport Packed

cdef Py_ssize_t SHORT_TEXT
cdef int64_t OWN_HASH
cdef uint64_t FNV_OFFSET, FNV_PRIME, MIX_1, MIX_2

cpdef uint64_t mix(uint64_t value) noexcept
cpdef uint64_t owner(uint64_t hashed, uint64_t tasks) noexcept

@cython.locals(hashed=uint64_t)
cpdef uint64_t key_hash(object key) except? 0

@cython.locals(size=Py_ssize_t, index=Py_ssize_t, hashed=uint64_t)
cdef uint64_t _text(str text) except? 0

cdef uint64_t _long_text(str text) except? 0
cpdef Py_ssize_t key_owner(object key, uint64_t tasks) except -1
cpdef list owned(list keys, Py_ssize_t index, uint64_t tasks)

@cython.locals(
    column=Packed, hashes=bytearray, part=uint64_t, place=Py_ssize_t, row=Py_ssize_t,
    is_integer=bint, number=int64_t, hashed=uint64_t, before=uint64_t
)
cpdef bytes key_hashes(list columns)
cdef uint64_t _extended(uint64_t hashed, uint64_t part) noexcept
