cimport cython
from libc.stdint cimport int64_t

from rainband.topology.core cimport raw
from rainband.topology.core.tuples cimport Tuple

from rainband.actors.wire cimport codec
from rainband.actors.wire.payload cimport Run
from rainband.topology.core.binary.buffer cimport Reader
from .collector cimport BoltCollector
from .unpacking cimport OpenBlock
from ..attention cimport Attention
from ..emit.anchors cimport Anchor, Hold
from ..emit.routes cimport KeyCheck

cdef int ACK, FIRST_VALUE_TAG

@cython.final
cdef class Dispatcher:
    cdef object _process, _recover, _on_growth, _newest, _sampler
    cdef dict _state
    cdef BoltCollector _collector
    cdef Attention _attention
    cdef list _types, _taken, _key_checks, _block_handlers
    cdef OpenBlock _block
    cdef KeyCheck _key_check
    cdef bint _auto_ack, _staging, _passes_partitions
    cdef Reader _reader
    cdef int _source, _input
    cdef Run _run
    cdef Anchor _anchor
    cdef Py_ssize_t _width, _keys, _keys_at_first
    cdef Tuple _spare
    cdef int64_t _before, _unpacked, _extra_before, _counted
    cdef public int64_t until_sample
    cdef readonly int64_t executed, attempts

    cpdef load(self, bytes payload, list parts, int source)
    cpdef int64_t in_batch(self) noexcept
    @cython.locals(reader=Reader, collector=BoltCollector)
    cpdef bint run(self) except -1
    @cython.locals(run=Run, anchor=Anchor)
    cdef int _begin_run(self) except -1
    cdef int _end_run(self) except -1
    @cython.locals(start=Py_ssize_t, first_part=Py_ssize_t, tup=Tuple, hold=Hold)
    cdef inline int _dispatch(self, Reader reader, BoltCollector collector) except -1
    cdef inline int _call(
        self, Tuple tup, BoltCollector collector, Py_ssize_t start, Py_ssize_t first_part, Hold hold
    ) except -1
    @cython.locals(added=Py_ssize_t, first=bint)
    cdef int _resized(self, Tuple tup) except -1
    cdef int _go_on_in(self, OpenBlock block) except -1
    @cython.locals(collector=BoltCollector, first=Tuple, count=Py_ssize_t)
    cdef int _hand_over(self, OpenBlock block, object handler) except -1
    cdef object _sample(self, Tuple tup)
    @cython.locals(rows=int64_t)
    cdef int _count(self) except -1
    cdef inline object _attempt(self, Tuple tup)
    cdef int _retry(self, object error, Py_ssize_t start, Py_ssize_t part, Hold hold) except -1
    @cython.locals(index=Py_ssize_t)
    cdef inline int _fill(self, Tuple tup, Reader reader, Hold hold) except -1
    @cython.locals(collector=BoltCollector, anchor=Anchor, hold=Hold)
    cdef Hold _new_hold(self)
