cimport cython
from libc.stdint cimport int64_t, uint64_t

from rainband.actors.store cimport runs, segments, values
from rainband.actors.store.values cimport Codec
from rainband.topology.core cimport keyhash, raw

from . cimport weights
from .budget cimport Budget

cdef object ABSENT
cdef int64_t OVERHEAD, LONG, SMALL, MAX_ADDED, SAMPLES, IDLE_BYTES, SCANNED

@cython.final
@cython.no_gc
cdef class Cell:
    cdef readonly object key
    cdef readonly uint64_t digest
    cdef object value
    cdef set pages
    cdef uint64_t hash
    cdef int64_t weight, written_weight, used_at
    cdef bint is_bulky, is_unwritten

cdef class Cache:
    cdef object _chain, _decode, _host, _missed
    cdef list _runs, _order
    cdef Codec _codec
    cdef Budget _budget
    cdef dict _hot, _taken, _resting, _bulky
    cdef int64_t _count, _turn
    cdef bint _paired, _is_complete
    cdef readonly int64_t resting_weight
    cdef readonly bint is_tracked
    cdef public dict added

    @cython.final
    cdef inline object _find(self, object key)
    cdef object _remove(self, object key)
    @cython.final
    cdef inline object _findable(self, object key)
    cdef uint64_t _hash(self, object key) except? 0
    @cython.locals(cell=Cell, hashed=uint64_t, record=bytes)
    cdef object _fetch(self, object key)
    @cython.locals(cell=Cell)
    cdef Cell _wake(self, object key)
    cdef int _take(self, Cell cell) except -1
    @cython.locals(cell=Cell, data=bytes)
    cdef object _load(self, object key, bytes record, bint scans)
    cdef object _read(self, Cell cell, bytes data)
    cdef int64_t _weigh(self, object key, object value) except -1
    @cython.locals(is_new=bint)
    cdef _admit(self, object key, object value)
    @cython.locals(cell=Cell, record=bytes)
    cdef bint _begin(self, object key, object value) except -1
    cdef _note_old(self, Cell cell, bytes data)
    cdef object _current(self, object key, bytes record, int64_t serial)
    @cython.locals(cell=Cell, size=int64_t, total=int64_t, count=int64_t, index=int64_t)
    cpdef int64_t growth(self) except -1
    @cython.locals(cell=Cell, records=list)
    cdef list _changes(self, list cells, dict hot, bint spares_held, bint everything)
    @cython.locals(cell=Cell, gone=list)
    cpdef evict(self, int64_t weight)
    @cython.locals(cell=Cell, records=list)
    cpdef evict_bulky(self)
    cdef int _discharge(self, Cell cell) except -1
    cdef _bury(self, Cell cell, list records)
    @cython.locals(budget=Budget, may_wait=bint)
    cdef _rest(self, Cell cell, object value, bint everything, list records)
    @cython.locals(data=bytes)
    cdef bint _write_small(self, Cell cell, object value, list records) except -1
    @cython.locals(digest=uint64_t)
    cdef _record(self, Cell cell, bytes data, list records)
    @cython.locals(data=bytes, pages=set, weight=int64_t)
    cdef _write(self, Cell cell, list records)

@cython.locals(bits=int, piles=list, cell=Cell)
cdef list _dealt(list cells)
