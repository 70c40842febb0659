cimport cython
from libc.stdint cimport int64_t, uint64_t

from rainband.topology.core cimport keyhash, raw

cdef Py_ssize_t RECORD_HEAD, ENTRY, BLOCK, KEYS_PER_WORD, START, MAX_VALUE

@cython.locals(hashed=uint64_t)
cpdef uint64_t hash_within(object key, object part) except? 0
@cython.locals(record=bytearray)
cpdef bytes make_record(uint64_t hashed, bytes key, bytes value)
cpdef uint64_t hash_of(bytes record) noexcept
cpdef bytes key_of(bytes record)
cpdef bytes value_of(bytes record)
cpdef bint is_tombstone(bytes record) noexcept

@cython.locals(one=uint64_t, bits=uint64_t, index=int)
cdef inline uint64_t _filter_bits(uint64_t mixed) noexcept
cdef inline Py_ssize_t _filter_word(uint64_t mixed, uint64_t words) noexcept

@cython.final
cdef class SegmentWriter:
    cdef object _write
    cdef bytearray _index, _hashes
    cdef readonly Py_ssize_t size, count
    cdef readonly uint64_t low, high

    @cython.locals(
        blocks=list, record=bytes, first=Py_ssize_t, filled=Py_ssize_t, index=Py_ssize_t,
        hashed=uint64_t, previous=uint64_t,
    )
    cpdef add(self, list records)
    @cython.locals(words=Py_ssize_t, index=Py_ssize_t, hashes=bytes, bloom=bytearray, mixed=uint64_t)
    cpdef bytes finish(self)
    cdef bytes _block(self, list records)
    @cython.locals(at=Py_ssize_t)
    cdef _entry(self, uint64_t first, uint64_t checksum)

@cython.final
cdef class Segment:
    cdef readonly object part
    cdef readonly uint64_t low, high
    cdef bytes _tail
    cdef object _read, _damaged
    cdef Py_ssize_t _filter_at, _blocks, _words

    @cython.locals(mixed=uint64_t, bits=uint64_t, word=uint64_t, block=Py_ssize_t)
    cpdef list find(self, uint64_t hashed)
    cdef Py_ssize_t _offset(self, Py_ssize_t block) noexcept
    @cython.locals(low=Py_ssize_t, high=Py_ssize_t, middle=Py_ssize_t)
    cdef Py_ssize_t _block_of(self, uint64_t hashed) noexcept
    @cython.locals(start=Py_ssize_t, block=Py_ssize_t, data=bytes)
    cdef bytes _load(self, Py_ssize_t first, Py_ssize_t end)

@cython.locals(records=list, at=Py_ssize_t, end=Py_ssize_t, size=Py_ssize_t, hashed=uint64_t)
cdef list _split(bytes data, uint64_t low, uint64_t high)
